import numpy as np
import pytest
from media import LENGTHS, numbers, shown, write_numbered
from streams import exact, frames_of, seen, specs_of, unbatched

from bob.bio.generator import BioGenerator, LoadError, LoadVideo, ShapeError


@pytest.fixture(scope="module")
def hundred(tmp_path_factory):
    return write_numbered(tmp_path_factory.mktemp("hundred") / "v.mp4", 100)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, range(100)),
        ({"selection_style": "all", "max_number_of_frames": 5}, range(100)),
        ({"selection_style": "first", "max_number_of_frames": 5}, range(5)),
        ({"selection_style": "first"}, range(20)),
        ({"selection_style": "spread", "max_number_of_frames": 5}, [10, 30, 50, 70, 90]),
        ({"selection_style": "spread", "max_number_of_frames": 500}, range(100)),
        ({"selection_style": "spread", "max_number_of_frames": -1}, range(100)),
        ({"selection_style": "step", "max_number_of_frames": 5}, [5, 15, 25, 35, 45]),
        ({"max_number_of_frames": 2}, [25, 75]),
        ({"step_size": 30}, [15, 45, 75]),
        ({"step_size": 2}, range(1, 100, 2)),
        ({"step_size": 2, "max_number_of_frames": -1}, range(1, 100, 2)),
        ({"step_size": 2, "max_number_of_frames": 3}, [1, 3, 5]),
        ({"step_size": 2, "selection_style": "step"}, range(1, 41, 2)),
        ({"step_size": 300}, [0]),
        ({"step_size": 2, "max_number_of_frames": 500}, range(1, 100, 2)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bobs_styles(hundred, options, expected):
    gen = BioGenerator(None, [hundred], LoadVideo(**options), multiple_samples=True, frame_keys=True)
    records = list(gen())
    assert [number for _, number in seen(records)] == [gen.lookup(key)[1] for *_, key in records] == list(expected)
    assert numbers(LoadVideo(**options)(None, hundred)) == list(expected)


def test_random_draws_anew_each_epoch(hundred):
    loader = LoadVideo(selection_style="random", max_number_of_frames=6)
    for load_data in (loader, lambda database, biofile: loader(database, biofile)):
        gen, again = (BioGenerator(None, [hundred], load_data, multiple_samples=True) for _ in range(2))
        epochs = [seen(gen()) for _ in range(3)]
        assert all(epoch == sorted(set(epoch)) and len(epoch) == 6 for epoch in epochs)
        assert len({tuple(epoch) for epoch in epochs}) == 3
        assert [seen(again()) for _ in range(3)] == epochs


@pytest.mark.parametrize("shuffle", [False, "within", "mixed", "uniform"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"clip_length": 30}, [range(0, 30), range(30, 60), range(60, 90)]),
        ({"clip_length": 3, "clip_step": 15}, [[0, 15, 30], [45, 60, 75]]),
        ({"clip_length": 4, "clip_step": 2, "clip_hop": 1}, [range(start, start + 8, 2) for start in range(94)]),
        ({"clip_length": 2, "clip_hop": 49}, [[0, 1], [49, 50], [98, 99]]),
        ({"clip_length": 2, "max_number_of_frames": 5}, [[10, 30], [50, 70]]),
    ],
)
def test_clips(hundred, options, expected, shuffle):
    gen = BioGenerator(
        None, [hundred], LoadVideo(**options), None, True, frame_keys=True, shuffle=shuffle, memory=10**6
    )
    clips = [(gen.lookup(key)[1], numbers(data)) for data, _, key in gen()]
    assert sorted(clips) == [(clip[0], list(clip)) for clip in expected]
    assert gen.num_records() == len(expected)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_video_with_no_clip_is_reported(videos, caplog, shuffle):
    gen = frames_of(videos, load_data=LoadVideo(clip_length=8, short="skip"), shuffle=shuffle)
    assert len(list(gen())) == sum(length // 8 for length in LENGTHS)
    assert gen.skipped == [b"id0/v001", b"id1/v003"]
    assert "v001.mp4) yields no record" in caplog.text
    with pytest.raises(LoadError, match=r"None of the 6 files yields a record.*clip length"):
        frames_of(videos, load_data=LoadVideo(clip_length=80, short="skip"))


def test_whole_videos_are_padded(videos):
    gen = frames_of(videos, load_data=LoadVideo(size=(24, 48)), multiple_samples=False)
    assert specs_of(gen).shape == (None, 3, 24, 48)
    assert [len(data) for data, _, _ in gen()] == list(LENGTHS)
    with pytest.raises(ShapeError, match=r"v001.*\(5, 3, 24, 48\).*v000.*\(23, 3, 24, 48\).*pad=0"):
        next(gen.batches(2))
    first, second = (data for data, _, _ in gen.batches(4, pad=7))
    assert first["length"].tolist() + second["length"].tolist() == list(LENGTHS)
    assert first["data"].shape == (4, 40, 3, 24, 48)
    assert [shown(frame) for frame in first["data"][1, :5]] == [(1, number) for number in range(5)]
    assert (first["data"][1, 5:] == 7).all()
    with pytest.raises(ValueError, match="pad=-1 is not a value of uint8"):
        next(gen.batches(4, pad=-1))


def test_layout_and_colour(videos):
    chw, hwc, gray = (
        unbatched(frames_of(videos, load_data=LoadVideo(**options)).batches(16))
        for options in ({"color": "rgb"}, {"layout": "HWC"}, {"color": "gray"})
    )
    assert exact(chw) == exact((data.transpose(2, 0, 1), label, key) for data, label, key in hwc)
    assert gray[0][0].shape == (48, 96)
    assert seen(gray) == seen(chw)


def test_source_gives_a_path_or_bytes(videos):
    paths = {file.path: file.make_path(videos.original_directory) for file in videos.objects()}
    encoded = {key: np.fromfile(path, np.uint8).tobytes() for key, path in paths.items()}
    for table in (paths, encoded):
        loader = LoadVideo(source=table.__getitem__)
        gen = BioGenerator(None, list(table), loader, multiple_samples=True, shuffle=True)
        assert sorted(exact(gen())) == sorted(exact(frames_of(videos, biofile_to_label=None)()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection_style": "last"}, "'all', 'first', 'spread', 'step', 'random'"),
        ({"color": "bgr"}, "'rgb', 'gray'"),
        ({"layout": "NCHW"}, "'CHW', 'HWC'"),
        ({"size": (3, 112, 112)}, "height, width"),
        ({"size": (0, 4)}, "at least 1"),
        ({"size": (10**5, 10**5)}, "limit"),
        ({"clip_hop": 2}, "need a clip_length"),
        ({"max_number_of_frames": 0}, "at least 1"),
        ({"max_number_of_frames": -1, "selection_style": "first"}, "at least 1"),
        ({"max_number_of_frames": 10**30}, "max_number_of_frames=.* over the limit"),
        ({"step_size": 10**9}, "step_size=.* over the limit"),
        ({"clip_length": 10**9}, "clip_length=.* over the limit of 65,536"),
        *(({"clip_length": 2, name: 10**9}, f"{name}=.* limit") for name in ("clip_step", "clip_hop", "random_clips")),
        ({"short": "drop"}, "'repeat', 'skip'"),
        ({"crop": (0, 0, 4, 4)}, "Box"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LoadVideo(**options)
