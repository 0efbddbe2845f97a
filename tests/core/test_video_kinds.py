"""Unusual videos that are sound, their damaged twins, and what a cache of format 1 may hold of each."""

import io
import struct

import av
import numpy as np
import pytest
from media import numbers, picture, reference, write_numbered, write_video
from PIL import Image

from bob.bio.generator import Box, LoadError, LoadImage, decode_video
from bob.bio.generator._media.video import handle

OPEN_GOP = {"x264-params": "open-gop=1:keyint=12:bframes=3:b-adapt=0:scenecut=0:repeat-headers=1"}
REFRESH = {"x264-params": "intra-refresh=1:keyint=12:bframes=0:scenecut=0:repeat-headers=1"}
FRAGMENTS = "-c copy -f mp4 -movflags frag_keyframe+empty_moov+default_base_moof"


@pytest.fixture
def convert(ffmpeg, tmp_path):
    """Passes 24 numbered frames through the ffmpeg program. With `live`, it cannot go back to finish the header."""

    def run(name, options, live=False):
        source, path = write_numbered(tmp_path / "source.mp4", 24), tmp_path / name
        written = ffmpeg("-i", source, "-threads", 1, *options.split(), "-" if live else path)
        if live:
            path.write_bytes(written)
        return path

    return run


def check_each_frame_alone(path, expected, **options):
    assert np.array_equal(decode_video(path, **options), expected)
    for number in range(len(expected)):
        assert np.array_equal(decode_video(path, [number], **options)[0], expected[number]), number


def video_packets(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def mp4_box(name, *parts):
    content = b"".join(parts)
    return struct.pack(">I4s", 8 + len(content), name) + content


@pytest.mark.parametrize("container", ["avi", "mov"])
def test_a_palette_in_the_header(convert, container):
    path = convert(f"v.{container}", "-c:v rawvideo -pix_fmt pal8")
    assert numbers(reference(path)) == list(range(24))
    check_each_frame_alone(path, reference(path))


def test_a_palette_that_changes_holds_after_a_seek(convert):
    own_palettes = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"
    path = convert("v.avi", f"-vf fps=5,fps=50,{own_palettes} -c:v rawvideo")
    expected = reference(path)
    assert len(set(numbers(expected))) > 3
    check_each_frame_alone(path, expected)
    assert np.array_equal(decode_video(path, [3, 45]), expected[[3, 45]])


def test_a_palette_frame_that_is_too_short_is_damage(convert):
    content = convert("v.avi", "-c:v rawvideo -pix_fmt pal8").read_bytes()
    height_at = content.index(b"strf") + 16
    with pytest.raises(LoadError, match="frame 0 is too short"):
        decode_video(content[:height_at] + struct.pack("<i", -96) + content[height_at + 4 :])


def test_codec_parameters_that_come_with_the_first_packet(tmp_path):
    """An FLV recording may hold an outdated header, and the true one right after it."""
    outdated = write_video(tmp_path / "a.flv", 1, options={"coder": "cavlc"}).read_bytes()
    path = write_numbered(tmp_path / "v.flv", 24)
    expected, content = reference(path), path.read_bytes()
    video_header = b"\0\0\0\0\0\0\0\x17\0\0\0\0\x01"
    start, at = outdated.index(video_header) - 4, content.index(video_header) - 4
    length = 11 + int.from_bytes(outdated[start + 1 : start + 4], "big") + 4
    path.write_bytes(content[:at] + outdated[start : start + length] + content[at:])
    check_each_frame_alone(path, expected)


@pytest.mark.parametrize("container", ["mp4", "ts"])
def test_an_orientation_inside_the_stream_holds_for_every_frame(convert, container):
    path = convert(f"v.{container}", "-c copy -bsf:v h264_metadata=display_orientation=insert:rotate=90")
    check_each_frame_alone(path, np.rot90(decode_video(path, upright=False), 1, (2, 3)))


def test_a_tiled_photo_is_not_taken_for_its_first_tile(tmp_path):
    tile = write_video(tmp_path / "tile.mp4", [picture(0, shape=(64, 64))], "libsvtav1")
    with av.open(str(tile)) as container:
        config, data = container.streams.video[0].codec_context.extradata, bytes(next(container.demux()))
    grid = struct.pack(">4B2H", 0, 0, 0, 1, 128, 64)
    items = [(1, b"grid", grid), (2, b"av01", data), (3, b"av01", data)]

    def header(data_at):
        places = b""
        for number, _, content in items:
            places += struct.pack(">3H2I", number, 0, 1, data_at, len(content))
            data_at += len(content)
        names = [mp4_box(b"infe", struct.pack(">B3x2H4sx", 2, number, 0, kind)) for number, kind, _ in items]
        sizes = [mp4_box(b"ispe", struct.pack(">4x2I", width, 64)) for width in (128, 64)]
        properties_by_item = struct.pack(">4xIHBBH3BH3B", 3, 1, 1, 1, 2, 2, 2, 3, 3, 2, 2, 3)
        return mp4_box(b"ftyp", b"avif\0\0\0\0avifmif1") + mp4_box(
            b"meta",
            bytes(4),
            mp4_box(b"hdlr", bytes(8), b"pict", bytes(13)),
            mp4_box(b"pitm", struct.pack(">4xH", 1)),
            mp4_box(b"iloc", struct.pack(">4xBxH", 0x44, 3), places),
            mp4_box(b"iinf", struct.pack(">4xH", 3), *names),
            mp4_box(b"iref", bytes(4), mp4_box(b"dimg", struct.pack(">4H", 1, 2, 2, 3))),
            mp4_box(b"iprp", mp4_box(b"ipco", *sizes, mp4_box(b"av1C", config)), mp4_box(b"ipma", properties_by_item)),
        )

    photo = header(len(header(0)) + 8) + mp4_box(b"mdat", grid, data, data)
    assert np.array_equal(decode_video(photo), [LoadImage(color="rgb", source=lambda _: photo)(None, "photo")])


@pytest.mark.parametrize(("matrix", "read_as"), [(8, 6), (10, 9), (12, 6), (14, 6)])
def test_a_matrix_that_ffmpeg_cannot_convert(convert, matrix, read_as):
    odd, usual = (
        convert(f"{n}.mp4", f"-c copy -bsf:v h264_metadata=matrix_coefficients={n}") for n in (matrix, read_as)
    )
    with pytest.raises(LoadError, match=r"colour matrix.*strict=False"):
        decode_video(odd)
    for options in ({}, {"color": "gray"}, {"crop": Box(1, 1, 30, 40), "size": (12, 16)}):
        found = decode_video(odd, strict=False, **options)
        assert np.abs(found.astype(int) - decode_video(usual, **options)).mean() < 1


def test_anamorphic_video_keeps_its_stored_size(convert):
    assert decode_video(convert("v.mp4", "-vf setsar=2")).shape == (24, 3, 48, 96)


@pytest.mark.parametrize("container", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("options", [OPEN_GOP, REFRESH], ids=["open GOP", "refresh"])
def test_a_copy_cut_where_there_is_no_idr_frame(ffmpeg, tmp_path, container, options):
    whole, path = write_video(tmp_path / "whole.mp4", 60, options=options), tmp_path / f"v.{container}"
    ffmpeg("-ss", 0.6, "-i", whole, "-c", "copy", path)
    count = len(reference(path))
    assert count >= 36
    check_each_frame_alone(path, reference(whole)[-count:])
    # With intra refresh, the first packets give no frame.


def test_a_cut_open_gop_still_seeks_and_reports_damage(ffmpeg, tmp_path, monkeypatch):
    path = tmp_path / "v.mp4"
    ffmpeg("-ss", 0.6, "-i", write_video(tmp_path / "whole.mp4", 200, options=OPEN_GOP), "-c", "copy", path)
    fed = []
    decode = handle.Handle.decode
    monkeypatch.setattr(handle.Handle, "decode", lambda *a, skip=False: fed.append(1) or decode(*a, skip=skip))
    assert numbers(decode_video(path, [170])) == [185]
    assert len(fed) < 40
    content, packets = path.read_bytes(), video_packets(path)
    hidden_key_frame, later_key_frame = packets[0], max(packets[20:40], key=lambda packet: packet[1])
    for position, size in (hidden_key_frame, later_key_frame):
        with pytest.raises(LoadError, match="damaged at frame"):
            decode_video(content[: position + size // 2] + bytes(size - size // 2) + content[position + size :])


@pytest.mark.parametrize("second_starts_at", [0, 10.5, 13, 50])
def test_joined_transport_streams(ffmpeg, tmp_path, second_starts_at):
    parts = []
    for file, start in enumerate((0, second_starts_at / 25)):
        source = write_numbered(tmp_path / "part.mp4", 13, file)
        parts.append(ffmpeg("-i", source, "-c", "copy", "-output_ts_offset", 1 + start, "-f", "mpegts", "-"))
    (path := tmp_path / "v.ts").write_bytes(b"".join(parts))
    check_each_frame_alone(path, np.concatenate([decode_video(part) for part in parts]), strict=False)


def test_packets_lost_from_a_transport_stream_are_no_join(convert):
    path = convert("v.ts", "-c copy")
    content, starts = path.read_bytes(), [position for position, _ in video_packets(path)]
    for first, last in ((3, 4), (5, 8), (9, 12), (15, 16)):
        with pytest.raises(LoadError, match="damaged"):
            decode_video(content[: starts[first]] + content[starts[last] :])


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
@pytest.mark.parametrize("offset", [0, 77])
def test_a_capture_from_mid_stream_starts_at_its_first_key_frame(tmp_path, codec, offset):
    params = {"libx264": {"sc_threshold": "0"}, "libx265": {"x265-params": "log-level=none:scenecut=0:pools=none"}}
    # The second key frame lies past what FFmpeg looks at by default.
    options = {"g": "250", "bf": "0", **params.get(codec, {"sc_threshold": "1000000000"})}
    path = write_video(tmp_path / "v.ts", [picture(n, shape=(64, 96)) for n in range(260)], codec, options)
    capture = path.read_bytes()[video_packets(path)[5][0] + offset :]
    assert np.array_equal(decode_video(capture, strict=False), reference(path)[250:])


@pytest.mark.parametrize(
    ("name", "codec", "offset"),
    [("v.mp4", "libx264", 0), ("v.mkv", "libx264", 4), ("v.mp4", "libvpx-vp9", 0), ("v.m2v", "mpeg2video", 34)],
)
def test_a_damaged_first_key_frame_is_no_capture(tmp_path, name, codec, offset):
    path = write_video(tmp_path / name, 24, codec, {"g": "8"})
    content, at = path.read_bytes(), video_packets(path)[0][0] + offset
    with pytest.raises(LoadError, match="damaged"):
        decode_video(content[:at] + b"\x7f" * 40 + content[at + 40 :])


@pytest.mark.parametrize("b_frames", [0, 2])
def test_frames_that_ffmpeg_makes_up_must_be_asked_for(ffmpeg, convert, tmp_path, b_frames):
    whole, path = convert("whole.mkv", f"-c:v mpeg4 -bf {b_frames}"), tmp_path / "v.mkv"
    ffmpeg("-i", whole, "-ss", 0.2, "-c", "copy", "-copyinkf", path)
    with pytest.raises(LoadError, match=r"v\.mkv.*makes up.*strict=False"):
        decode_video(path)
    assert np.array_equal(decode_video(path, strict=False)[-1], reference(whole)[-1])


def test_alpha_beside_uneven_times_is_no_damage(ffmpeg, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(8, 48, 96, 4), dtype=np.uint8)
    (tmp_path / "noise.raw").write_bytes(noise.tobytes())
    source = "-f", "rawvideo", "-pix_fmt", "rgba", "-s", "96x48", "-i", tmp_path / "noise.raw"
    options = "-vf setpts=PTS+9*gt(N\\,4) -vsync passthrough -c:v libvpx-vp9 -pix_fmt yuva420p -cpu-used 8"
    ffmpeg(*source, *options.split(), path := tmp_path / "v.webm")
    check_each_frame_alone(path, reference(path))


def test_a_sound_stream_that_starts_late(ffmpeg, tmp_path):
    """FFmpeg learns of it only in the middle of the file."""
    source = write_numbered(tmp_path / "source.mp4", 24)
    sound = "-itsoffset", 150, "-f", "lavfi", "-i", "sine=d=0.2"
    ffmpeg("-stream_loop", 160, "-i", source, *sound, "-c:v", "copy", "-c:a", "aac", path := tmp_path / "v.flv")
    assert numbers(decode_video(path, [0, 3863])) == [0, 23]


@pytest.mark.parametrize(
    "options",
    [
        "-f mjpeg",
        "-f mpjpeg",
        "-f rm -c:v rv20 -g 1",
        "-f apng",
        "-f mov -c:v tiff",
        "-f swf",
        "-f wtv",
        "-f gxf -s 720x576",
        "-f h261 -s 176x144",
        "-f h263 -s 176x144",
        "-f dirac",
        "-f dnxhd -profile:v dnxhr_lb -s 256x128 -pix_fmt yuv422p",
        "-f obu -cpu-used 8 -usage realtime",
    ],
)
def test_rarer_formats_load_whatever_their_name(convert, options):
    path = convert("v.bin", options + " -q:v 2")
    for source in (path, path.read_bytes()):
        assert numbers(decode_video(source, size=(48, 96))) == list(range(24))


def test_a_recording_of_an_rtmp_server(convert):
    """FFmpeg takes an FLV file for another format if its first tag names that server."""
    content = convert("v.flv", "-c copy").read_bytes()
    server = b"\x02\0\x0aonMetaData\x03\0\x06Server\x02\0\x0aNGINX RTMP\0\0\x09"
    tag = b"\x12" + len(server).to_bytes(3, "big") + bytes(7) + server
    second_tag = 13 + 11 + int.from_bytes(content[14:17], "big") + 4
    recording = content[:13] + tag + len(tag).to_bytes(4, "big") + content[second_tag:]
    with av.open(io.BytesIO(recording)) as container:
        assert container.format.name == "live_flv"
    assert numbers(decode_video(recording)) == list(range(24))


@pytest.mark.parametrize("options", ["-f rm -c:v rv20", "-f swf"])
def test_the_image_loader_points_to_the_video_loader(convert, options):
    with pytest.raises(LoadError, match="Read it with LoadVideo"):
        LoadImage()(None, convert("v.bin", options))


CUT_KINDS = {
    "fragments": FRAGMENTS,
    "indexed fragments": FRAGMENTS + "+global_sidx",
    "y4m": "-f yuv4mpegpipe",
    "nut": "-c copy -f nut",
    "nut without index": "-c:v ffv1 -f nut -write_index 0",
    "ivf": "-c:v libvpx -f ivf",
    "ogg": "-c:v libtheora -f ogg",
    "mpeg-ps": "-c:v mpeg2video -f vob",
    "mxf": "-c:v mpeg2video -f mxf",
    "gif": "-f gif",
    "dv": "-s 720x576 -pix_fmt yuv420p -frames:v 3 -f dv",
    "mjpeg": "-f mjpeg",
    "realmedia": "-c:v rv20 -f rm",
    "live matroska": "-c copy -f matroska",
    "live flv": "-c copy -f flv",
    "live avi": "-c:v mpeg4 -f avi",
    "live asf": "-c:v wmv2 -q:v 1 -f asf",
}


@pytest.mark.parametrize("kind", CUT_KINDS)
def test_a_cut_inside_a_frame_is_noticed(convert, kind):
    path = convert("v.bin", CUT_KINDS[kind], live=kind.startswith("live"))
    content = path.read_bytes()
    assert len(decode_video(content)) == len(reference(path)) >= 3
    placed = [packet for packet in video_packets(path) if packet[0] is not None]
    for position, size in (placed[len(placed) * 2 // 3], placed[-1]):
        cut = content[: position + size // 2]
        with pytest.raises(LoadError, match="cut off"):
            decode_video(cut, [0])


def test_a_cut_between_the_boxes_of_a_fragmented_mp4(convert):
    plain, indexed = (convert("v.mp4", CUT_KINDS[kind]).read_bytes() for kind in ("fragments", "indexed fragments"))
    last_fragment, last_data = plain.rindex(b"moof") - 4, plain.rindex(b"mdat") - 4
    for cut in (plain[: last_fragment + 6], plain[:last_data], indexed[: indexed.rindex(b"moof") - 4]):
        with pytest.raises(LoadError, match="cut off"):
            decode_video(cut)
    assert len(decode_video(plain + b"\n")) == len(decode_video(plain[:-3])) == 24


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-f lavfi -i sine=d=0.1 -map 1 -f wav", "WAV sound file, not a video"),
        ("-f lavfi -i sine=d=0.1 -map 1 -f matroska", "sound, but no video"),
        ("-f smjpeg", "not supported"),
        (
            f"-c copy -f mp4 -encryption_scheme cenc-aes-ctr -encryption_key {'1' * 32} -encryption_kid {'2' * 32}",
            "encry",
        ),
    ],
)
def test_a_sound_file_that_is_refused_is_not_called_damaged(convert, options, cause):
    with pytest.raises(LoadError, match=cause) as refusal:
        decode_video(convert("v.bin", options).read_bytes())
    assert "damaged" not in str(refusal.value)


def test_a_photo_with_a_second_view_is_one_frame(tmp_path):
    first, second = (Image.fromarray(picture(number)) for number in range(2))
    first.save(tmp_path / "v.jpg", "MPO", save_all=True, append_images=[second])
    assert np.array_equal(decode_video(tmp_path / "v.jpg"), [LoadImage()(None, tmp_path / "v.jpg")])
