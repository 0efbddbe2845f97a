"""`interpolation="nearest"` never gives a value that the file lacks."""

import av
import numpy as np
import pytest
from media import write_json
from PIL import Image

from bob.bio.generator import AnnotationCrop, Box, LoadError, LoadImage, LoadVideo, ManifestDatabase

DEPTH = np.random.default_rng(0).choice([0, 400, 999, 60000], (40, 60)).astype(np.uint16)
EYES = {"reye": [15.3, 20.1], "leye": [19.6, 38.2]}


@pytest.fixture
def load(tmp_path):
    """It gives the same picture from an image and from a video."""

    def both(pixels, size, **options):
        Image.fromarray(pixels).save(tmp_path / "a.png")
        kind = "gray16le" if pixels.dtype == np.uint16 else "gray"
        with av.open(str(tmp_path / "b.mkv"), "w") as container:
            stream = container.add_stream("ffv1", 25, width=60, height=40, pix_fmt=kind)
            container.mux([*stream.encode(av.VideoFrame.from_ndarray(pixels, kind)), *stream.encode(None)])
        write_json(tmp_path / "a.json", EYES)
        write_json(tmp_path / "b.json", {0: EYES})
        rows = [{"path": path, "subject_id": "s"} for path in ("a.png", "b.mkv")]
        database = ManifestDatabase.from_rows(rows, tmp_path, annotations=tmp_path)
        loaders = (
            kind(size, color="gray", **{"interpolation": "nearest"} | options) for kind in (LoadImage, LoadVideo)
        )
        image, video = (loader(database, file) for loader, file in zip(loaders, database.objects(), strict=True))
        return image, video[0]

    return both


@pytest.mark.parametrize("pixels", [DEPTH, DEPTH.astype(np.uint8)], ids=lambda pixels: pixels.dtype.name)
@pytest.mark.parametrize("size", [(13, 17), (80, 120), (40, 7)])
@pytest.mark.parametrize("crop", [None, Box(3, 5, 27, 41)], ids=str)
def test_scaling_is_pillows(load, pixels, size, crop):
    part = pixels if crop is None else pixels[3:30, 5:46]
    # Pillow rounds a pixel's centre that lies right on a border either way.
    rows, columns = ((np.arange(new) + 0.5) * old / new % 1 > 1e-6 for new, old in zip(size, part.shape, strict=True))
    expected = np.array(Image.fromarray(part.astype(np.int32)).resize(size[::-1], Image.Resampling.NEAREST))
    for result in load(pixels, size, crop=crop):
        assert result.dtype == pixels.dtype and result.shape == size
        assert np.array_equal(result[rows][:, columns], expected[rows][:, columns])


@pytest.mark.parametrize("border", ["edge", "black"])
def test_aligning_blends_nothing(load, border):
    image, frame = load(DEPTH | 1, 48, crop=AnnotationCrop(eyes=((20, 20), (20, 28)), border=border))
    assert np.array_equal(image, frame)
    assert set(image.flat) == set((DEPTH | 1).flat) | ({0} if border == "black" else set())


@pytest.mark.parametrize("axis", [0, 1])
def test_aligning_takes_the_place_that_blending_does(load, axis):
    ramp, crop = 1000 * np.indices((40, 60), np.uint16)[axis], AnnotationCrop(eyes=((20, 10), (20, 38)))
    nearest, blended = (load(ramp, 48, crop=crop, interpolation=name)[0] for name in ("nearest", "bilinear"))
    errors = (nearest.astype(float) - blended)[8:40, 8:40] / 1000
    assert np.abs(errors).max() < 0.55 and abs(errors.mean()) < 0.05


def with_palette(path, palette):
    image = Image.fromarray(np.tile(np.arange(4, dtype=np.uint8), (4, 1)))
    image.putpalette(palette)
    image.save(path)
    return path


@pytest.mark.parametrize("kind", [LoadImage, LoadVideo])
@pytest.mark.parametrize("extension", ["png", "bmp", "tif"])
def test_a_palette_of_colours_gives_its_indices_in_grey(tmp_path, kind, extension):
    def values(palette, **options):
        return np.unique(kind(8, **options)(None, with_palette(tmp_path / f"a.{extension}", palette))).tolist()

    colours, greys = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0], np.repeat([0, 50, 90, 255], 3).tolist()
    assert values(colours, color="gray", interpolation="nearest") == [0, 1, 2, 3]
    assert values(greys, color="gray", interpolation="nearest") == [0, 50, 90, 255]
    assert values(colours, interpolation="nearest") == [0, 128]
    assert max(values(colours, color="gray")) == 113


def test_a_video_with_a_palette_gives_no_greys_as_labels(tmp_path):
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        stream = container.add_stream("png", 25, width=8, height=8, pix_fmt="pal8")
        frame = av.VideoFrame.from_ndarray((np.ones((8, 8), np.uint8), np.full((256, 4), 255, np.uint8)), "pal8")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert LoadVideo(color="gray")(None, tmp_path / "a.mov").shape == (1, 8, 8)
    with pytest.raises(LoadError, match="palette"):
        LoadVideo(color="gray", interpolation="nearest")(None, tmp_path / "a.mov")


def test_other_names_are_refused():
    with pytest.raises(ValueError, match="nearest"):
        LoadImage(interpolation="cubic")
