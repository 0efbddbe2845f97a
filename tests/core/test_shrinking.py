"""Aligned and resized pictures neither alias nor move, however their JPEG was reduced or their frame was filtered."""

import cmath
import json
import time

import imagecodecs
import numpy as np
import pytest
from media import cut_off, write_json, write_video
from PIL import Image, ImageOps

from bob.bio.generator import AnnotationCrop, Box, FolderDatabase, LoadError, LoadImage, LoadVideo
from bob.bio.generator._readers import face_marks

SIDE = 48
PLACES = {"a": (10, 10), "b": (10, 40)}
#: On either side of each change of method: blurring or shrinking, and a half, a quarter or an eighth of a JPEG.
ZOOMS = 1.8, 2.9, 3.1, 5.9, 6.1, 11.9, 12.1, 30


def aligned(path, turn, origin, **options):
    """The output's point z shows the picture's ``origin + turn * z``."""
    points = {name: origin + turn * complex(x, y) for name, (y, x) in PLACES.items()}
    annotation = {name: (point.imag, point.real) for name, point in points.items()}
    crop = AnnotationCrop(landmarks=PLACES, read_annotations=lambda file: annotation, **options)
    if path.suffix == ".mp4":
        return LoadVideo(SIDE, crop=crop, layout="HWC")(None, path)[0].astype(int)
    return LoadImage(SIDE, crop=crop, layout="HWC")(None, path).astype(int)


def carefully_aligned(image, turn, origin, border="edge"):
    """From the full decode: sampled finer than its own pixels, and then shrunk by Lanczos's filter."""
    margin, finer = round(abs(turn) * SIDE), int(abs(turn)) + 2
    padded = np.pad(np.asarray(image), [(margin,) * 2] * 2 + [(0, 0)], "edge" if border == "edge" else "constant")
    step, corner = turn / finer, origin + (margin + 0.5) * (1 + 1j) - turn * (0.5 + 0.5j)
    matrix = step.real, -step.imag, corner.real, step.imag, step.real, corner.imag
    fine = Image.fromarray(padded).transform((SIDE * finer,) * 2, Image.AFFINE, matrix, Image.BILINEAR)
    return np.asarray(fine.resize((SIDE, SIDE), Image.LANCZOS)).astype(int)


def zone_plate(zoom):
    """Rings of an amplitude of 100. Returns them, and where in the output they are too fine for it to show."""
    side = 2 * round(0.75 * SIDE * zoom)
    finest, reach = min(0.45, 2 / zoom), SIDE * zoom / 2
    radius = np.hypot(*(np.indices((side, side)) - side / 2))
    rings = 128 + 100 * np.cos(np.pi * finest * radius**2 / reach) * (radius < reach)
    from_centre = np.hypot(*(np.indices((SIDE, SIDE)) - SIDE / 2))
    too_fine = (from_centre * 2 / SIDE * finest * zoom > 0.7) & (from_centre < SIDE / 2 - 2)
    return np.dstack([np.rint(rings).astype(np.uint8)] * 3), too_fine


@pytest.mark.parametrize("extension", ["jpg", "png", "mp4"])
@pytest.mark.parametrize("zoom", ZOOMS)
def test_a_zone_plate_shows_no_rings_that_it_lacks(tmp_path, zoom, extension):
    pixels, too_fine = zone_plate(zoom)
    if extension == "mp4":
        path = write_video(tmp_path / "a.mp4", [pixels], options={"qp": "0", "preset": "ultrafast"})
    else:
        Image.fromarray(pixels).save(path := tmp_path / f"a.{extension}", quality=98, compress_level=1)
    turn = cmath.rect(zoom, 0.2)
    result = aligned(path, turn, (len(pixels) - turn * SIDE) / 2 * (1 + 1j))
    rings = np.abs(result[too_fine] - 128)
    assert rings.max() < 25 and rings.mean() < 7
    assert result[SIDE // 2, SIDE // 2, 1] > 200  # The wide ring in the middle has kept its contrast.
    if extension != "mp4":
        first, length = round(len(pixels) / 2 - SIDE * zoom / 2), round(SIDE * zoom)
        resized = LoadImage(SIDE, crop=Box(first, first, length, length), layout="HWC")(None, path).astype(int)
        assert np.abs(resized[too_fine] - 128).max() < 25


def save_turned(path, image, orientation):
    """Returns the upright picture, as Pillow decodes all of it."""
    exif = Image.Exif()
    exif[274] = orientation
    image.save(path, quality=95, exif=exif)
    with Image.open(path) as saved:
        return ImageOps.exif_transpose(saved)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("zoom", [2, 3.1, 6.1, 12.1])
def test_a_spot_stays_in_its_place_under_each_orientation(tmp_path, zoom, orientation):
    random = np.random.default_rng([orientation, int(zoom)])
    shape = 8 * (round(8 * zoom) + random.integers(4, size=2)) + random.choice([1, 3], 2)
    spot = shape / 2 + random.uniform(-2 * zoom, 2 * zoom, 2)
    distances = np.hypot(*(np.indices(shape) - spot[:, None, None]))
    stored = Image.fromarray(np.rint(255 * np.exp(-((distances / (4 * zoom)) ** 2))).astype(np.uint8)).convert("RGB")
    upright = save_turned(path := tmp_path / "a.jpg", stored, orientation)

    def centre(pixels):
        weights = (np.asarray(pixels)[..., 1] - 10.0).clip(0)
        return (np.indices(weights.shape) * weights).sum(axis=(1, 2)) / weights.sum()

    y, x = centre(upright)
    turn = cmath.rect(zoom, random.uniform(-3, 3))
    assert np.abs(centre(aligned(path, turn, complex(x, y) - turn * (20 + 25j))) - (25, 20)).max() < 0.05
    top, left, length = int(y - 20 * zoom), int(x - 25 * zoom), round(SIDE * zoom)
    for crop, corner, lengths in ((Box(top, left, length, length), (top, left), length), (None, 0, upright.size[::-1])):
        expected = (np.array([y, x]) - corner + 0.5) * SIDE / lengths - 0.5
        assert np.abs(centre(LoadImage(SIDE, crop=crop, layout="HWC")(None, path)) - expected).max() < 0.05


@pytest.mark.parametrize("border", ["edge", "black"])
@pytest.mark.parametrize("corner", [None, 0, 1])
@pytest.mark.parametrize(("zoom", "orientation"), [(1.3, 1), (2.5, 6), (3.5, 3), (7, 8), (13, 6)])
def test_a_real_face_is_that_of_a_full_decode_also_at_the_edge(tmp_path, samples, zoom, orientation, corner, border):
    with Image.open(samples / "images/face.jpg") as photo:
        face = photo.crop((90, 120, 270, 300)).resize((round(70 * zoom) | 1,) * 2, Image.LANCZOS)
    upright = save_turned(path := tmp_path / "a.jpg", face, orientation)
    turn, centre = cmath.rect(zoom, 0.3), face.width * (0.5 if corner is None else 0.15 + 0.7 * corner)
    origin = (centre - turn * SIDE / 2) * (1 + 1j)
    errors = np.abs(aligned(path, turn, origin, border=border) - carefully_aligned(upright, turn, origin, border))
    assert errors.mean() < 3.5 and np.percentile(errors, 90) < 9


def test_frames_in_a_folder_are_reduced_as_images_are_and_name_their_damage(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(200, 300, 3), dtype=np.uint8)
    (folder := tmp_path / "id/video").mkdir(parents=True)
    for number in range(2):
        Image.fromarray(noise).save(folder / f"{number}.jpg")
    database = FolderDatabase(tmp_path, frame_folders=True)
    assert np.array_equal(LoadVideo(16)(database, database.objects()[0])[1], LoadImage(16)(None, folder / "1.jpg"))
    cut_off(folder / "1.jpg")
    with pytest.raises(LoadError, match=r"frame 1 is .*1\.jpg, and it is cut off"):
        LoadVideo(16)(database, database.objects()[0])


def test_a_lossless_jpeg_is_shrunk_from_its_full_size(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(200, 300), dtype=np.uint8)
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(pixels, lossless=True))
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert np.array_equal(*(LoadImage(16)(None, tmp_path / name) for name in ("a.jpg", "a.png")))


@pytest.mark.parametrize("is_video", [False, True])
def test_annotations_are_parsed_once_and_again_when_they_change(tmp_path, monkeypatch, is_video):
    (tmp_path / "id").mkdir()
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    path = tmp_path / ("id/a.mp4" if is_video else "id/a.png")
    write_video(path, [pixels] * 3) if is_video else Image.fromarray(pixels).save(path)
    database = FolderDatabase(tmp_path, annotations=tmp_path, extensions=path.suffix)
    loader = (LoadVideo if is_video else LoadImage)(8, crop=AnnotationCrop())

    def annotate(name, top):
        box = {"topleft": [top, 4], "bottomright": [top + 30, 40]}
        write_json(tmp_path / "id" / name, [box, None, box] if is_video else box)
        time.sleep(0.02)

    def load():
        return loader(database, database.objects()[0]).tobytes()

    parsed, loads = [], json.loads
    monkeypatch.setattr(json, "loads", lambda text: parsed.append(text) or loads(text))
    annotate("a.json", 10)
    first = load()
    assert load() == first and len(parsed) == 2  # A file that was just written may change again unseen.
    monkeypatch.setattr(face_marks, "_SETTLED_NS", 0)
    assert load() == load() == load() == first and len(parsed) == 3
    annotate("a.json", 20)
    assert load() != first
    annotate(path.name + ".json", 10)
    assert load() == first


@pytest.mark.parametrize(("corner", "is_outside"), [(50, False), (68, True)])
def test_a_turned_crop_beside_a_corner_is_an_error_once_it_shows_nothing(tmp_path, corner, is_outside):
    """Its bounding box overlaps the picture in both cases."""
    Image.new("RGB", (64, 64), "white").save(path := tmp_path / "a.png")
    turn = cmath.rect(1, np.pi / 4)
    origin = corner * (1 + 1j) - turn * SIDE / 2 * 1j
    if is_outside:
        with pytest.raises(LoadError, match="lies outside the picture"):
            aligned(path, turn, origin, border="black")
    else:
        assert aligned(path, turn, origin, border="black").any()
