"""A lost frame shifts every later annotation. So it is an error, also where it only may be lost."""

import av
import numpy as np
import pytest
from media import reference
from video_sweep import PREDICTING, write

from bob.bio.generator import LoadError, decode_video

pytestmark = pytest.mark.usefixtures("ffmpeg")

COUNT = 30


def encoded(folder, name):
    """`name` is a codec and a container, such as "h264.mp4". Every twelfth frame is a key frame."""
    path = folder / name
    if not write(path, PREDICTING[path.stem][0] + " -pix_fmt yuv420p", COUNT):
        pytest.skip(f"this ffmpeg program cannot write {name}")
    return path


def packets_of(path):
    with av.open(str(path)) as container:
        return [packet for packet in container.demux(video=0) if packet.size]


def overwrite(path, at, length):
    content = path.read_bytes()
    path.write_bytes(content[:at] + b"\x7f" * length + content[at + length :])


def destroy_frame(path, place):
    """Overwrite a packet's data, and leave the container's own headers whole."""
    packet = packets_of(path)[place]
    content, data, at = bytearray(path.read_bytes()), bytes(packet), packet.pos
    while data:
        at = content.index(data[:4], at)
        # MPEG-TS spreads the data over transport packets of 188 bytes.
        length = min(len(data), 188 - at % 188) if path.suffix == ".ts" else len(data)
        content[at : at + length] = b"\x7f" * length
        data, at = data[length:], at + length
    path.write_bytes(content)


@pytest.mark.parametrize(
    "name", ["h264.mp4", "h264.mkv", "h264.avi", "hevc.mp4", "hevc.mkv", "mpeg2.mov", "h264.ts", "hevc.ts", "mpeg2.ts"]
)
def test_a_destroyed_frame_that_the_container_calls_a_key_frame(tmp_path, name):
    destroy_frame(path := encoded(tmp_path, name), 0)
    with pytest.raises(LoadError, match="damaged"):
        decode_video(path)


@pytest.mark.parametrize("name", ["h264.ts", "h264.m2ts", "hevc.ts", "mpeg2.ts", "mpeg4-b.ts"])
@pytest.mark.parametrize("is_joined", [False, True])
def test_a_broken_transport_packet_at_the_start_is_no_capture(tmp_path, name, is_joined):
    sound = (path := encoded(tmp_path, name)).read_bytes()
    overwrite(path, packets_of(path)[0].pos, 40)
    with pytest.raises(LoadError, match="damaged"):
        decode_video(path.read_bytes() + sound * is_joined, strict=False)


def test_a_frame_that_is_lost_inside_a_transport_stream(tmp_path):
    sound = (path := encoded(tmp_path, "h264.ts")).read_bytes()
    destroy_frame(path, 17)
    damaged = path.read_bytes()
    for content in (damaged, damaged + sound, sound + damaged):
        with pytest.raises(LoadError, match=r"damaged: \d+ of its \d+ frames"):
            decode_video(content)


@pytest.mark.parametrize(("name", "place"), [("mpeg2.mkv", 0), ("h264.mkv", 25), ("vp9.webm", 25)])
def test_damage_in_the_first_or_last_matroska_cluster(tmp_path, name, place):
    path = encoded(tmp_path, name)
    overwrite(path, packets_of(path)[place].pos, 40)
    with pytest.raises(LoadError, match="bytes and time are missing"):
        decode_video(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sound", ["aac", "pcm_s16le"])
def test_matroska_whose_sound_starts_earlier_and_ends_later(ffmpeg, tmp_path, sound):
    source, path = encoded(tmp_path, "h264.mkv"), tmp_path / "v.mkv"
    ffmpeg("-itsoffset", 7, "-i", source, "-f", "lavfi", "-i", "sine=d=15", "-c:v", "copy", "-c:a", sound, path)
    assert np.array_equal(decode_video(path), reference(source))


@pytest.mark.parametrize("name", ["h264.h264", "hevc.hevc", "mpeg2.m2v"])
def test_a_destroyed_start_that_looks_like_a_capture(tmp_path, name):
    path = encoded(tmp_path, name)
    whole, first = reference(path), packets_of(path)[0]
    overwrite(path, path.read_bytes().index(bytes(first)), first.size)
    with pytest.raises(LoadError, match=r"1[12] of its leading packets gave no frame"):
        decode_video(path)
    assert np.array_equal(decode_video(path, strict=False), whole[12:])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["h264.ts", "h264-open.ts", "hevc.ts", "hevc-open.ts", "mpeg2.ts"])
def test_a_capture_says_what_it_lacks_and_loads_if_asked(tmp_path, name):
    path = encoded(tmp_path, name)
    whole = reference(path)
    path.write_bytes(path.read_bytes()[packets_of(path)[5].pos - 77 :])
    lost = len(packets_of(path)) - len(whole[12:])
    with pytest.raises(LoadError, match=rf" {lost} of its leading packets gave no frame.*strict=False"):
        decode_video(path)
    assert np.array_equal(decode_video(path, strict=False), whole[12:])
    assert np.array_equal(decode_video(path, [0], strict=False), whole[12:13])


def test_a_join_that_could_hide_a_loss(tmp_path):
    path = encoded(tmp_path, "h264-baseline.ts")
    content = path.read_bytes()
    path.write_bytes(content[: packets_of(path)[20].pos] + content)
    with pytest.raises(LoadError, match=r"jumps after 20 frames.*strict=False"):
        decode_video(path)
    assert len(decode_video(path, strict=False)) == 20 + COUNT


@pytest.mark.filterwarnings("error")
def test_a_pause_in_a_transport_stream_is_no_loss(tmp_path):
    path = tmp_path / "v.ts"
    assert write(path, r"-vf setpts=PTS+9*gt(N\,4) -vsync passthrough -c:v libx264 -pix_fmt yuv420p", COUNT)
    assert len(decode_video(path)) == COUNT
