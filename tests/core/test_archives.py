import io
import os
import pickle
import random
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from archives import comparable, contents_of, generator_of, png, stream_of, write_folder, write_tar, write_zip

from bob.bio.generator import (
    Balanced,
    BioGenerator,
    FolderDatabase,
    LabelMap,
    LoadError,
    LoadImage,
    LoadVideo,
    ManifestDatabase,
    Shard,
    TarDatabase,
)
from bob.bio.generator._catalog.entries import Entry, stored_blob
from bob.bio.generator._storage import parts, trees, zips

FACES = {
    f"{who}/{shot}.png": png(10 * who_number + shot)
    for who_number, who in enumerate(["a", "a-b", "é"])
    for shot in range(4)
}
WRITERS = {
    "deflated.zip": write_zip,
    "stored.zip": lambda path, contents: write_zip(path, contents, zipfile.ZIP_STORED),
    "plain.tar": write_tar,
    "packed.tar.gz": lambda path, contents: write_tar(path, contents, "w:gz"),
}
each_archive = pytest.mark.parametrize("kind", WRITERS)


def packed(tmp_path, kind, contents):
    names = sorted(contents, key=lambda name: random.Random(name).random())
    return WRITERS[kind](tmp_path / kind, {name: contents[name] for name in names})


def listed(database):
    return [(file.make_path(), file.client_id) for file in database.objects()]


@each_archive
def test_an_archive_gives_what_its_folder_does(tmp_path, kind, caplog):
    junk = dict.fromkeys(["__MACOSX/a/._0.png", "a/._0.png", "a/.DS_Store", "a/notes.txt"], b"junk")
    folder = FolderDatabase(write_folder(tmp_path / "folder", FACES | junk))
    archive = FolderDatabase(packed(tmp_path, kind, FACES | junk))
    assert listed(archive) == listed(folder)
    for shuffle in (False, True, Balanced(2), Balanced(by="client_id")):
        assert stream_of(archive, shuffle=shuffle) == stream_of(folder, shuffle=shuffle)
        assert generator_of(archive, shuffle=shuffle).state_dict() == generator_of(folder, shuffle=shuffle).state_dict()
    assert [file.read_bytes() for file in archive.objects()] == [file.read_bytes() for file in folder.objects()]
    assert not caplog.text


@each_archive
def test_a_loader_that_opens_a_members_path_is_told_of_read_bytes(tmp_path, kind):
    archive = FolderDatabase(packed(tmp_path, kind, FACES))

    def by_path(database, file):
        return np.fromfile(file.make_path(database.original_directory), np.uint8)

    with pytest.raises(LoadError, match=r"leads through a file.*read_bytes\(\)"):
        stream_of(archive, by_path)


@each_archive
def test_videos_in_an_archive_under_seeded_options(tmp_path, kind, videos):
    root = Path(videos.original_directory)
    folder, archive = FolderDatabase(root), FolderDatabase(packed(tmp_path, kind, contents_of(root)))
    draw = random.Random(kind)
    for number, shuffle in enumerate([False, "files", "within", "mixed", "uniform", Balanced(2)]):
        load = draw.choice([LoadVideo(), LoadVideo(max_number_of_frames=3), LoadVideo(clip_length=2)])
        same = {"shuffle": shuffle, "shard": draw.choice([None, Shard(1, 2)]), "frame_keys": True}
        expected = stream_of(folder, load, True, **same)
        workers = {"processes": 2} if number == 3 else {"threads": draw.choice([1, 3])}
        options = {**same, **workers, "cache": draw.choice([None, tmp_path / "cache"])}
        # The run starts on the folder, and goes on from the archive.
        first, cut = generator_of(folder, load, True, **same), draw.randrange(1, len(expected))
        records = first()
        assert comparable(next(records) for _ in range(cut)) == expected[:cut]
        second = generator_of(archive, load, True, **options)
        second.load_state_dict(first.state_dict())
        assert comparable(second()) == expected[cut:]
        second.set_epoch(0)
        assert comparable(second()) == expected


@each_archive
def test_arrays_in_an_archive(tmp_path, kind):
    frames = np.arange(3 * 4 * 5, dtype=np.uint8).reshape(3, 4, 5)
    (tmp_path / "folder/a").mkdir(parents=True)
    np.save(tmp_path / "folder/a/rows.npy", frames)
    np.save(tmp_path / "folder/a/fortran.npy", np.asfortranarray(frames))
    with h5py.File(tmp_path / "folder/a/stored.h5", "w") as file:
        file["array"] = frames
    folder = FolderDatabase(tmp_path / "folder")
    archive = FolderDatabase(packed(tmp_path, kind, contents_of(tmp_path / "folder")), pattern="{subject_id}/{}")
    for load, multiple in ((None, False), (None, True), (LoadVideo(size=2), True), (LoadImage(), False)):
        assert stream_of(archive, load, multiple, shuffle=True) == stream_of(folder, load, multiple, shuffle=True)


def test_no_pickle_and_no_cut_array_is_loaded(tmp_path):
    objects, numbers = io.BytesIO(), io.BytesIO()
    np.save(objects, np.array([{}], object))
    np.save(numbers, np.arange(100))
    contents = {
        "a/1.npy": objects.getvalue(),
        "b/1.npy": numbers.getvalue()[:-8],
        "c/1.h5": pickle.dumps({"data": [1, 2]}),
    }
    database = FolderDatabase(write_zip(tmp_path / "arrays.zip", contents))
    for file, message in zip(database.objects(), ["pickled Python", "cut off", "Python pickle"], strict=True):
        with pytest.raises(LoadError, match=message):
            BioGenerator(database, [file])


@pytest.mark.parametrize("seed", range(3))
def test_a_deflated_member_seeks_as_a_file_does(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(zips, "_BLOCK_BYTES", 1 << 10)
    draw = random.Random(seed)
    content = b"".join(draw.choice([bytes(5000), draw.randbytes(3000)]) for _ in range(80))
    database = FolderDatabase(write_zip(tmp_path / "one.zip", {"a/1.avi": content, "b/1.avi": b""}))
    with stored_blob(database.objects()[0]).open() as file:
        for _ in range(30):
            start, length = draw.randrange(len(content) + 10), draw.randrange(9000)
            file.seek(start)
            assert file.read(length) == content[start : start + length]


@each_archive
def test_a_wrapper_folder_is_no_identity(tmp_path, kind, caplog):
    path = packed(tmp_path, kind, {f"set/v1/{name}": data for name, data in FACES.items()} | {"README": b"!"})
    explicit = listed(FolderDatabase(f"{path}/set/v1/"))
    assert (explicit[0], caplog.text) == (("a/0.png", "a"), "")
    assert listed(FolderDatabase(path)) == listed(FolderDatabase(path)) == explicit
    with pytest.raises(FileNotFoundError, match=r"no folder train\. Check root\. Its folders are set"):
        FolderDatabase(path / "train")
    with pytest.raises(ValueError, match=r"flat, such as 0\.png, so that would be their only identity"):
        FolderDatabase(packed(tmp_path, kind, {"flat/0.png": png(0), "flat/1.png": png(1)}))


def test_a_manifest_finds_a_name_however_its_accent_is_stored(tmp_path):
    one_letter, two_letters = "Jos\u00e9/1.png", "Jose\u0301/1.png"

    def pixel(name, contents):
        database = ManifestDatabase.from_rows([{"path": name, "subject": 1}], write_zip(tmp_path / "a.zip", contents))
        return stream_of(database)[0][1][0]

    assert pixel(one_letter, {two_letters: png(1)}) == pixel(two_letters, {one_letter: png(1)}) == 1
    both = {one_letter: png(1), two_letters: png(2)}
    assert (pixel(one_letter, both), pixel(two_letters, both)) == (1, 2)


@each_archive
def test_a_manifest_into_an_archive(tmp_path, kind):
    path = packed(tmp_path, kind, {f"wrapper/{name}": data for name, data in FACES.items()})
    (tmp_path / "list.txt").write_text("é/1.png 7\na/9.png 7\na/2.png 8\n", "utf-8")
    for root in (path, path / "wrapper"):
        database = ManifestDatabase(tmp_path / "list.txt", root, columns=["path", "subject_id"])
        gen = generator_of(database, on_error="skip")
        assert [(data[0, 0], label, key) for data, label, key in gen()] == [(21, 0, "é/1".encode()), (2, 1, b"a/2")]
        assert gen.skipped == [b"a/9"]
    with pytest.raises(LoadError, match=r"has no member a/9\.png"):
        stream_of(database)
    with pytest.raises(FileNotFoundError, match=r"none of the listed files, such as é/1\.png\.jpg"):
        ManifestDatabase(tmp_path / "list.txt", path, columns=["path", "subject_id"], add_extension="jpg")
    rows = ManifestDatabase.from_rows([{"path": "a/2.png", "subject": 3, "eyes": (1, 2)}], path)
    assert (rows.objects()[0].eyes, stream_of(rows, processes=1)[0][1][0]) == ((1, 2), 2)


def test_lazy_files_act_as_a_list_that_cannot_change(tmp_path):
    database = FolderDatabase(write_zip(tmp_path / "faces.zip", FACES))
    files = database.objects()
    plain = list(files)
    mask = np.arange(12) % 5 == 0
    assert (files[-1], files.index(plain[3]), plain[3] in files) == (plain[-1], 3, True)
    assert list(files[9:1:-3][1:] + files[mask] + files[[]]) == plain[9:1:-3][1:] + plain[::5]
    assert plain[:1] + files[[4, 4]] == [plain[0], plain[4], plain[4]]
    for chosen in (files[9:1:-2], files[[8, 1, 8]]):
        assert LabelMap.fit(chosen).classes == LabelMap.fit(list(chosen)).classes
        for options in ({"shuffle": Balanced(by="client_id")}, {"shuffle": Balanced()}, {"processes": 1}):
            lazy, eager = (generator_of(database, files=one, **options) for one in (chosen, list(chosen)))
            assert (comparable(lazy()), lazy.state_dict()) == (comparable(eager()), eager.state_dict())
    with pytest.raises(ValueError, match="'é/0' is of class 'é'"):
        list(BioGenerator(database, files, None, LabelMap.fit(files[:5]))())
    copied = pickle.loads(pickle.dumps(plain[5]))
    assert (copied.client_id, copied.read_bytes()) == ("a-b", png(11))
    assert generator_of(database).lookup("a/2")[0] == plain[2]


def test_no_object_is_made_for_each_file(tmp_path, monkeypatch):
    path = write_tar(tmp_path / "many.tar", {f"{number % 7}/{number}.png": png(1) for number in range(600)})
    database, made = FolderDatabase(path), []
    of_row = Entry.of_row
    monkeypatch.setattr(Entry, "of_row", lambda *arguments: made.append(1) or of_row(*arguments))
    gen = generator_of(database, shuffle=Balanced(2), shard=Shard(1, 2), processes=1)
    assert sum(len(labels) for _, labels, _ in gen.batches(50)) == 300
    gen.load_state_dict(gen.state_dict())
    assert len(made) < 60


def test_a_tar_is_scanned_once_and_the_index_never_misleads(tmp_path, monkeypatch, index_folder):
    scans, list_tar = [], trees.list_tar
    monkeypatch.setattr(trees, "list_tar", lambda source: scans.append(1) or list_tar(source))
    path = write_tar(tmp_path / "faces.tar", FACES)
    expected = stream_of(FolderDatabase(path))
    assert (stream_of(FolderDatabase(path, extensions="png")), len(scans)) == (expected, 1)
    for damage in (lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda data: data[:10], lambda data: b""):
        for stored in index_folder.rglob("*.columns"):
            content = damage(stored.read_bytes())
            stored.unlink()
            stored.write_bytes(content)
        assert stream_of(FolderDatabase(path)) == expected
    assert len(scans) == 4

    old, status = FolderDatabase(path), path.stat()
    write_tar(path, dict(reversed(FACES.items())))
    assert stream_of(old) == expected
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    database = FolderDatabase(path)
    shutil.rmtree(index_folder)
    assert stream_of(database, processes=1) == expected
    for unusable in ("", str(path / "index")):
        monkeypatch.setenv("BOB_GENERATOR_INDEX", unusable)
        assert stream_of(FolderDatabase(path)) == expected


def test_what_the_real_programs_write(tmp_path):
    folder = write_folder(tmp_path / "folder", FACES | {f"a/{'long' * 40}.png": png(99)})
    os.link(folder / "a/0.png", folder / "é/hard.png")
    (folder / "é/soft.png").symlink_to("../a/1.png")
    expected = stream_of(FolderDatabase(folder))
    (folder / "gone").symlink_to("/nowhere")
    for tar_format in ("gnu", "pax"):
        subprocess.run(["tar", f"--format={tar_format}", "-cf", tmp_path / "real.tar", "."], cwd=folder, check=True)
        assert stream_of(FolderDatabase(tmp_path / "real.tar", ignore="gone")) == expected
    with pytest.raises(ValueError, match="lead nowhere, such as gone"):
        FolderDatabase(tmp_path / "real.tar")
    # The zip programs of macOS and Linux do not mark their names as UTF-8, and some of Windows write backslashes.
    marked = write_zip(tmp_path / "marked.zip", {"XX\\1.png": png(1), "b\\1.png": png(2)})
    marked.write_bytes(marked.read_bytes().replace(b"XX\\1", "é\\1".encode()))
    assert listed(FolderDatabase(marked)) == [("b/1.png", "b"), ("é/1.png", "é")]


def test_joined_tars_lose_nothing(tmp_path):
    halves = [write_tar(tmp_path / "half.tar", dict(list(FACES.items())[at::2])).read_bytes() for at in (0, 1)]
    (tmp_path / "joined.tar").write_bytes(b"".join(halves))
    assert len(stream_of(FolderDatabase(tmp_path / "joined.tar"))) == len(FACES)


@each_archive
def test_a_cut_archive_is_refused_wherever_it_is_cut(tmp_path, kind):
    path = packed(tmp_path, kind, FACES)
    content = path.read_bytes()
    end = -(-len(content.rstrip(b"\0")) // 512) * 512 if kind == "plain.tar" else len(content) - 1
    for cut in {0, min(1024, end), end, *random.Random(0).sample(range(end), 25)}:
        path.write_bytes(content[:cut])
        with pytest.raises(ValueError, match=rf"Cannot read .*{kind}: .*(cut off|empty|neither).*[Dd]ownload"):
            FolderDatabase(path)


@pytest.mark.parametrize("reader", [FolderDatabase, lambda path: TarDatabase(path, identity=None)])
def test_the_zeros_of_an_unfinished_download_are_not_the_end_of_a_tar(tmp_path, reader):
    path = write_tar(tmp_path / "faces.tar", {f"{number % 3}/{number}.png": png(number) for number in range(65)})
    content, draw = path.read_bytes(), random.Random(0)
    for _ in range(40):
        start = draw.randrange(1, 100) * draw.choice([512, 500])
        stop = draw.choice([len(content), start + 12 * 1024, start + 12 * 1024 + 512])
        path.write_bytes(content[:start] + bytes(stop - start) + content[stop:])
        with pytest.raises(ValueError, match=r"damaged.*Download it again"):
            reader(path)


@pytest.mark.parametrize("blocks", [1, 7, 20, 128, 2048])
def test_the_padding_of_the_tar_program_is_no_damage(tmp_path, blocks):
    for count in range(2, 13):
        folder = write_folder(tmp_path / "folder", {f"{number % 2}/{number}.png": png(1) for number in range(count)})
        subprocess.run(["tar", f"-b{blocks}", "-cf", tmp_path / "real.tar", "."], cwd=folder, check=True)
        assert len(FolderDatabase(tmp_path / "real.tar").objects()) == count


def test_a_damaged_header_does_not_end_a_tar_in_silence(tmp_path):
    path = write_tar(tmp_path / "faces.tar", FACES)
    content = bytearray(path.read_bytes())
    content[2048 + 3] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged at byte 2,048"):
        FolderDatabase(path)


@pytest.mark.parametrize("kind", ["deflated.zip", "stored.zip"])
def test_a_damaged_member_is_a_load_error(tmp_path, kind):
    path = WRITERS[kind](tmp_path / kind, FACES)
    content = bytearray(path.read_bytes())
    content[70] ^= 4
    path.write_bytes(content)
    database = FolderDatabase(path)
    with pytest.raises(LoadError, match=r"'a/0'.*damaged in its zip"):
        stream_of(database)
    with pytest.raises(LoadError, match="damaged in its zip"):
        database.objects()[0].read_bytes()
    assert len(stream_of(database, on_error="skip")) == len(FACES) - 1


def test_archives_that_cannot_be_read_in_place(tmp_path):
    for mode, program in (("bz2", "bzip2"), ("xz", "xz")):
        with pytest.raises(ValueError, match=f"compressed with {program} as a whole.*'{program} -d'"):
            FolderDatabase(write_tar(tmp_path / f"faces.tar.{mode}", FACES, f"w:{mode}"))
    with pytest.raises(ValueError, match=r"compressed with LZMA.*Unpack it"):
        FolderDatabase(write_zip(tmp_path / "lzma.zip", FACES, zipfile.ZIP_LZMA))
    content = bytearray(write_zip(tmp_path / "secret.zip", FACES).read_bytes())
    content[content.index(b"PK\x01\x02") + 8] |= 1
    (tmp_path / "secret.zip").write_bytes(content)
    with pytest.raises(ValueError, match=r"a/0\.png is encrypted\. Unpack it with its password"):
        FolderDatabase(tmp_path / "secret.zip")
    with tarfile.open(tmp_path / "empty.tar", "w"), pytest.raises(ValueError, match="it is empty"):
        FolderDatabase(tmp_path / "empty.tar")
    with pytest.raises(FileNotFoundError, match="has no files"):
        FolderDatabase(tmp_path / "empty.tar")


def test_a_member_that_would_inflate_past_the_limit_is_not_read(tmp_path, monkeypatch):
    database = FolderDatabase(write_zip(tmp_path / "large.zip", {"a/1.png": bytes(5000), "b/1.avi": bytes(5000)}))
    monkeypatch.setattr(parts, "MOST_WHOLE_BYTES", 4999)
    monkeypatch.setattr(zips, "MOST_INFLATED_BYTES", 4999)
    monkeypatch.setattr(parts.LocalSource, "read", lambda *_: pytest.fail("it was read"))
    for file in database.objects():
        with pytest.raises(LoadError, match=r"5,000 bytes, which is over the limit"):
            BioGenerator(database, [file])
