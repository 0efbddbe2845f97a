"""What we store is no more readable than what it was made from."""

import os
import tempfile
from pathlib import Path

import pytest
import released_sets
from archives import png, stream_of, write_folder, write_zip

from bob.bio.generator import BioGenerator, Cache, FolderDatabase, LoadVideo

FACES = {f"{person}/take/1.png": png(number) for number, person in enumerate(["ann", "ben"])}


@pytest.fixture
def folder():
    """One that all may enter, which pytest's own is not."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)
    os.umask(umask)


def modes(folder):
    return {path.stat().st_mode & 0o777 for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("frame_folders", [False, True])
@pytest.mark.parametrize("root", ["faces", "faces.zip"])
@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "expected"),
    [(0o644, 0o755, 0o644), (0o640, 0o755, 0o640), (0o600, 0o755, 0o600), (0o644, 0o750, 0o640), (0o644, 0o700, 0o600)],
)
def test_a_cache_is_as_readable_as_its_sources(folder, root, frame_folders, file_mode, folder_mode, expected):
    write_folder(folder / "data/faces", FACES)
    for path in (write_zip(folder / "data/faces.zip", FACES), *folder.rglob("*.png")):
        path.chmod(file_mode)
    (folder / "data").chmod(folder_mode)
    database = FolderDatabase(folder / "data" / root, frame_folders=frame_folders)
    options = {"cache": folder / "cache", "record_to_target": lambda record: record.frames}
    assert len(stream_of(database, LoadVideo(), True, **options)) == 2
    assert modes(folder / "cache") == {expected}


def test_a_private_file_does_not_join_public_ones(folder):
    write_folder(folder / "faces", FACES)
    (folder / "faces/ben/take/1.png").chmod(0o600)
    stream_of(FolderDatabase(folder / "faces"), cache=folder / "cache", threads=1)
    by_mode = {path.stat().st_mode & 0o777: path.read_bytes()[:36] for path in (folder / "cache").glob("*.bgdata")}
    assert by_mode == {0o644: bytes(36), 0o600: b"\1" * 36}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_the_sources_group_is_not_the_caches(folder):
    for path in write_folder(folder / "faces", FACES).rglob("*.png"):
        os.chown(path, -1, os.getegid() + 1)
        path.chmod(0o640)
    stream_of(FolderDatabase(folder / "faces"), cache=folder / "cache")
    assert modes(folder / "cache") == {0o600}
    (shared := folder / "shared").mkdir()
    os.chown(shared, -1, os.getegid() + 1)
    shared.chmod(0o2775)
    stream_of(FolderDatabase(folder / "faces"), cache=shared)
    assert modes(shared) == {0o640}


def test_data_from_no_known_file_is_private(folder):
    list(BioGenerator(None, ["a"], lambda *_: 1, cache=Cache(folder, "1"))())
    assert modes(folder) == {0o600}


def test_a_released_cache_of_private_files_becomes_private(folder, monkeypatch):
    monkeypatch.chdir(folder)
    released_sets.make_files()
    (folder / "faces.zip").chmod(0o600)
    cache = write_folder(
        folder / "cache", {one.name: one.read_bytes() for one in (released_sets.STORED / "zip").iterdir()}
    )
    assert len(list(released_sets.build("zip", cache=cache)())) == 7
    assert modes(cache) == {0o600}


@pytest.mark.parametrize("kind", ["new", "existing", "chosen", "shared"])
def test_the_index_folder_is_private_unless_the_user_shares_it(folder, monkeypatch, kind):
    index = folder / "bob.bio.generator"
    monkeypatch.setenv("BOB_GENERATOR_INDEX", str(index))
    if kind in ("new", "existing"):
        monkeypatch.delenv("BOB_GENERATOR_INDEX")
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    if kind in ("existing", "shared"):
        index.mkdir(0o755)
    stream_of(FolderDatabase(write_zip(folder / "faces.zip", FACES)), LoadVideo(), True, shuffle=True)
    assert {path.suffix for path in index.rglob("*.*")} == {".columns", ".rows"}
    expected = {0o755, 0o644} if kind == "shared" else {0o700, 0o600}
    assert {path.stat().st_mode & 0o777 for path in (index, *index.rglob("*"))} == expected
