import errno
import gc
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from media import box, damage_frame, make_images, make_videos, write_json, write_numbered
from streams import MODES, check_resumes, exact, frames_of, python_command, resources, seen, unbatched

from bob.bio.generator import (
    AnnotationCrop,
    BioGenerator,
    BioGeneratorError,
    Cache,
    FolderDatabase,
    LoadError,
    LoadImage,
    LoadVideo,
    Shard,
)
from bob.bio.generator._cache import writer
from bob.bio.generator._media.video import handle
from bob.bio.generator.generator import stream_of

FILLER = """
    import os, signal, numpy as np
    from bob.bio.generator import BioGenerator, Cache

    def load(database, name):
        for number in range(20):
            if (name, number) == (sys.argv[2], 10):
                os.kill(os.getpid(), signal.SIGKILL)
            yield np.full(5000, int(name) * 20 + number)

    options = {"cache": Cache(sys.argv[1], 1), "threads": int(sys.argv[3])}
    gen = BioGenerator(None, list(map(str, range(40))), load, None, True, **options)
    assert [data[-1] for data, _, _ in gen()] == list(range(800))
"""


class Rows:
    """The filler's data, and a list of the files that were loaded to their end."""

    def __init__(self, folder, count=40, **options):
        self.loaded = []
        self.gen = BioGenerator(None, list(map(str, range(count))), self, None, True, cache=Cache(folder, 1), **options)
        self.loaded.clear()

    def __call__(self, database, name):
        yield from (np.full(5000, int(name) * 20 + number) for number in range(20))
        self.loaded.append(int(name))

    def check(self):
        assert [(data[0], data[-1]) for data, _, _ in self.gen()] == [(n, n) for n in range(20 * len(self.gen))]
        return self.loaded


@pytest.fixture
def no_decoding(monkeypatch):
    return lambda: monkeypatch.setattr(handle, "open_video", None)


@pytest.mark.parametrize("shuffle", MODES)
@pytest.mark.parametrize(
    "loader",
    [
        None,
        LoadVideo(size=(24, 48), layout="HWC", clip_length=2),
        LoadVideo(selection_style="random", max_number_of_frames=4, color="gray"),
    ],
)
def test_the_stream_is_the_same_with_no_cache_a_cold_one_and_a_warm_one(videos, tmp_path, no_decoding, shuffle, loader):
    def epochs(**options):
        gen = frames_of(videos, load_data=loader, shuffle=shuffle, memory=5_000_000, frame_keys=True, **options)
        return exact(gen()), exact(unbatched(gen.batches(16))), exact(gen()), gen.skipped

    extras = {"transform": lambda data, rng: np.add(data, np.uint8(rng.integers(9)), out=data), "shard": Shard(1, 2)}
    plain, transformed, before = epochs(), epochs(**extras), resources()
    assert epochs(cache=tmp_path) == plain
    no_decoding()
    assert epochs(cache=tmp_path, **extras) == transformed
    assert epochs(cache=str(tmp_path)) == plain
    assert resources() == before


def test_few_generators_keep_their_maps_and_none_after_an_early_stop(tmp_path):
    gc.collect()  # The generators of earlier tests may still keep maps.
    before = resources()
    many = [Rows(tmp_path, 2) for _ in range(20)]
    for rows in many:
        rows.check()
    assert 0 < resources()[1] - before[1] <= 3
    for rows in many:
        next(rows.gen.batches(4))
    assert resources() == before


def test_a_cache_that_is_deleted_between_two_passes_is_filled_again(tmp_path):
    rows = Rows(tmp_path / "cache", 2)
    rows.check()
    rows.check().clear()
    shutil.rmtree(tmp_path / "cache")
    assert rows.check() == [0, 1]
    assert Rows(tmp_path / "cache", 2).check() == []


@pytest.mark.parametrize("shuffle", MODES)
def test_images_and_resuming(videos, tmp_path, shuffle):
    images = make_images(tmp_path / "images", 60)
    options = {"multiple_samples": False, "shuffle": shuffle}
    for _ in range(2):
        cached = frames_of(images, cache=tmp_path / "cache", **options)
        assert exact(unbatched(cached.batches(7))) == exact(frames_of(images, **options)())
    assert len(os.listdir(tmp_path / "cache")) <= 4 * os.cpu_count()
    check_resumes(lambda: frames_of(videos, shuffle=shuffle, cache=tmp_path / "cache"), step=11)


def odd_records(database, name):
    number = int(name)
    pixels = np.arange(24 * (number + 1), dtype=np.uint8).reshape(number + 1, 8, 3)
    return [
        {"colour": pixels.transpose(2, 0, 1), 7: (np.float32(number), np.zeros((0, 2), ">f8"))},
        [1, 2.5, True, "é", b"\0"],
        np.array(["ab", name]),
        pixels[:, ::-1],
    ]


@pytest.mark.filterwarnings("ignore:.*is used unchecked")
def test_types_shapes_and_nesting_come_back_as_they_were(tmp_path):
    plain = repr(list(BioGenerator(None, ["0", "1"], odd_records, None, True)()))
    for load in (odd_records, odd_records, lambda *_: 1 / 0):
        gen = BioGenerator(None, ["0", "1"], load, None, True, cache=Cache(tmp_path, "a"))
        assert repr(list(gen())) == plain


def test_nested_and_padded_batches(videos, tmp_path):
    def load(database, name):
        return [{"a": np.full((2, 3), n), "b": (np.full(5, -n, np.int8), np.zeros(0))} for n in range(int(name))]

    for _ in range(2):
        data, _, _ = next(BioGenerator(None, ["3", "4"], load, None, True, cache=Cache(tmp_path, 1)).batches(9))
        assert data["a"][:, 1, 2].tolist() == (-data["b"][0][:, 4]).tolist() == [0, 1, 2, 0, 1, 2, 3]
        whole, _, _ = next(frames_of(videos, multiple_samples=False, cache=tmp_path).batches(6, pad=0))
        assert np.array_equal(
            whole["data"], next(frames_of(videos, multiple_samples=False).batches(6, pad=0))[0]["data"]
        )


def test_changes_are_noticed(tmp_path):
    make_videos(tmp_path / "data", [4, 5, 6])
    for file in range(3):
        write_json(tmp_path / f"notes/id{file}/v00{file}.json", {"1": box(0, 0, 20, 20)})
    database = FolderDatabase(tmp_path / "data", tmp_path / "notes")

    def make(cache, **options):
        return frames_of(database, load_data=LoadVideo(**{"crop": AnnotationCrop(), **options}), cache=cache)

    cached = make(tmp_path / "cache")
    streams = [exact(cached())]
    write_numbered(tmp_path / "data/id1/v001.mp4", 9, file=7)
    streams.append(exact(cached()))
    write_json(tmp_path / "notes/id0/v000.json", {"1": box(0, 0, 20, 20), "2": box(9, 9, 20, 20)})
    streams.append(exact(cached()))
    assert streams[0] != streams[1] != streams[2] == exact(make(None)())
    for options in ({"size": (8, 8)}, {"crop": AnnotationCrop(0.5)}, {"color": "gray"}, {"crop": None}):
        assert exact(make(tmp_path / "cache", **options)()) == exact(make(None, **options)())


def test_a_changed_source_option_is_noticed(tmp_path):
    files = make_images(tmp_path / "images", 3).objects()
    for file in (0, 1):
        path = Path(files[file].make_path(tmp_path / "images"))
        for source in (path, path.read_bytes()):
            gen = BioGenerator(None, ["k"], LoadImage(source=lambda _, s=source: s), cache=tmp_path / "cache")
            assert seen(gen()) == [(file, 0)]


def test_a_callable_needs_a_version(tmp_path):
    with pytest.raises(ValueError, match=r"Cache\(.*version="):
        BioGenerator(None, ["a"], lambda *_: 1, cache=tmp_path)
    for version, segments in (("a", 1), ("a", 1), ("b", 2)):
        assert next(BioGenerator(None, ["a"], lambda *_: 1, cache=Cache(tmp_path, version))())[0] == 1
        assert len(list(tmp_path.glob("*.bgdata"))) == segments
    with pytest.raises(BioGeneratorError, match=r"Cannot cache 'a'.*a range"):
        list(BioGenerator(None, ["a"], lambda *_: range(3), cache=Cache(tmp_path, "c"), on_error="skip")())


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_damaged_video_streams_as_without_a_cache(tmp_path, shuffle):
    database = make_videos(tmp_path / "data")
    damage_frame(tmp_path / "data/id1/v002.mp4", 9)
    plain = exact(frames_of(database, shuffle=shuffle, on_error="skip")())
    for _ in range(2):
        cached = frames_of(database, shuffle=shuffle, on_error="skip", cache=tmp_path / "cache")
        assert (exact(cached()), cached.skipped) == (plain, [b"id1/v002"])


@pytest.mark.filterwarnings("error")
def test_a_killed_fill_goes_on_where_it_stopped(tmp_path):
    assert subprocess.run(python_command(FILLER, tmp_path, 25, 1), check=False).returncode == -signal.SIGKILL
    assert Rows(tmp_path).check() == list(range(25, 40))
    assert Rows(tmp_path).check() == []


@pytest.mark.filterwarnings("error")
def test_several_writers_at_once(tmp_path):
    writers = [subprocess.Popen(python_command(FILLER, tmp_path, killed_at, 3)) for killed_at in ("-", "-", 30)]
    assert [writer.wait() for writer in writers][:2] == [0, 0]
    assert Rows(tmp_path).check() == []


@pytest.mark.parametrize("suffix", [".bgdata", ".bgindex"])
@pytest.mark.parametrize("length", [None, 0, 10, 16 + 72 * 3, 300])
def test_a_cut_off_or_missing_file_is_rebuilt(tmp_path, suffix, length):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / f"other{suffix}").write_text("mine")
    rows = Rows(tmp_path, 8)
    rows.check()
    (path,) = tmp_path.glob(f"*-*{suffix}")
    path.unlink() if length is None else os.truncate(path, length * (8000 if suffix == ".bgdata" else 1))
    with pytest.warns(UserWarning, match="cut off or missing"):
        assert Rows(tmp_path, 8).check()
    assert Rows(tmp_path, 8).check() == []
    assert len(rows.check()) == 8  # the generator that saw the whole file must not map what has gone
    assert (tmp_path / "notes.txt").read_text() == (tmp_path / f"other{suffix}").read_text() == "mine"


def test_after_a_power_cut_unsynced_data_is_checked(tmp_path):
    subprocess.run(python_command(FILLER, tmp_path, 2, 1), check=False)
    with open(next(tmp_path.glob("*.bgindex")), "r+b") as index, open(next(tmp_path.glob("*.bgdata")), "r+b") as data:
        index.seek(12)
        index.write(bytes(4))
        data.seek(1_200_000)
        data.write(bytes(4096))
    with pytest.warns(UserWarning, match="built again"):
        assert Rows(tmp_path, 3).check() == [1, 2]


@pytest.mark.filterwarnings("error")
def test_a_full_disk_is_a_clear_error_and_leaves_the_cache_valid(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(BioGeneratorError, match=r"Cannot write to the cache.*stays valid.*Free some space"):
            Rows(tmp_path, 5, on_error="skip").check()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Rows(tmp_path, 5).check() == [2, 3, 4]


def test_a_read_only_folder(tmp_path, monkeypatch, caplog):
    Rows(tmp_path, 3).check()

    def read_only_open(path, mode, **options):  # permissions would not stop root
        if mode != "rb":
            raise OSError(errno.EROFS, "Read-only file system")
        return open(path, mode, **options)

    monkeypatch.setattr(writer, "open", read_only_open, raising=False)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path, *tmp_path.iterdir())}
    assert Rows(tmp_path, 3).check() == []
    assert not caplog.text
    assert Rows(tmp_path, 5).check() == [3, 4]
    assert "cannot be written to" in caplog.text
    assert {path: path.stat().st_mtime_ns for path in (tmp_path, *tmp_path.iterdir())} == before


class Named:
    """A file with no path, so that its entry is found wherever the tests run."""

    def __init__(self, key):
        self.key = key


def stored_case(folder, load):
    return BioGenerator(None, [Named("0"), Named("1")], load, None, True, cache=Cache(folder, "1"), frame_keys=True)


@pytest.mark.filterwarnings("ignore:.*is used unchecked")
def test_a_stored_cache_of_version_1_opens(tmp_path):
    """If this fails, users' caches would not open. Never make the files anew."""
    shutil.copytree(Path(__file__).parents[1] / "stored/cache_v1", tmp_path / "cache")
    expected = [
        (data, -1, b"%d_%d" % (file, n)) for file in (0, 1) for n, data in enumerate(odd_records(None, str(file)))
    ]
    assert repr(list(stored_case(tmp_path / "cache", lambda *_: 1 / 0)())) == repr(expected)


def test_our_loaders_keep_the_names_of_their_caches(tmp_path, videos):
    """A new option must not orphan what was stored without it."""
    loader = LoadVideo(size=(8, 8), crop=None, clip_length=2)
    names = {
        stream_of(frames_of(videos, load_data=one, cache=tmp_path)).job.cache.store.recipe for one in (None, loader)
    }
    assert names == {"77e778de67219007", "10f4065353ff9ae9"}


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("is_cached", [False, True])
def test_annotations_from_code_may_change_between_epochs(tmp_path, shuffle, is_cached):
    paths, faces = [write_numbered(tmp_path / "a.mp4", 8)], {0: box(2, 2, 20, 20)}
    load = LoadVideo(8, crop=AnnotationCrop(read_annotations=lambda file: faces))
    options = {"cache": tmp_path / "cache" if is_cached else None, "shuffle": shuffle}
    gen = BioGenerator(None, paths, load, None, True, **options)
    for top, count in ((2, 4), (9, 4), (9, 4 if shuffle else 8), (2, 4)):
        faces.clear()
        faces.update(dict.fromkeys(range(count), box(top, 2, 20, 20)))
        expected = sorted(frame.tobytes() for frame in load(None, paths[0]))
        assert sorted(data.tobytes() for data, _, _ in gen()) == expected
    if shuffle:
        faces[7] = faces[0]
        with pytest.raises(LoadError, match="no longer has the 4 records"):
            list(gen())
        assert len(list(gen())) == 5


def test_what_a_source_gives_later_in_a_run_is_not_stored_as_its_first_answer(tmp_path):
    first, later = (write_numbered(tmp_path / f"{file}.mp4", 4, file) for file in range(2))
    answers = [first]
    load = LoadVideo(source=lambda name: answers[-1])
    gen = BioGenerator(None, ["k"], load, None, True, cache=tmp_path / "cache")
    assert gen.num_records() == 4
    answers.append(later)
    list(gen())
    answers.append(first)
    next_run = BioGenerator(None, ["k"], load, None, True, cache=tmp_path / "cache")
    assert np.array_equal([data for data, _, _ in next_run()], LoadVideo()(None, first))
