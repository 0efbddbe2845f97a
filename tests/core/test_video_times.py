"""The frame numbers and times that video cursors give for their records."""

import json
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from media import box, damage_frame, numbers, picture, write_json, write_numbered

from bob.bio.generator import AnnotationCrop, FolderDatabase, LoadVideo
from bob.bio.generator._catalog.origin import Item
from bob.bio.generator._readers.protocol import Epoch

TICKS = np.cumsum([3, 1, 2, 1, 1, 4, 1, 2, 2, 1, 1, 3, 1, 1, 1, 2, 1, 1, 1, 1])
SECONDS = (TICKS - TICKS[0]) / 25


def opened(file, loader=None, multiple_samples=True, database=None, epoch=0):
    return (loader or LoadVideo())._reader(multiple_samples).open(Item(database, file), Epoch(0, epoch))


def times_of(path, **options):
    with opened(str(path), LoadVideo(**options)) as cursor:
        return [time.times for time in cursor.times(range(cursor.size().records))]


def probed(path, field):
    """ffprobe's value for each frame of the largest video stream, in seconds."""
    entries = f"stream=index,time_base,width:frame=stream_index,{field}"
    command = ["ffprobe", "-v", "quiet", "-of", "json", "-select_streams", "v", "-show_entries", entries, path]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    stream = max(found["streams"], key=lambda stream: stream["width"])
    values = [frame[field] for frame in found["frames"] if frame["stream_index"] == stream["index"] and field in frame]
    return [float((value - values[0]) * Fraction(stream["time_base"])) for value in values]


@pytest.mark.parametrize(
    "name",
    [
        "edit_list.mp4",
        "face.avi",
        "late_start.mp4",
        "no_frame_count.webm",
        "open_gop_hevc.mp4",
        "rotated_90.mov",
        "unordered_times.mov",
    ],
)
def test_real_videos_have_ffprobes_times(samples, ffmpeg, name):
    assert times_of(samples / "videos" / name) == probed(samples / "videos" / name, "best_effort_timestamp")


def test_a_real_avi_with_b_frames_has_the_times_of_its_packets(samples, ffmpeg):
    path = samples / "videos/face_uneven_times.avi"
    times, expected = times_of(path), probed(path, "pkt_dts")
    assert times[:-2] == expected  # The file holds no time for the two frames that leave the decoder last.
    assert (np.diff(times) > 0).all()


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.avi", "libx264"),
        ("b.avi", "mpeg4"),
        ("b.ts", "mpeg2video"),
        ("a.wmv", "wmv2"),
    ],
)
def test_uneven_times_come_back_with_and_without_an_index(tmp_path, name, codec):
    options = {"options": {}} if codec == "wmv2" else {}
    path = write_numbered(tmp_path / name, len(TICKS), codec=codec, times=TICKS.tolist(), **options)
    assert times_of(path) == pytest.approx(SECONDS, abs=1e-9)


def test_time_goes_on_where_joined_segments_restart_it(tmp_path):
    segment = write_numbered(tmp_path / "a.ts", 10).read_bytes()
    (tmp_path / "joined.ts").write_bytes(segment * 2)
    assert times_of(tmp_path / "joined.ts", strict=False) == pytest.approx(np.arange(20) / 25)


def test_raw_streams_and_arrays_have_no_times(tmp_path):
    np.save(tmp_path / "a.npy", np.stack([picture(number).transpose(2, 0, 1) for number in range(4)]))
    for path in (write_numbered(tmp_path / "a.h264", 4), tmp_path / "a.npy"):
        assert times_of(path) == [None] * 4
        with opened(str(path), multiple_samples=False) as cursor:
            (time,) = cursor.times([0])
        assert (time.frames.tolist(), time.times) == ([0, 1, 2, 3], None)


def test_asking_for_times_does_not_disturb_a_read_in_sequence(tmp_path):
    path = write_numbered(tmp_path / "a.avi", 12)
    with opened(str(path)) as cursor:
        assert cursor.count is None
        for number, data in cursor.read(cursor.all_records()):
            assert cursor.times([number]) == [(*numbers([data]), number / 25, None, None)]
        assert len(cursor.times(cursor.all_records())) == 12


def test_the_frames_before_damage_keep_their_times(tmp_path):
    path = write_numbered(tmp_path / "a.mp4", 20, options={"bf": "0", "x264-params": "interlaced=1"})
    damage_frame(path, 15)
    with opened(str(path)) as cursor:
        assert [time.times for time in cursor.times([0, 5])] == [0, 0.2]


@pytest.mark.parametrize("multiple_samples", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_number_of_frames": 5},
        {"clip_length": 3, "clip_step": 2, "clip_hop": 3},
        {"selection_style": "random", "max_number_of_frames": 6},
        {"selection_style": "random", "max_number_of_frames": 6, "clip_length": 2, "crop": AnnotationCrop()},
        {"crop": AnnotationCrop()},
        {"crop": AnnotationCrop(), "clip_length": 2, "clip_step": 2, "clip_hop": 1},
        {"crop": AnnotationCrop(per="clip"), "clip_length": 3},
    ],
)
def test_times_name_the_frames_that_a_record_shows(tmp_path, options, multiple_samples):
    write_numbered(tmp_path / "videos/s/a.mp4", len(TICKS), times=TICKS.tolist())
    write_json(tmp_path / "notes/s/a.json", {number: box(0, 0, 48, 96) for number in range(20) if number % 7 != 3})
    database = FolderDatabase(tmp_path / "videos", annotations=tmp_path / "notes")
    with opened(database.objects()[0], LoadVideo(**options), multiple_samples, database) as cursor:
        records = range(cursor.size().records)
        assert len(records)
        for (_, data), time in zip(cursor.read(records), cursor.times(records), strict=True):
            assert np.shape(time.frames) == data.shape[:-3]
            assert np.ravel(time.frames).tolist() == numbers(data.reshape(-1, *data.shape[-3:]))
            assert np.array_equal(time.times, SECONDS[time.frames])
