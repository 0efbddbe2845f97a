"""LoadVideo's fps and random_clips."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from media import LENGTHS, box, numbers, picture, shown, write_json, write_numbered
from streams import MODES, check_resumes, exact, frames_of

from bob.bio.generator import AnnotationCrop, BioGenerator, FolderDatabase, LoadError, LoadVideo, decode_video
from bob.bio.generator._cli.main import generator
from bob.bio.generator._media.video.handle import Handle
from bob.bio.generator._order.selection import frames_at_rate
from bob.bio.generator._storage.blob import FileBlob, FrameFolder

TICKS = [0, 1, 2, 6, 7, 8, 9, 13, 14, 15]
WHOLE = box(0, 0, 48, 96)


@pytest.fixture
def decodes(monkeypatch):
    """Grows by one for each packet that a decoder is given."""
    packets, decode = [], Handle.decode

    def counting(handle, packet, skip=False):
        packets.extend([] if packet is None else [packet.pts])
        return decode(handle, packet, skip)

    monkeypatch.setattr(Handle, "decode", counting)
    return packets


@pytest.fixture(scope="module")
def gappy(tmp_path_factory):
    """A video of 30 frames, of which 7, 8 and 20 have no annotations. The boxes' heights differ."""
    root = tmp_path_factory.mktemp("gappy")
    write_numbered(root / "videos/s/a.mp4", 30)
    notes = {number: box(0, 0, 44 + number % 5, 96) for number in range(30) if number not in (7, 8, 20)}
    write_json(root / "notes/s/a.json", notes)
    return FolderDatabase(root / "videos", annotations=root / "notes")


def test_each_tick_takes_the_nearest_frame():
    random = np.random.default_rng(0)
    for _ in range(60):
        times = np.cumsum([0, *random.integers(1, 90, random.integers(1, 30))]).tolist()
        fps = int(random.integers(1, 120))
        found = frames_at_rate(np.array(times) / 1000, fps).tolist()
        ticks = [Fraction(1000 * tick, fps) for tick in range(len(found))]
        assert found == [min(range(len(times)), key=lambda frame: abs(times[frame] - tick)) for tick in ticks]
        assert ticks[-1] < times[-1] + np.median(np.diff(times)) and ticks[-1] + Fraction(1000, fps) > times[-1]


@pytest.mark.parametrize("rate", [24, 25, 30000 / 1001, 30, 60, 120])
def test_a_videos_own_rate_keeps_each_frame_once_though_times_are_rounded(rate):
    for count in range(1, 100):
        assert frames_at_rate(np.round(np.arange(count) / rate, 3), rate).tolist() == list(range(count))


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"fps": 25}, [0, 1, 2, 2, 2, 3, 3, 4, 5, 6, 6, 6, 7, 7, 8, 9]),
        ({"fps": 5}, [0, 3, 6, 9]),
        ({"fps": Fraction(25, 2), "color": "gray"}, [0, 2, 2, 3, 5, 6, 7, 8]),
        ({"fps": 25, "selection_style": "first", "max_number_of_frames": 5}, [0, 1, 2, 2, 2]),
        ({"fps": 25, "step_size": 4}, [2, 3, 6, 8]),
    ],
)
def test_fps_selects_by_time_before_any_other_selection(tmp_path, name, options, expected):
    path = write_numbered(tmp_path / name, len(TICKS), times=TICKS)
    assert numbers(decode_video(path, **options)) == expected
    gen = BioGenerator(None, [path], LoadVideo(**options), multiple_samples=True, frame_keys=True)
    assert [(shown(data)[1], gen.lookup(key)[1]) for data, _, key in gen()] == list(
        zip(expected, expected, strict=True)
    )


def test_a_repeated_frame_is_decoded_once_and_is_its_own_array(tmp_path, decodes):
    def invert(data, rng):
        return np.invert(data, out=data)

    path = write_numbered(tmp_path / "a.mp4", 20)
    gen = BioGenerator(None, [path], LoadVideo(fps=75), multiple_samples=True, transform=invert, memory=300_000)
    decodes.clear()
    assert numbers(~data for data, _, _ in gen()) == [*np.repeat(range(20), 3)[1:], 19]
    assert len(decodes) == 20


@pytest.mark.parametrize("per", ["frame", "clip"])
def test_fps_with_clips_and_missing_annotations(gappy, per):
    load = LoadVideo(size=(48, 96), crop=AnnotationCrop(per=per), fps=50, clip_length=6)
    kept = [0, 3, 9, 12, 15, 21, 24, 27]
    clips = load(gappy, gappy.objects()[0])
    assert [numbers(clip) for clip in clips] == [np.repeat(range(start, start + 3), 2).tolist() for start in kept]


def test_fps_on_frames_with_no_times_is_an_error(tmp_path):
    np.save(tmp_path / "a.npy", [picture(0).transpose(2, 0, 1)] * 2)
    raw = write_numbered(tmp_path / "a.h264", 2)
    for source in (tmp_path / "a.npy", raw, FrameFolder("a", [FileBlob("0.png")])):
        with pytest.raises(LoadError, match=r"'the key'.*no times.*fps=10.*Leave fps unset"):
            LoadVideo(fps=10, source=lambda _, source=source: source)(None, "the key")


def test_an_absurd_number_of_ticks_is_refused(tmp_path):
    with pytest.raises(LoadError, match="over the limit of 4,194,304 frames"):
        decode_video(write_numbered(tmp_path / "a.mp4", 3, times=[0, 1000, 2000]), fps=100_000)


@pytest.mark.parametrize(
    "options",
    [{"fps": value} for value in (0, -1, np.nan, np.inf, 1e300, "25", True)]
    + [{"random_clips": 2}, {"random_clips": 0, "clip_length": 2}, {"bits": 12}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        LoadVideo(**options)


def test_decode_video_refuses_what_one_call_cannot_do():
    with pytest.raises(ValueError, match="random_clips draws by epoch"):
        decode_video("a.mp4", clip_length=2, random_clips=1)
    with pytest.raises(ValueError, match="frames already says"):
        decode_video("a.mp4", [0], fps=5)


def test_random_clips_are_contiguous_and_new_in_each_epoch(videos):
    load = LoadVideo(clip_length=3, clip_step=2, random_clips=4, short="skip")
    gen = frames_of(videos, load_data=load, frame_keys=True)
    starts = {file: [] for file in range(len(LENGTHS))}
    for _ in range(25):
        clips = [(shown(data[0])[0], numbers(data), gen.lookup(key)[1]) for data, _, key in gen()]
        assert [file for file, _, _ in clips] == [file for file in (0, 1, 2, 4, 5) for _ in range(4)]
        assert len({start for file, _, start in clips if file == 5}) == 4  # Of five possible ones, none repeats.
        for file, frames, start in clips:
            assert frames == [start, start + 2, start + 4]
            starts[file].append(start)
    assert set(starts[1]) == {0}
    assert set(starts[4]) == set(range(13))
    assert gen.skipped == [b"id1/v003"]


def test_random_clips_follow_the_hop_and_the_selection(videos):
    load = LoadVideo(step_size=2, max_number_of_frames=99, clip_length=2, clip_hop=5, random_clips=4)
    assert [numbers(clip) for clip in load(videos, videos.objects()[2])] == [
        [start, start + 2] for start in (1, 11, 21, 31)
    ]


def test_random_clips_decode_only_from_the_key_frame_before_them(tmp_path, decodes):
    path = write_numbered(tmp_path / "a.mp4", 120, options={"g": "6", "bf": "0", "sc_threshold": "0"})
    gen = BioGenerator(None, [path], LoadVideo(clip_length=4, random_clips=2), multiple_samples=True)
    for _ in range(5):
        decodes.clear()
        starts = [numbers(data)[0] for data, _, _ in gen()]
        assert len(decodes) == len({frame for start in starts for frame in range(start - start % 6, start + 4)})


@pytest.mark.parametrize("per", ["frame", "clip"])
def test_random_clips_are_among_those_that_the_crop_leaves(gappy, per):
    options = {"size": (48, 96), "crop": AnnotationCrop(per=per), "clip_length": 2, "fps": 37.5}
    possible = exact(frames_of(gappy, load_data=LoadVideo(clip_hop=1, **options), frame_keys=True)())
    everything = frames_of(gappy, load_data=LoadVideo(random_clips=len(possible), **options), frame_keys=True)
    assert exact(everything()) == possible


@pytest.mark.parametrize(
    "options",
    [
        {"fps": 40},
        {"fps": 10, "selection_style": "random", "max_number_of_frames": 5},
        {"clip_length": 4, "random_clips": 3},
        {"clip_length": 4, "random_clips": 3, "fps": 40, "crop": AnnotationCrop(), "bits": 16},
        {"clip_length": 2, "random_clips": 3, "selection_style": "random"},
    ],
)
def test_a_cache_changes_nothing_and_freezes_no_draw(gappy, tmp_path, decodes, options):
    def epochs(**more):
        gen = frames_of(gappy, load_data=LoadVideo(size=16, **options), shuffle=True, frame_keys=True, **more)
        return [exact(gen()) for _ in range(3)]

    expected = epochs()
    assert (sorted(expected[0]) != sorted(expected[1])) == (len(options) > 1)
    assert epochs(cache=tmp_path) == expected
    decodes.clear()
    assert epochs(cache=tmp_path) == expected
    assert not decodes


def test_random_clips_with_a_crop_each_say_that_they_are_not_cached(gappy, tmp_path):
    load = LoadVideo(size=16, crop=AnnotationCrop(per="clip"), clip_length=4, random_clips=2)
    with pytest.warns(UserWarning, match="cache is not used"):
        gen = frames_of(gappy, load_data=load, cache=tmp_path)
    assert exact(gen()) == exact(frames_of(gappy, load_data=load)())


@pytest.mark.filterwarnings("ignore:The cache is not used")
@pytest.mark.parametrize(("per", "answer"), [("frame", "Cached 1 file"), ("clip", "nothing to cache")])
def test_the_cache_command_on_random_clips(gappy, tmp_path, per, answer):
    root = Path(gappy.original_directory)
    (tmp_path / "config.py").write_text(
        "from bob.bio.generator import *\n"
        f"database = FolderDatabase({str(root)!r}, annotations={str(root.parent / 'notes')!r})\n"
        f"load_data = LoadVideo(8, crop=AnnotationCrop(per={per!r}), clip_length=2, random_clips=1)\n"
        "biofiles, multiple_samples = database.objects(), True\n"
    )
    arguments = ["cache", str(tmp_path / "config.py"), "--cache", str(tmp_path / "cache")]
    assert answer in CliRunner().invoke(generator, arguments).output


@pytest.mark.parametrize("shuffle", MODES)
def test_every_shuffle_resumes(videos, shuffle):
    load = LoadVideo(size=(12, 24), fps=40, clip_length=3, random_clips=3)
    check_resumes(lambda: frames_of(videos, load_data=load, shuffle=shuffle, frame_keys=True), step=11)


@pytest.mark.parametrize("options", [{"fps": 60, "bits": 16}, {"fps": 10, "clip_length": 2, "random_clips": 3}])
def test_processes_give_the_same_stream(videos, options):
    def epochs(processes):
        gen = frames_of(videos, load_data=LoadVideo(size=16, **options), shuffle=True, processes=processes)
        return [exact(gen()) for _ in range(2)]

    assert epochs(2) == epochs(0)


def test_decode_video_reads_annotations_of_its_source(tmp_path):
    path = write_numbered(tmp_path / "a.mp4", 4)
    crop = AnnotationCrop(read_annotations=lambda source: {2: WHOLE} if source == path else None)
    assert numbers(decode_video(path, crop=crop, fps=50)) == [2, 2]


@pytest.mark.parametrize(("cached", "processes"), [(False, 0), (True, 0), (True, 2)])
def test_targets_of_random_clips_have_each_frames_own_time(tmp_path, cached, processes):
    path = write_numbered(tmp_path / "a.avi", len(TICKS), times=TICKS)
    gen = BioGenerator(
        None,
        [path],
        LoadVideo(fps=25, clip_length=5, random_clips=4),
        multiple_samples=True,
        record_to_target=lambda record: (record.frames, record.times),
        cache=tmp_path / "cache" if cached else None,
        processes=processes,
    )
    for _ in range(2):
        ((clips, (frames, times), _),) = gen.batches(4)
        assert frames.tolist() == [numbers(clip) for clip in clips]
        assert np.array_equal(times, np.array(TICKS)[frames] / 25)
