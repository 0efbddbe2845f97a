"""Video of more than 8 bits."""

import av
import numpy as np
import pytest
from media import picture, reference, write_numbered, write_video
from PIL import Image

from bob.bio.generator import (
    AnnotationCrop,
    BioGenerator,
    Box,
    FolderDatabase,
    LoadError,
    LoadVideo,
    ShapeError,
    decode_video,
)
from bob.bio.generator._base.errors import Unreadable
from bob.bio.generator._media.deep import exact_bits

pytestmark = pytest.mark.filterwarnings("error")


def noise(bits, shape=(3, 32, 48)):
    values = np.random.default_rng(0).integers(1 << bits, size=shape, dtype=np.uint16)
    values[0, 0, 0], values[0, 0, 1] = 0, (1 << bits) - 1
    return values


def write_values(path, values, pixel_format, codec="ffv1", **options):
    frames = [av.VideoFrame.from_ndarray(frame, pixel_format) for frame in values]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, height=values.shape[1], width=values.shape[2], pix_fmt=pixel_format)
        for name, value in options.items():
            setattr(stream.codec_context, name, value)
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return path


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "bits", "options"),
    [
        ("a.mkv", "ffv1", "gray16le", 16, {}),
        ("a.mkv", "ffv1", "gray16le", 16, {"color_range": 1}),
        ("a.mov", "png", "gray16be", 16, {}),
        ("a.nut", "rawvideo", "gray16le", 16, {}),
        ("a.mkv", "ffv1", "gray12le", 12, {}),
        ("a.avi", "ffv1", "gray10le", 10, {}),
    ],
)
def test_deep_grey_video_keeps_its_exact_values(tmp_path, name, codec, pixel_format, bits, options):
    values = noise(bits)
    path = write_values(tmp_path / name, values, pixel_format, codec, **options)
    assert np.array_equal(decode_video(path), np.stack([values] * 3, axis=1))
    shallow = decode_video(path, bits=8)
    assert shallow.dtype == np.uint8 and np.array_equal(shallow, reference(path))
    gray = decode_video(path, color="gray")
    assert gray.dtype == np.uint16 and np.array_equal(gray, values)
    assert np.array_equal(decode_video(path, [2, 0], bits=16), np.stack([values[[2, 0]]] * 3, axis=1))
    assert np.array_equal(decode_video(path, bits=16, color="gray", crop=Box(3, 5, 7, 9)), values[:, 3:10, 5:14])


def test_scaled_and_aligned_crops_keep_the_low_bits(tmp_path):
    ramp = np.broadcast_to(np.arange(1000, 1192, 4, dtype=np.uint16), (1, 32, 48)).copy()
    path = write_values(tmp_path / "a.mkv", ramp, "gray16le")
    halved = decode_video(path, color="gray", size=(16, 24))
    assert halved.dtype == np.uint16 and np.array_equal(halved[0, 5, 1:-1], np.arange(1010, 1186, 8))
    eyes = {"crop": AnnotationCrop(eyes=((4, 2), (4, 10))), "annotations": {0: {"reye": [9, 12], "leye": [9, 20]}}}
    assert np.array_equal(decode_video(path, bits=16, size=12, layout="HWC", **eyes)[0, :, :, 1], ramp[0, 5:17, 10:22])


@pytest.mark.parametrize("bits", [10, 16])
def test_deep_colour_is_stretched_to_16_bits(tmp_path, bits):
    values = noise(bits, (2, 32, 48, 3))
    found = decode_video(write_values(tmp_path / "a.mkv", values, f"gbrp{bits}le"), bits=16, layout="HWC")
    assert np.array_equal(found >> (16 - bits), values)
    assert (found.min(), found.max()) == (0, 65535)


@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_deep_yuv_looks_as_it_does_at_8_bits(tmp_path, color):
    path = write_video(tmp_path / "a.mkv", 2, "ffv1", pixel_format="yuv444p10le")
    deep = decode_video(path, bits=16, color=color)
    assert np.abs(deep / 257 - decode_video(path, color=color)).max() < 2.5
    assert len(np.unique(deep)) > 256


@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_8_bits_are_multiplied_by_257(tmp_path, color):
    Image.fromarray(picture(0)).save(tmp_path / "a.png")
    np.save(tmp_path / "a.npy", [picture(0).transpose(2, 0, 1)])
    for path in (write_numbered(tmp_path / "a.mp4", 3), tmp_path / "a.png", tmp_path / "a.npy"):
        shallow, deep = (LoadVideo(color=color, bits=bits)(None, path) for bits in (8, 16))
        assert deep.dtype == np.uint16 and np.array_equal(deep, shallow.astype(int) * 257)


def test_a_rotated_video_is_upright(samples):
    path = samples / "videos/rotated_90.mov"
    assert np.array_equal(decode_video(path, [0], bits=16) >> 8, decode_video(path, [0]))


def test_deep_images_and_arrays_keep_their_values(tmp_path):
    values = noise(16, (1, 32, 48))
    Image.fromarray(values[0]).save(tmp_path / "a.png")
    np.save(tmp_path / "a.npy", values.astype(np.int32))
    for name in ("a.png", "a.npy"):
        found = LoadVideo(bits=16, color="gray")(None, tmp_path / name)
        assert found.dtype == np.uint16 and np.array_equal(found, values)
    np.save(tmp_path / "a.npy", values / 65535)
    with pytest.raises(LoadError, match=r"a.npy.*bits=16 gives whole numbers.*float64"):
        LoadVideo(bits=16)(None, tmp_path / "a.npy")


@pytest.mark.parametrize("options", [None, {}, {"color": "rgb"}, {"color": "gray"}, {"size": (32, 48)}])
@pytest.mark.parametrize("kind", ["video", "folder", "array"])
def test_depth_is_exact_by_default_in_every_kind_of_video(tmp_path, kind, options):
    values = noise(10)
    (tmp_path / "s/v").mkdir(parents=True)
    if kind == "video":
        write_values(tmp_path / "s/v.mkv", values, "gray10le")
    elif kind == "array":
        np.save(tmp_path / "s/v.npy", values)
    for number, frame in enumerate(values if kind == "folder" else ()):
        Image.fromarray(frame).save(tmp_path / f"s/v/{number}.png")
    database = FolderDatabase(tmp_path, frame_folders=kind == "folder")
    load = None if options is None else LoadVideo(**options)
    found, _, _ = next(BioGenerator(database, database.objects(), load, multiple_samples=True).batches(3))
    assert found.dtype == np.uint16 and (found.reshape(3, -1, 32, 48) == values[:, None]).all()


def test_deep_and_shallow_videos_share_a_batch_only_with_bits(tmp_path):
    paths = [write_numbered(tmp_path / "a.mp4", 1), write_values(tmp_path / "b.mkv", noise(16)[:1], "gray16le")]
    for files in (paths, paths[::-1]):
        with pytest.raises(ShapeError, match="uint16"):
            next(BioGenerator(None, files, LoadVideo(size=8), multiple_samples=True).batches(2))
        assert len(next(BioGenerator(None, files, LoadVideo(size=8, bits=8), multiple_samples=True).batches(2))[0]) == 2


def test_grey_video_of_floats_is_not_cut_to_a_range_unasked():
    with pytest.raises(Unreadable, match=r"grayf32le.*bits=16"):
        exact_bits(av.VideoFormat("grayf32le"))
