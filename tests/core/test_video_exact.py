"""Any request equals the sequential decode."""

import io
import itertools
import os

import numpy as np
import pytest
from media import numbers, picture, reference, write_numbered, write_video

from bob.bio.generator import BioGenerator, LoadError, LoadVideo, decode_video
from bob.bio.generator._catalog.origin import Item
from bob.bio.generator._media.video import handle
from bob.bio.generator._readers.protocol import Epoch

X265 = "log-level=none:pools=none:frame-threads=1:"
ENCODINGS = {
    "h264": ("libx264", {}, "mp4 mov mkv ts avi flv nut h264"),
    "h264 no B": ("libx264", {"bf": "0", "g": "7"}, "mp4 avi ts"),
    "h264 pyramid": ("libx264", {"x264-params": "bframes=5:b-adapt=0:b-pyramid=normal:keyint=16"}, "mp4 mkv"),
    "h264 open GOP": ("libx264", {"x264-params": "open-gop=1:keyint=9:bframes=3:b-adapt=0:scenecut=0"}, "mp4 mkv ts"),
    "h264 refresh": ("libx264", {"x264-params": "intra-refresh=1:keyint=10"}, "mp4"),
    "h264 interlaced": ("libx264", {"x264-params": "interlaced=1:keyint=12"}, "mp4 ts"),
    "hevc open GOP": ("libx265", {"x265-params": X265 + "keyint=10:bframes=3:b-adapt=0"}, "mp4 mkv ts"),
    "hevc layers": ("libx265", {"x265-params": X265 + "keyint=16:bframes=3:temporal-layers=3"}, "mp4"),
    "mpeg4": ("mpeg4", {"g": "6"}, "avi mp4 mkv"),
    "mpeg4 B": ("mpeg4", {"g": "9", "bf": "2"}, "avi mp4 mkv"),
    "mpeg2 B": ("mpeg2video", {"g": "9", "bf": "2"}, "mpg ts mkv mov"),
    "vp8": ("libvpx", {"g": "10", "auto-alt-ref": "1", "lag-in-frames": "8"}, "webm ivf"),
    "vp9": ("libvpx-vp9", {"g": "12", "auto-alt-ref": "1", "lag-in-frames": "8", "cpu-used": "5"}, "webm mp4"),
    "av1": ("libsvtav1", {"g": "12", "preset": "12"}, "mp4 mkv"),
    "mjpeg": ("mjpeg", {}, "avi mov"),
    "wmv": ("wmv2", {"g": "8"}, "wmv"),
    "ffv1": ("ffv1", {"g": "5"}, "mkv avi"),
    "huffyuv": ("huffyuv", {}, "avi"),
    "prores": ("prores", {}, "mov"),
    "png": ("png", {}, "mov"),
    "raw": ("rawvideo", {}, "avi y4m"),
}
PIXEL_FORMATS = {"mjpeg": "yuvj420p", "huffyuv": "yuv422p", "prores": "yuv422p10le", "png": "rgb24"}
# As `ffprobe -count_frames` counts them. Of two video streams, the larger one is read.
SAMPLE_COUNTS = {
    "edit_list.mp4": 25,
    "face.avi": 83,
    "face_uneven_times.avi": 83,
    "full_range.mp4": 60,
    "h264.mov": 100,
    "late_start.mp4": 12,
    "limited_range.mp4": 60,
    "no_frame_count.webm": 30,
    "odd_size_vp9.mp4": 25,
    "open_gop_hevc.mp4": 10,
    "rotated_0.mov": 3,
    "rotated_90.mov": 3,
    "ten_bit.mp4": 30,
    "two_video_streams.mp4": 390,
    "unordered_times.mov": 4,
}


def check_any_request(path, random):
    expected = reference(path)
    count = len(expected)
    assert np.array_equal(decode_video(path), expected)
    requests = [[count - 1], [0], *([number] for number in random.integers(count, size=6))]
    requests += [random.integers(count, size=size) for size in (2, 5, 9)]
    for frames, source in zip(requests, itertools.cycle([path, path.read_bytes()])):
        assert np.array_equal(decode_video(source, frames), expected[frames]), f"{path.name}: {frames}"
    for frames in (slice(count // 3, None, 4), slice(None, None, -3), slice(-2, None)):
        assert np.array_equal(decode_video(path, frames), expected[frames])
    # One open decoder, asked for a few frames at a time, forwards and back.
    with LoadVideo()._reader(True).open(Item(None, path), Epoch()) as cursor:
        assert cursor.size().records == count
        for _ in range(8):
            wanted = np.unique(random.integers(count, size=3)).tolist()
            assert np.array_equal([data for _, data in cursor.read(wanted)], expected[wanted]), f"{path.name}: {wanted}"
    return expected


@pytest.mark.parametrize(
    ("name", "container"), [(name, container) for name, (*_, kinds) in ENCODINGS.items() for container in kinds.split()]
)
def test_any_request_equals_the_sequential_decode(tmp_path, name, container):
    codec, options, _ = ENCODINGS[name]
    random = np.random.default_rng(list((name + container).encode()))
    frames = [picture(number, shape=(64, 96)) for number in range(random.integers(30, 50))]
    path = tmp_path / f"v.{container}"
    write_video(path, frames, codec, options, pixel_format=PIXEL_FORMATS.get(codec, "yuv420p"))
    assert numbers(check_any_request(path, random)) == list(range(len(frames)))


@pytest.mark.parametrize("seed", range(24))
def test_random_gops_and_uneven_times(tmp_path, seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(1, 60))
    shape = f"keyint={random.integers(2, 30)}:bframes={random.integers(5)}:open-gop={random.integers(2)}:b-adapt=0"
    codec, options = [("libx264", {"x264-params": shape}), ("libx265", {"x265-params": X265 + shape})][seed % 3 == 2]
    times = (np.cumsum(random.integers(1, 5, count)) + random.choice([0, 100])).tolist()
    frames = [picture(number, shape=(64, 96)) for number in range(count)]
    path = write_video(tmp_path / f"v.{random.choice(['mp4', 'mkv', 'ts'])}", frames, codec, options, times)
    assert numbers(check_any_request(path, random)) == list(range(count))


def test_an_edit_list_hides_frames(tmp_path):
    path = write_numbered(tmp_path / "v.mp4", 30, times=list(range(-5, 25)))
    assert numbers(check_any_request(path, np.random.default_rng(0))) == list(range(5, 30))


def test_a_mislabelled_header_is_no_damage(tmp_path):
    """Some old muxers marked x264's version note as a picture. FFmpeg passes over it."""
    path = write_numbered(tmp_path / "v.mp4", 30)
    content = bytearray(path.read_bytes())
    content[content.index(b"\x06\x05\xff\xff")] = 5
    path.write_bytes(content)
    assert numbers(check_any_request(path, np.random.default_rng(0))) == list(range(30))


@pytest.mark.parametrize(("name", "count"), SAMPLE_COUNTS.items())
def test_every_real_video(samples, name, count):
    path = samples / "videos" / name
    assert len(check_any_request(path, np.random.default_rng(0))) == count
    assert BioGenerator(None, [path], LoadVideo(), multiple_samples=True).num_records() == count


def test_all_kinds_of_source_agree(tmp_path):
    path = write_numbered(tmp_path / "un visage é 顔: 1%d.mp4", 7)
    content = path.read_bytes()
    written = io.BytesIO()
    written.write(content)
    with open(path, "rb") as file:
        sources = [str(path), os.fsencode(path), content, bytearray(content), np.frombuffer(content, np.uint8)]
        for source in [*sources, file, written]:
            assert np.array_equal(decode_video(source), decode_video(path))


def test_a_sparse_request_decodes_little(tmp_path, monkeypatch):
    path = write_numbered(tmp_path / "v.mp4", 200, options={"x264-params": "keyint=20:scenecut=0:bframes=3:b-adapt=0"})
    fed = []
    decode = handle.Handle.decode
    monkeypatch.setattr(handle.Handle, "decode", lambda *a, skip=False: fed.append(skip) or decode(*a, skip=skip))
    assert numbers(decode_video(path, [195, 15])) == [195, 15]
    assert len(fed) <= 44
    assert sum(fed) > 20


@pytest.mark.parametrize("frames", [[7], [0, -1], [10**12]])
def test_a_frame_out_of_range(tmp_path, frames):
    with pytest.raises(LoadError, match=rf"frame {frames[-1]} of .*v.mp4: it has 7 frames"):
        decode_video(write_numbered(tmp_path / "v.mp4", 7), frames)


def test_odd_requests(tmp_path):
    path = write_numbered(tmp_path / "v.mp4", 7)
    assert decode_video(path, []).shape == decode_video(path, slice(9, 12)).shape == (0, 3, 48, 96)
    assert numbers(decode_video(path, selection_style="first", max_number_of_frames=2)) == [0, 1]
    with pytest.raises(TypeError, match="whole numbers"):
        decode_video(path, [0.5])
    with pytest.raises(TypeError, match=r"no option 'width'.*size"):
        decode_video(path, width=3)
    with pytest.raises(ValueError, match="frames already says"):
        decode_video(path, [1], step_size=2)
    with pytest.raises(ValueError, match="random"):
        decode_video(path, selection_style="random")
