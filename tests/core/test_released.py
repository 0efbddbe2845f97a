"""One seed, state or cache gives what it gave in the release that made it. released.py has the cases."""

import functools
import hashlib
import json

import numpy as np
import pytest
import released
from media import shown

from bob.bio.generator import BioGenerator
from bob.bio.generator._readers.video import VideoReader

STREAMS = released.stored_streams()
MOVED_STATES = json.loads((released.STORED / "moved_states_v2.json").read_text())


@pytest.mark.parametrize("case", released.CASES, ids=str)
def test_two_epochs_have_the_released_order_and_random_numbers(released_databases, case):
    gen = released.build(BioGenerator, released_databases, case)
    epochs = [released.summary(list(gen.batches(released.BATCH_SIZE))) for _ in range(2)]
    assert epochs == STREAMS[str(case)]["epochs"]


@pytest.mark.parametrize("case", released.CASES, ids=str)
def test_a_released_state_is_followed_by_the_same_records(released_databases, case):
    gen = released.build(BioGenerator, released_databases, case)
    gen.load_state_dict(STREAMS[str(case)]["state"])
    assert released.summary(list(gen.batches(released.BATCH_SIZE))) == STREAMS[str(case)]["rest"]


@pytest.mark.parametrize("moved", MOVED_STATES, ids=lambda moved: moved["shuffle"])
def test_a_state_of_version_2_is_followed_by_the_same_records(released_databases, moved):
    """Each epoch began on three ranks and was saved on two. One rank now reads what is left of it."""
    case = released.Case("few", "frames", moved["shuffle"], "whole", "small")
    gen = released.build(BioGenerator, released_databases, case)
    gen.load_state_dict(moved["state"])
    assert released.summary(list(gen.batches(released.BATCH_SIZE))) == moved["rest"]


@pytest.fixture(scope="module")
def pixel_sources(tmp_path_factory):
    return released.make_pixel_sources(tmp_path_factory.mktemp("pixels"))


@pytest.mark.parametrize("name", released.PIXEL_CASES)
def test_crops_and_resizes_have_the_released_pixels(pixel_sources, name):
    """Another FFmpeg or processor may round differently. A shift of half a source pixel differs by 3 on average."""
    expected = np.load(released.STORED / "pixels_v1.npz")[name]
    pixels = released.pixels_of(pixel_sources, name)
    assert (pixels.shape, pixels.dtype) == (expected.shape, expected.dtype)
    difference = np.abs(pixels.astype(int) - expected)
    assert difference.max() <= 4
    assert difference.mean() <= 1.5


@pytest.mark.parametrize("name", ["crops_cache_v1", "crops_cache_v2"])
def test_a_released_cache_of_video_crops_is_served(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    cache = released.copy_of(name, tmp_path)
    stored_data = set(cache.glob("*.bgdata"))
    records = list(released.cached_crops(BioGenerator, cache)())
    frames = [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (1, 3), (1, 4)]
    assert [key for *_, key in records] == [b"id%d/v_%d" % frame for frame in frames]
    assert [shown(data) for data, _, _ in records] == frames
    assert hashlib.sha256(np.stack([data for data, _, _ in records]).tobytes()).hexdigest()[:16] == "b4c3ef460945d201"
    assert set(cache.glob("*.bgdata")) == stored_data, "nothing was decoded and stored again"


def test_a_cache_of_version_2_gives_its_frame_numbers_and_times_without_the_videos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(VideoReader, "open", None)
    with_target = functools.partial(BioGenerator, record_to_target=lambda record: (record.frames, record.times))
    gen = released.cached_crops(with_target, released.copy_of("crops_cache_v2", tmp_path))
    assert [target for _, target, _ in gen()] == [(frame, frame / 25) for frame in (1, 2, 3, 1, 2, 3, 4)]
