import http.server
import os
import struct
import threading

import av
import numpy as np
import pytest
from media import cut_off, damage_frame, numbers, picture, reference, write_numbered, write_video
from streams import resources, seen, specs_of

from bob.bio.generator import BioGenerator, Box, LoadError, LoadVideo, decode_video

PATCHES = np.array([(200, 30, 30), (30, 180, 60), (40, 60, 210), (250, 250, 250), (6, 6, 6), (128, 128, 128)], np.uint8)


def frames_in(paths, **options):
    return BioGenerator(None, paths, options.pop("load_data", LoadVideo()), multiple_samples=True, **options)


def set_display_matrix(path, xx, xy, yx, yy):
    content = bytearray(path.read_bytes())
    at = content.index(b"tkhd") + 44
    content[at : at + 20] = struct.pack(">5i", xx << 16, xy << 16, 0, yx << 16, yy << 16)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("matrix", "turn"),
    [
        ((0, 1, -1, 0), lambda video: np.rot90(video, -1, (2, 3))),
        ((0, -1, 1, 0), lambda video: np.rot90(video, 1, (2, 3))),
        ((-1, 0, 0, -1), lambda video: video[..., ::-1, ::-1]),
        ((-1, 0, 0, 1), lambda video: video[..., ::-1]),
        ((1, 0, 0, -1), lambda video: video[..., ::-1, :]),
        ((0, 1, 1, 0), lambda video: video.swapaxes(2, 3)),
    ],
)
def test_rotation_and_mirroring(tmp_path, matrix, turn):
    path = write_numbered(tmp_path / "v.mp4", 3)
    stored = decode_video(path)
    set_display_matrix(path, *matrix)
    assert np.array_equal(decode_video(path), turn(stored))
    assert np.array_equal(decode_video(path, upright=False), stored)
    assert np.array_equal(decode_video(path, crop=Box(3, 5, 21, 30)), turn(stored)[..., 3:24, 5:35])
    scaled = decode_video(path, crop=Box(3, 5, 40, 40), size=(20, 10)).astype(float)
    assert np.abs(scaled - turn(stored)[..., 3:43, 5:45].reshape(3, 3, 20, 2, 10, 4).mean((3, 5))).mean() < 9
    assert specs_of(frames_in([path])).shape == turn(stored).shape[1:]


def test_real_orientation_and_streams(samples):
    assert specs_of(frames_in([samples / "videos/rotated_90.mov"])).shape == (3, 568, 320)
    assert specs_of(frames_in([samples / "videos/two_video_streams.mp4"])).shape == (3, 270, 480)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize("space", ["ITU601", "ITU709"])
@pytest.mark.parametrize("color_range", ["MPEG", "JPEG"])
def test_flat_patches_keep_their_colour(tmp_path, pixel_format, space, color_range):
    kr, kb, tag = {"ITU601": (0.299, 0.114, 6), "ITU709": (0.2126, 0.0722, 1)}[space]
    luma = PATCHES @ [kr, 1 - kr - kb, kb]
    yuv = np.stack([luma, (PATCHES[:, 2] - luma) / (2 - 2 * kb), (PATCHES[:, 0] - luma) / (2 - 2 * kr)])
    full = color_range == "JPEG"
    yuv = yuv * (1 if full else np.array([[219], [224], [224]]) / 255) + [[0 if full else 16], [128], [128]]
    deep, step = "10" in pixel_format, 1 if "444" in pixel_format else 2
    yuv = np.rint(yuv * (1023 / 255 if full else 4) - [[0], [1.5 * full], [1.5 * full]] if deep else yuv)
    frame = av.VideoFrame(192, 32, pixel_format)
    frame.colorspace, frame.color_range = tag, 1 + full
    for plane, values, width in zip(frame.planes, yuv, (32, 32 // step, 32 // step), strict=True):
        rows = np.frombuffer(plane, np.uint16 if deep else np.uint8).reshape(plane.height, -1)
        rows[:, : plane.width] = np.repeat(values, width)
    with av.open(str(tmp_path / "v.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, width=192, height=32, pix_fmt=pixel_format)
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, 1 + full
        container.mux([*stream.encode(frame), *stream.encode(None)])
    for options in ({}, {"size": (16, 96)}, {"crop": Box(1, 1, 30, 190), "size": (12, 48)}):
        (pixels,) = decode_video(tmp_path / "v.mp4", layout="HWC", **options)
        centres = pixels[len(pixels) // 2, pixels.shape[1] // 12 :: pixels.shape[1] // 6]
        assert np.abs(centres.astype(int) - PATCHES).max() <= 3, options
        assert np.array_equal(decode_video(tmp_path / "v.mp4", **options)[0], pixels.transpose(2, 0, 1))
    gray = decode_video(tmp_path / "v.mp4", color="gray")[0, 16, 16::32]
    assert np.abs(gray[3:].astype(int) - PATCHES[3:, 0]).max() <= 3


def test_real_colour_ranges_agree(samples):
    for name in ("full_range.mp4", "limited_range.mp4", "ten_bit.mp4"):
        path = samples / "videos" / name
        expected = reference(path)[:1]
        assert np.array_equal(decode_video(path, [0], layout="HWC").transpose(0, 3, 1, 2), expected)
        halved = decode_video(path, [0], size=(expected.shape[2] // 2, expected.shape[3] // 2))
        assert np.abs(halved.mean((0, 2, 3)) - expected.mean((0, 2, 3))).max() <= 3


def test_odd_sizes_and_offsets(tmp_path):
    path = write_video(tmp_path / "v.webm", [picture(n, shape=(49, 97)) for n in range(3)], "libvpx-vp9")
    whole = reference(path)
    assert np.array_equal(decode_video(path), whole)
    for top, left, height, width in [(1, 1, 47, 95), (3, 7, 11, 13), (48, 96, 1, 1), (0, 0, 49, 97)]:
        cropped = decode_video(path, crop=Box(top, left, height, width))
        assert np.array_equal(cropped, whole[..., top : top + height, left : left + width])


def test_cover_art_is_not_the_video(tmp_path):
    def add_cover(container, stream):
        cover = container.add_stream("mjpeg", width=320, height=320, pix_fmt="yuvj420p")
        cover.disposition = av.stream.Disposition.attached_pic
        container.mux([*cover.encode(av.VideoFrame.from_ndarray(picture(9, shape=(320, 320)))), *cover.encode(None)])

    assert numbers(decode_video(write_numbered(tmp_path / "v.mp4", 4, setup=add_cover))) == [0, 1, 2, 3]


def test_a_size_that_changes(tmp_path):
    parts = [
        write_video(tmp_path / "part.h264", [picture(number, shape=shape) for number in span]).read_bytes()
        for shape, span in (((48, 96), range(5)), ((72, 144), range(5, 9)))
    ]
    (path := tmp_path / "v.h264").write_bytes(b"".join(parts))
    assert numbers(decode_video(path, size=(30, 60))) == list(range(9))
    with pytest.raises(LoadError, match=r"v.h264.* from 48 by 96 to 72 by 144 at frame 5.*size="):
        decode_video(path)


def test_tags_that_are_not_utf8(tmp_path):
    path = write_numbered(tmp_path / "v.mp4", 3, setup=lambda container, _: container.metadata.update(title="cafXX"))
    path.write_bytes(path.read_bytes().replace(b"cafXX", b"caf\xe9\xff"))
    assert numbers(decode_video(path)) == [0, 1, 2]


@pytest.mark.parametrize("container", ["mp4", "faststart.mp4", "mkv", "avi", "ts", "flv", "wmv"])
@pytest.mark.parametrize("fraction", [0.03, 0.55, 0.93])
def test_a_cut_off_video_is_never_a_shorter_one(tmp_path, container, fraction):
    opening = {"container_options": {"movflags": "faststart"}} if "faststart" in container else {}
    codec = "wmv2" if container == "wmv" else "libx264"
    path = write_numbered(tmp_path / f"v.{container}", 60, codec=codec, options={}, **opening)
    cut_off(path, fraction)
    for source, frames in ((path, None), (path, [0]), (path.read_bytes(), None)):
        with pytest.raises(LoadError, match=r"cut off|damaged"):
            decode_video(source, frames)


def test_files_that_are_no_video(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video\n" * 100)
    (tmp_path / "folder.mp4").mkdir()
    os.mkfifo(tmp_path / "pipe.mp4")
    with av.open(str(tmp_path / "audio.mp4"), "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    causes = {"empty": "empty", "text": "not a video", "audio": "no video stream", "missing": "no file"}
    for name, cause in {**causes, "folder": "regular file", "pipe": "regular file"}.items():
        with pytest.raises(LoadError, match=rf"{name}.mp4.*{cause}"):
            frames_in([tmp_path / f"{name}.mp4"])


@pytest.mark.parametrize("shuffle", [False, "mixed", "uniform"])
def test_damage_inside_is_raised_or_reported(tmp_path, shuffle):
    paths = [write_numbered(tmp_path / f"{file}.mp4", 32, file) for file in range(2)]
    sound = reference(paths[1])  # of this very file: with AVX-512, x264 does not always encode one input alike
    damage_frame(paths[1], 9)
    with pytest.raises(LoadError, match=r"1.mp4.*damaged at frame"):
        list(frames_in(paths, shuffle=shuffle)())
    gen = frames_in(paths, shuffle=shuffle, on_error="skip", frame_keys=True)
    records = list(gen())
    assert gen.skipped == [os.fsencode(paths[1])]
    assert sorted(seen(records)) == seen(frames_in(paths, on_error="skip")())
    assert 32 < len(records) < 64
    for data, _, key in records:
        path, number = gen.lookup(key)
        assert path == paths[0] or np.array_equal(data, sound[number])


@pytest.mark.parametrize("seed", range(6))
def test_scrambled_bytes_never_crash_or_hang(tmp_path, seed):
    random = np.random.default_rng(seed)
    content = write_numbered(tmp_path / f"v.{['mp4', 'mkv', 'avi'][seed % 3]}", 20).read_bytes()
    refused = 0
    for _ in range(25):
        scrambled = np.frombuffer(content, np.uint8).copy()
        scrambled[random.integers(len(content), size=30)] = random.integers(256, size=30)
        try:
            decode_video(scrambled.tobytes(), size=(8, 8))
        except LoadError:
            refused += 1
    assert refused


def test_a_playlist_reads_nothing_else(tmp_path):
    requests = []
    handler = type(
        "Handler", (http.server.BaseHTTPRequestHandler,), {"do_GET": lambda self: requests.append(self.path)}
    )
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v.ts"
        write_numbered(tmp_path / "other.ts", 3)
        playlists = [f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{t}\n#EXT-X-ENDLIST\n" for t in (url, "other.ts")]
        for text in [*playlists, "ffconcat version 1.0\nfile other.ts\n"]:
            for name in ("v.mp4", "v.m3u8"):
                (tmp_path / name).write_text(text)
                with pytest.raises(LoadError, match="not a video"):
                    decode_video(tmp_path / name)
        for source in (url, f"concat:{tmp_path}/other.ts"):
            with pytest.raises(LoadError, match="no file"):
                decode_video(source)
        server.shutdown()
    assert not requests


def test_a_huge_frame_is_refused(tmp_path):
    (path := tmp_path / "v.y4m").write_bytes(b"YUV4MPEG2 W16000 H12000 F25:1 Ip C420\nFRAME\n" + bytes(5000))
    with pytest.raises(LoadError, match="134,217,728 pixels"):
        decode_video(path)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts native threads through /proc")
def test_ffmpeg_starts_no_threads(tmp_path):
    path = write_video(tmp_path / "v.mp4", [picture(number, shape=(480, 640)) for number in range(9)])
    before = len(os.listdir("/proc/self/task"))
    for loader in (LoadVideo(), LoadVideo(size=(200, 200))):
        assert all(
            len(os.listdir("/proc/self/task")) <= before for _ in frames_in([path], load_data=loader, threads=1)()
        )


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="reads the resident size from /proc")
def test_nothing_leaks_over_a_thousand_files(tmp_path):
    good = write_video(tmp_path / "good.mp4", [picture(number, shape=(144, 192)) for number in range(4)])
    cut_off(cut := write_numbered(tmp_path / "cut.mkv", 9))
    damage_frame(damaged := write_numbered(tmp_path / "damaged.mp4", 4), 1)

    def resident_bytes_after(rounds):
        for number in range(rounds):
            gen = frames_in(
                [good, cut, damaged, good] * 5, on_error="skip", threads=2, shuffle=[False, True][number % 2]
            )
            assert sum(1 for _ in gen()) >= 40
            for _ in gen():
                break
        with open("/proc/self/statm") as status:
            return int(status.read().split()[1]) * os.sysconf("SC_PAGESIZE")

    warm, before = resident_bytes_after(10), resources()
    assert resident_bytes_after(50) - warm < 50 << 20  # one leaked decoder a file would be 500 MB
    assert resources() == before
