"""A cache never serves another's data, or data that has changed."""

import itertools
import os
import shutil
import zlib

import numpy as np
import pytest
from click.testing import CliRunner
from media import damage_frame, make_images, make_videos
from streams import exact, frames_of, unbatched

from bob.bio.generator import BioGenerator, BioGeneratorError, Cache, LoadImage, LoadVideo
from bob.bio.generator._cache import entry, store
from bob.bio.generator._cli.main import generator

NAMES = list("abcdefgh")


def values(load, folder, database=None, **options):
    return [int(data) for data, _, _ in BioGenerator(database, NAMES, load, cache=Cache(folder, "1"), **options)()]


@pytest.mark.filterwarnings("error")
def test_two_loaders_with_one_version_each_get_their_own_data(tmp_path):
    assert values(lambda *_: 1, tmp_path) == [1] * 8
    with pytest.warns(UserWarning, match="other data.*built again.*version="):
        assert values(lambda *_: 9, tmp_path) == [9] * 8
    files = os.listdir(tmp_path)
    for value in (1, 9, 1):
        assert values(lambda *_, value=value: value, tmp_path, shuffle=True) == [value] * 8
    assert os.listdir(tmp_path) == files, "both find their entries again"


@pytest.mark.filterwarnings("ignore:.*other data")
def test_two_databases_with_the_same_keys_fill_one_cache_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_REFRESH_SECONDS", 0)
    options = {"load_data": lambda database, name: database, "cache": Cache(tmp_path, "1")}
    train, test = BioGenerator(1, NAMES, **options), BioGenerator(9, NAMES[::-1], **options)
    for _ in range(2):
        assert [(one[0], other[0]) for one, other in zip(train(), test(), strict=True)] == [(1, 9)] * 8


@pytest.mark.filterwarnings("error")
def test_only_a_few_files_are_loaded_to_compare_and_only_in_the_first_epoch(tmp_path):
    loaded = []
    values(lambda *_: 1, tmp_path)
    gen = BioGenerator(None, NAMES, lambda database, name: loaded.append(name) or 1, cache=Cache(tmp_path, "1"))
    assert [len(list(gen())) for _ in range(3)] == [8] * 3
    assert loaded == NAMES[:3]


def test_a_cache_is_kept_with_a_warning_where_no_comparison_is_possible(tmp_path):
    values(lambda *_: 1, tmp_path)
    with pytest.warns(UserWarning, match="used unchecked.*ZeroDivisionError"):
        assert values(lambda *_: 1 / 0, tmp_path) == [1] * 8
    with pytest.raises(BioGeneratorError, match=r"other data each time.*transform"):
        values(lambda *_, numbers=itertools.count(5): next(numbers), tmp_path)  # noqa: B008


def test_a_random_loader_inside_a_load_data_is_frozen_only_on_request(videos, tmp_path):
    random = LoadVideo(selection_style="random", max_number_of_frames=1)

    def stream(epoch, **options):
        cache = Cache(tmp_path, "1", **options)
        gen = frames_of(videos, load_data=lambda *arguments: random(*arguments), cache=cache, on_error="skip")
        gen.set_epoch(epoch)
        return exact(gen())

    with pytest.raises(BioGeneratorError, match="allow_random=True"):
        stream(0)
    assert not list(tmp_path.iterdir())
    assert stream(3, allow_random=True) == stream(0, allow_random=True)
    with pytest.raises(BioGeneratorError, match="allow_random=True"):
        stream(0)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("multiple_samples", [False, True])
def test_a_load_data_that_sometimes_flips_is_not_frozen(tmp_path, seed, multiple_samples):
    rng = np.random.default_rng(seed)

    def load(database, file):
        data = np.arange(6)[:: rng.choice([1, -1])]
        return iter(data) if multiple_samples else data

    gen = BioGenerator(None, list(map(str, range(20))), load, None, multiple_samples, cache=Cache(tmp_path, "1"))
    with pytest.raises(BioGeneratorError, match="other data each time"):
        list(gen())


def test_dicts_whose_names_come_in_another_order_keep_their_values(tmp_path):
    def load(database, name):
        parts = {"color": np.full(2, 1, np.uint8), "depth": np.full(2, 9, np.uint8)}
        return [parts if name == "a" else dict(reversed(parts.items()))] * 3

    for _ in range(2):
        data, _, _ = next(BioGenerator(None, ["a", "b"], load, None, True, cache=Cache(tmp_path, "1")).batches(6))
        assert (data["color"].ravel().tolist(), data["depth"].ravel().tolist()) == ([1] * 12, [9] * 12)


def arrays_in_own_segments(folder):
    paths = [folder / f"{file}.npy" for file in range(4)]
    for file, path in enumerate(paths):
        np.save(path, np.full((50, 256), file, np.uint8))
        list(BioGenerator(None, [path], None, None, True, cache=folder / "cache")())
    return paths


def check_own_values(records):
    assert sorted((int(data.min()), int(data.max()), int(key[-5:-4])) for data, _, key in records) == [
        (file, file, file) for file in range(4) for _ in range(50)
    ]


@pytest.mark.filterwarnings("ignore:.*built again")
@pytest.mark.parametrize("victim", range(4))
@pytest.mark.parametrize("shuffle", [False, "uniform"])
def test_a_segment_that_is_deleted_in_a_pass_is_built_again(tmp_path, shuffle, victim):
    options = {"cache": tmp_path / "cache", "shuffle": shuffle, "memory": 64_000, "threads": 1}
    gen = BioGenerator(None, arrays_in_own_segments(tmp_path), None, None, True, **options)
    records = gen()
    first = next(records)
    for suffix in ("bgdata", "bgindex"):
        sorted((tmp_path / "cache").glob(f"*.{suffix}"))[victim].unlink()
    assert gen.num_records() == 200
    check_own_values([first, *records])
    check_own_values(gen())


def overwrite(path, at, content, keep_time=False):
    before = path.stat()
    with open(path, "r+b") as file:
        file.seek(at % before.st_size)
        file.write(content)
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns - 10**9))


@pytest.mark.parametrize("keep_time", [False, True])
@pytest.mark.parametrize(
    ("at", "content"), [(-20, bytes(20)), (-8, b"9"), (700, b"\x07")], ids=["json", "shape", "data"]
)
@pytest.mark.filterwarnings("error")
def test_changed_data_or_descriptions_are_built_again(tmp_path, at, content, keep_time):
    paths = arrays_in_own_segments(tmp_path)
    for path in (tmp_path / "cache").glob("*.bgdata"):
        overwrite(path, at, content, keep_time)
    with pytest.warns(UserWarning, match="changed, cut off or missing.*built again"):
        check_own_values(unbatched(BioGenerator(None, paths, None, None, True, cache=tmp_path / "cache").batches(9)))
    check_own_values(BioGenerator(None, paths, None, None, True, cache=tmp_path / "cache")())


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore:.*built again")
def test_no_changed_byte_of_a_cache_is_ever_served(tmp_path, seed):
    """Records come in batches straight from the cache, or one by one through a transform."""
    random = np.random.default_rng(seed)
    paths = [tmp_path / f"{file}.npy" for file in range(4)]
    for path in paths:
        np.save(path, random.integers(0, 256, (5, 8), np.uint8))
    options = {
        "shuffle": (False, "uniform", True)[seed % 3],
        "transform": (lambda data, _: ~data) if seed % 2 else None,
    }

    def stream(cache):
        return exact(unbatched(BioGenerator(None, paths, None, None, seed < 9, cache=cache, **options).batches(3)))

    expected = stream(tmp_path / "cache")
    for trial in range(5):
        cache = shutil.copytree(tmp_path / "cache", tmp_path / f"damaged{trial}")
        path = max(cache.glob("*.bgdata"), key=os.path.getsize)
        at = int(random.integers(path.stat().st_size))
        overwrite(path, at, bytes([path.read_bytes()[at] ^ 1]), keep_time=True)
        assert stream(cache) == expected == stream(None)


def test_a_run_checks_just_the_records_that_it_uses_and_each_once(tmp_path, monkeypatch):
    paths, checked = arrays_in_own_segments(tmp_path), []
    monkeypatch.setattr(entry, "crc32", lambda data: checked.append(len(data)) or zlib.crc32(data))
    gen = BioGenerator(None, paths, None, None, True, cache=tmp_path / "cache", shuffle="uniform")
    assert (gen.num_records(), checked) == (200, [256])
    for _ in range(2):
        check_own_values(unbatched(gen.batches(9)))
    assert checked == [256] * 200


@pytest.mark.filterwarnings("ignore:.*built again")
def test_verify_finds_damage_before_any_pass_does(tmp_path):
    database = make_images(tmp_path / "images", 6)
    arguments = ["cache", str(tmp_path / "images"), "--cache", str(tmp_path / "cache"), "--threads", "1"]
    assert "Cached 6 files" in CliRunner().invoke(generator, arguments).output
    overwrite(next((tmp_path / "cache").glob("*.bgdata")), 50_000, b"\1\2\3", keep_time=True)
    assert "Cached 0 files" in CliRunner().invoke(generator, arguments).output
    verified = CliRunner().invoke(generator, [*arguments, "--verify"])
    assert (verified.exit_code, "of 5 files" in verified.output, "Cached 1 file" in verified.output) == (0, True, True)
    cached, plain = (frames_of(database, multiple_samples=False, cache=cache) for cache in (tmp_path / "cache", None))
    assert exact(cached()) == exact(plain())


def test_a_damaged_source_adds_no_files(tmp_path):
    database = make_videos(tmp_path / "videos", [12, 12])
    damage_frame(tmp_path / "videos/id1/v001.mp4", 5)
    gen = frames_of(database, on_error="skip", cache=tmp_path / "cache", threads=1)
    for _ in range(3):
        list(gen())
        assert len(os.listdir(tmp_path / "cache")) == 2


def test_one_generator_notices_a_replaced_file_and_a_deleted_cache_between_epochs(tmp_path):
    paths = [str(tmp_path / f"{name}.npy") for name in "abc"]
    for value, path in enumerate(paths):
        np.save(path, np.full((4, 4), value, np.uint8))
    gen = BioGenerator(None, paths, LoadImage(), cache=tmp_path / "cache")

    def epoch():
        return [int(data.max()) for data, _, _ in unbatched(gen.batches(2))]

    assert epoch() == epoch() == epoch() == [0, 1, 2]
    os.replace(paths[2], paths[0])
    np.save(paths[2], np.full((4, 4), 9, np.uint8))
    assert epoch() == epoch() == [2, 1, 9]
    shutil.rmtree(tmp_path / "cache")
    assert epoch() == [2, 1, 9]
    assert os.listdir(tmp_path / "cache")
