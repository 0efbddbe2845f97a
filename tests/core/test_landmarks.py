"""The options landmarks, keep_aspect and read_annotations of a crop, and --crop."""

import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner
from media import box, picture, write_json, write_video
from PIL import Image

from bob.bio.generator import (
    AnnotationCrop,
    BioGenerator,
    FolderDatabase,
    LoadError,
    LoadImage,
    LoadVideo,
    decode_video,
)
from bob.bio.generator._cli.arguments import arguments_of
from bob.bio.generator._cli.main import generator
from bob.bio.generator._media.align import align
from bob.bio.generator._media.geometry import Similarity
from bob.bio.generator._media.picture import ArrayPicture
from bob.bio.generator._readers.loader import options_of

NAMES = "reye", "leye", "nose", "mouthright", "mouthleft"
TEMPLATE = np.array(
    [(51.6963, 38.2946), (51.5014, 73.5318), (71.7366, 56.0252), (92.3655, 41.5493), (92.2041, 70.7299)]
)
ARCFACE = AnnotationCrop(landmarks="arcface")


def named(points):
    return dict(zip(NAMES, np.asarray(points).tolist(), strict=True))


FACE = named(TEMPLATE * 0.4 + (0, 20)) | box(12, 28, 30, 20)


def database_of(folder, pixels, annotations, name="a.png"):
    (folder / "data/id").mkdir(parents=True, exist_ok=True)
    if name.endswith(".mp4"):
        write_video(folder / "data/id" / name, pixels, options={"qp": "0", "preset": "ultrafast"})
    else:
        Image.fromarray(pixels).save(folder / "data/id" / name)
    write_json(folder / "notes/id/a.json", annotations)
    return FolderDatabase(folder / "data", folder / "notes")


@pytest.fixture(params=["image", "video"])
def cropped(request, tmp_path):
    def crop(pixels, annotation, crop, size):
        if request.param == "image":
            database = database_of(tmp_path, pixels, annotation)
            return LoadImage(size, crop=crop, layout="HWC")(database, database.objects()[0])
        database = database_of(tmp_path, [pixels], [annotation], "a.mp4")
        return LoadVideo(size, crop=crop, layout="HWC")(database, database.objects()[0])[0]

    return crop


@pytest.mark.parametrize("options", [{"margin": 1}, {"eyes": ((40, 50), (40, 62))}, {"landmarks": "arcface"}])
def test_a_black_border_changes_only_what_lies_outside(cropped, options):
    pixels = picture(0) // 2 + 100
    face = named(TEMPLATE * 0.4 + (-10, -8)) | box(4, 4, 30, 20)
    edge, black = (cropped(pixels, face, AnnotationCrop(**options, border=one), 112) for one in ("edge", "black"))
    assert edge.min() > 80 and not black[:15].any() and not black[:, :15].any()
    assert np.array_equal(black[45:60, 55:80], edge[45:60, 55:80])


def spots(points, radius, shape=(200, 260)):
    rows, columns = np.mgrid[: shape[0], : shape[1]]
    gray = sum(np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * radius**2)) for y, x in points)
    return np.dstack([np.rint(gray.clip(max=1) * 255).astype(np.uint8)] * 3)


def centre_near(plane, place, reach):
    places = np.indices(plane.shape)
    weights = (plane.astype(float) - 8).clip(0) * (np.hypot(*(places - np.reshape(place, (2, 1, 1)))) < reach)
    return (places * weights).sum(axis=(1, 2)) / weights.sum()


@pytest.mark.parametrize(
    ("size", "scale", "shift"),
    [
        ((112, 112), 1, 0),
        ((224, 224), 2, 0),
        ((112, 96), 1, (0, -8)),
        ((56, 90), 0.5, (0, 17)),
        ((90, 48), 0.5, (17, -4)),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_five_points_land_on_arcfaces_template(cropped, size, scale, shift, seed):
    random = np.random.default_rng([seed, *size])
    angle, zoom = random.uniform(-np.pi, np.pi), random.uniform(0.5, 2.2)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) * zoom
    points = (TEMPLATE - 65) @ turn + random.uniform((90, 100), (110, 160))
    result = cropped(spots(points, 2.5 * zoom), named(points), ARCFACE, size)
    assert result.shape == (*size, 3)
    for place in TEMPLATE * scale + shift:
        assert np.abs(centre_near(result[..., 1], place, 11 * scale) - place).max() < 0.15 * max(1, scale)


def test_any_names_and_places_will_do(cropped):
    crop = AnnotationCrop(landmarks={"wrist": (40, 10), "thumb": np.array([10, 30])})
    hand = {"wrist": [90, 50], "thumb": [100, 150]}
    for name, place in (("wrist", (40, 10)), ("thumb", (10, 30))):
        result = cropped(spots([hand[name]], 6), hand, crop, (50, 40))
        assert np.abs(centre_near(result[..., 0], place, 9) - place).max() < 0.15


@pytest.mark.parametrize("width", [*range(50, 66, 2)])
def test_every_pixel_of_a_flat_picture_keeps_its_colour_also_past_the_edge(cropped, width):
    flat = np.full((70, width, 3), (200, 90, 30), np.uint8)
    for zoom in (0.5, 1.7):
        result = cropped(flat, named((TEMPLATE - 60) * zoom + 30), ARCFACE, (112, 112))
        assert np.abs(result.astype(int) - (200, 90, 30)).max() <= 3


@pytest.mark.parametrize("zoom", [2.3, 3.1, 5.9])
def test_shrinking_does_not_alias(cropped, zoom):
    stripes = np.zeros((240, 320, 3), np.uint8)
    stripes[:, ::2] = 255
    crop = AnnotationCrop(landmarks={"a": (15, 10), "b": (15, 20)})
    result = cropped(stripes, {"a": [120, 130], "b": [122, 130 + 10 * zoom]}, crop, (30, 31))
    assert np.abs(result.astype(int) - 128).max() < 14


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.float32])
@pytest.mark.parametrize("seed", range(12))
def test_warping_is_bilinear_sampling(dtype, seed):
    random = np.random.default_rng(seed)
    shape, size = random.choice([1, 2, 37], 2), tuple(random.choice([1, 30, 300], 2).tolist())
    pixels = (random.integers(2, size=(*shape, 3)[: 2 + seed % 2]) * (255 if dtype == np.uint8 else 65535)).astype(
        dtype
    )
    start, across = random.integers(0, 17, 2) / 32, random.integers(-22, 23, 2) / 32
    down = across[1], -across[0]
    rows, columns = np.indices(size)
    y, x = ((start[k] + rows * down[k] + columns * across[k]).clip(0, shape[k] - 1) for k in (0, 1))
    tents = [(1 - np.abs(place[..., None] - np.arange(shape[k]))).clip(0) for k, place in enumerate((y, x))]
    expected = np.einsum("ijy,ijx,yx...->ij...", *tents, pixels.astype(float), optimize=True)
    result = align(ArrayPicture(pixels), Similarity(complex(*across[::-1]), complex(*start[::-1])), size, "edge")
    assert result.dtype == dtype and np.abs(result - expected).max() <= 0.51


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "v.mp4", 4)


def aligned(video, annotations, **options):
    return decode_video(video, size=32, crop=AnnotationCrop(landmarks="arcface", **options), annotations=annotations)


def test_a_clip_is_aligned_by_its_mean_points(video):
    points = TEMPLATE * 0.4
    moving = [named(np.add(points, (0, 10))), None, named(np.add(points, (0, 30))), None]
    steady = aligned(video, [named(np.add(points, (0, 20)))] * 4)
    assert np.abs(aligned(video, moving, per="clip").astype(int) - steady[::2]).max() <= 2
    assert len(aligned(video, moving)) == 2


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (FACE | {"nose": None}, r"landmark nose is missing\. Name in landmarks= only points that it has"),
        ({"reye": [9, 9], "leye": [9, 29]}, "landmarks nose, mouthright and mouthleft are missing"),
        (box(1, 1, 9, 9), r"no usable reye, leye, nose, mouthright and mouthleft \(found: topleft, bottomright\)"),
        (FACE | {"nose": [1, 2, 3]}, r"nose, \[1, 2, 3\], is not two numbers"),
        (FACE | {"nose": [np.nan] * 2}, r"nose \(nan, nan\).* are not finite"),
        (named(np.full((5, 2), 9)), "are the same point"),
        (named(TEMPLATE / 112), "look like fractions"),
        (named(TEMPLATE / 1000 + 20), "so close together"),
        (named(TEMPLATE * 1000), "32 times as long"),
        (named(TEMPLATE * 1e300), "32 times as long"),
        (named(TEMPLATE + 900), "lies outside the picture"),
        (named(TEMPLATE + 1e17), "outside the picture|32 times as long|so close together"),
    ],
)
def test_unusable_landmarks_get_the_key_and_their_cause(cropped, annotation, message):
    with pytest.raises(LoadError, match=f"'id/a'.*({message})"):
        cropped(picture(0), annotation, ARCFACE, 32)


@pytest.mark.parametrize("nose", [None, [np.nan] * 2])
def test_a_frame_that_lacks_one_landmark_is_never_lost_in_silence(video, tmp_path, nose):
    annotations = [FACE, FACE | {"nose": nose}, FACE, FACE]
    with pytest.raises(LoadError, match=r"in frame 1, .*nose"):
        aligned(video, annotations)
    assert len(aligned(video, annotations, missing="nearest")) == 4
    with pytest.raises(LoadError, match=r"frame 1 cannot be cropped: .*nose"):
        aligned(video, annotations, missing="raise")
    database_of(tmp_path, [picture(0)] * 4, annotations, "a.mp4")
    arguments = ["check", f"{tmp_path}/data", "--annotations", f"{tmp_path}/notes", "--crop", "arcface"]
    result = CliRunner().invoke(generator, arguments)
    assert result.exit_code == 1 and "cannot be cropped in 1 frame: in frame 1" in result.output


def test_keep_aspect_widens_the_box_around_its_centre(cropped):
    for crop, size, wide in [
        (AnnotationCrop(keep_aspect=True), (16, 16), box(12, 23, 30, 30)),
        (AnnotationCrop(keep_aspect=True), (20, 10), box(7, 28, 40, 20)),
        (AnnotationCrop(0.1, keep_aspect=True), (12, 20), box(9, 8, 36, 60)),
    ]:
        assert np.array_equal(cropped(picture(3), FACE, crop, size), cropped(picture(3), wide, AnnotationCrop(), size))


class Point:
    """As a tensor is, it is no list and no array."""

    def __init__(self, *numbers):
        self.numbers = numbers

    def __iter__(self):
        return iter(self.numbers)


def test_read_annotations_replaces_the_files_own_and_the_cache_follows_it(tmp_path):
    database = database_of(tmp_path, [picture(0)] * 3, [FACE] * 3, "a.mp4")
    heights = {"id/a": 7}

    def read(biofile):
        return {2: {"topleft": Point(0, 0), "bottomright": Point(heights[biofile.path], 9)}}

    def records(crop):
        options = {"multiple_samples": True, "frame_keys": True, "cache": tmp_path / "cache"}
        gen = BioGenerator(database, database.objects(), LoadVideo(crop=crop), **options)
        return [(key, data.shape[1]) for data, _, key in gen()]

    assert len(records(AnnotationCrop())) == 3
    assert records(AnnotationCrop(read_annotations=read)) == [(b"id/a_2", 7)]
    stored = set((tmp_path / "cache").iterdir())
    assert records(AnnotationCrop(read_annotations=read)) == [(b"id/a_2", 7)]
    assert set((tmp_path / "cache").iterdir()) == stored
    heights["id/a"] = 8
    assert records(AnnotationCrop(read_annotations=read)) == [(b"id/a_2", 8)]
    heights.clear()
    with pytest.raises(LoadError, match=r"'id/a'.*read_annotations raised KeyError"):
        records(AnnotationCrop(read_annotations=read))


def test_a_cache_tells_crops_apart_and_new_options_leave_old_recipes(tmp_path):
    database = database_of(tmp_path, picture(0), FACE)
    crops = [ARCFACE, AnnotationCrop(), AnnotationCrop(keep_aspect=True)]
    crops += [AnnotationCrop(landmarks={"reye": (9, 9), "nose": (y, 15)}) for y in (15, 16)]
    for crop in crops * 2:
        gen = BioGenerator(database, database.objects(), load := LoadImage(32, crop=crop), cache=tmp_path / "cache")
        assert np.array_equal(next(gen())[0], load(database, database.objects()[0]))
    assert json.dumps(options_of(AnnotationCrop(0.5))) == '{"class": "AnnotationCrop", "margin": 0.5}'
    assert {crops[3]} == {pickle.loads(pickle.dumps(AnnotationCrop(landmarks={"nose": [15, 15], "reye": [9, 9]})))}


def test_worker_processes_give_the_same_crops(tmp_path):
    database = database_of(tmp_path, [picture(number) for number in range(4)], [FACE] * 4, "a.mp4")
    load = LoadVideo(32, crop=AnnotationCrop(landmarks="arcface", read_annotations=lambda file: [None, FACE, FACE]))
    gen = BioGenerator(database, database.objects(), load, multiple_samples=True, processes=1)
    assert np.array_equal(next(gen.batches(4))[0], LoadVideo(32, crop=ARCFACE)(database, database.objects()[0])[1:3])


def test_the_option_crop(tmp_path):
    database_of(tmp_path, picture(0), FACE)

    def loader(*configs, **options):
        return arguments_of([f"{tmp_path}/data", *map(str, configs)], **options).generator["load_data"]

    assert loader(crop="arcface") == LoadImage(112, crop=ARCFACE)
    assert loader(crop="face", size=(64, 48)) == LoadImage((64, 48), crop=AnnotationCrop(keep_aspect=True))
    (config := tmp_path / "config.py").write_text(
        "from bob.bio.generator import *\n"
        "load_data = LoadImage(50, crop=AnnotationCrop(0.2, missing='raise', read_annotations=print))"
    )
    kept = AnnotationCrop(landmarks="arcface", missing="raise", read_annotations=print)
    assert loader(config, crop="arcface") == LoadImage(50, crop=kept)
    config.write_text("load_data = print")
    with pytest.raises(ValueError, match="--crop cannot change"):
        loader(config, crop="face")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        *(
            (lambda wrong=wrong: AnnotationCrop(landmarks=wrong), "Use 'arcface', or a dict")
            for wrong in ("ArcFace", "", {}, {"a": (1, 9)}, {"a": (5, 5), "b": (5, 5)}, {"a": 1, "b": 2}, TEMPLATE, 5)
        ),
        (lambda: AnnotationCrop(landmarks=named(TEMPLATE / 112)), "in pixels"),
        (lambda: AnnotationCrop(eyes=((9, 9), (9, 20)), landmarks="arcface"), "Give one of them"),
        (lambda: AnnotationCrop(0.1, landmarks="arcface"), "margin has no effect with landmarks"),
        (lambda: AnnotationCrop(landmarks="arcface", keep_aspect=True), "never stretch"),
        (lambda: AnnotationCrop(keep_aspect="yes"), "keep_aspect='yes'"),
        (lambda: AnnotationCrop(read_annotations="notes"), r"read_annotations\(biofile\)"),
        (lambda: LoadVideo(crop=ARCFACE), "needs a size"),
        (lambda: LoadImage(crop=AnnotationCrop(keep_aspect=True)), "needs a size"),
    ],
)
def test_bad_options_are_refused_at_once(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
