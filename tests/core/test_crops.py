import numpy as np
import pytest
from media import box, picture, write_json, write_video
from PIL import Image
from streams import frames_of

from bob.bio.generator import AnnotationCrop, Box, FolderDatabase, LoadError, LoadImage, LoadVideo, decode_video

EYES = (30, 25), (30, 55)


def save(path, pixels):
    """As an image, or as a lossless video of one frame."""
    if path.suffix == ".mp4":
        return write_video(path, [pixels], options={"qp": "0"})
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture(params=["png", "mp4"])
def cropped(request, tmp_path):
    """Crops a picture as an image and as a video, to (H, W, 3)."""

    def crop(pixels, annotation=None, **options):
        is_video = request.param == "mp4"
        save(tmp_path / "data" / "id" / f"a.{request.param}", pixels)
        write_json(tmp_path / "notes/id/a.json", {"0": annotation} if is_video else annotation)
        database = FolderDatabase(tmp_path / "data", tmp_path / "notes")
        data = (LoadVideo if is_video else LoadImage)(layout="HWC", **options)(database, database.objects()[0])
        return data[0] if is_video else data

    return crop


def spots(*places, shape=(240, 320), radius=3.0):
    rows, columns = np.mgrid[: shape[0], : shape[1]]
    gray = sum(np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * radius**2)) for y, x in places)
    return np.repeat(np.rint(gray * 255).astype(np.uint8)[..., None], 3, axis=2)


def centre(weights):
    weights = np.clip(weights.astype(float) - 8, 0, None)
    return np.array([(axis * weights).sum() for axis in np.indices(weights.shape)]) / weights.sum()


def test_a_box_and_its_margin(cropped):
    whole = cropped(picture(5))
    assert np.array_equal(cropped(picture(5), box(10, 20, 20, 40), crop=AnnotationCrop()), whole[10:30, 20:60])
    assert np.array_equal(cropped(picture(5), box(10, 20, 20, 40), crop=AnnotationCrop(0.25)), whole[5:35, 10:70])
    assert np.array_equal(cropped(picture(5), crop=Box(3, 5, 7, 9)), whole[3:10, 5:14])


@pytest.mark.parametrize("seed", range(8))
def test_scaling_keeps_places_also_past_the_edge(cropped, seed):
    random = np.random.default_rng(seed)
    y, x = random.integers(20, 220), random.integers(20, 300)
    height, width = random.integers(90, 200, 2)
    top, left = y - random.integers(30, height - 30), x - random.integers(30, width - 30)
    result = cropped(spots((y, x)), crop=Box(top, left, height, width), size=(64, 80))
    expected = (y + 0.5 - top) * 64 / height - 0.5, (x + 0.5 - left) * 80 / width - 0.5
    assert result.shape == (64, 80, 3)
    assert np.abs(centre(result[..., 1]) - expected).max() < 0.6


@pytest.mark.parametrize("seed", range(8))
def test_eyes_land_at_their_places(cropped, seed):
    random = np.random.default_rng(seed)
    right = random.uniform((70, 20), (170, 150))
    angle, distance = random.uniform(-0.5, 0.5), random.uniform(20, 110)
    left = right + distance * np.array([np.sin(angle), np.cos(angle)])
    annotation = {"reye": right.tolist(), "leye": left.tolist()}
    for eye, target in zip((right, left), EYES, strict=True):
        aligned = cropped(spots(eye, radius=distance / 15), annotation, crop=AnnotationCrop(eyes=EYES), size=(80, 80))
        assert np.abs(centre(aligned[..., 1]) - target).max() < 0.3


def test_real_eyes_land_within_a_pixel(samples, tmp_path):
    write_json(tmp_path / "notes/id/a.json", {"reye": [176, 131], "leye": [170, 222]})
    face = np.array(Image.open(samples / "images/face.jpg").convert("L").convert("RGB"))
    for (y, x), target in zip([(176, 131), (170, 222)], EYES, strict=True):
        marked = face.copy()
        marked[y - 4 : y + 5, x - 4 : x + 5] = 255, 0, 0
        save(tmp_path / "data/id/a.png", marked)
        database = FolderDatabase(tmp_path / "data", tmp_path / "notes")
        red, green, _ = LoadImage(size=(80, 80), crop=AnnotationCrop(eyes=EYES))(database, database.objects()[0])
        assert np.abs(centre(red.astype(int) - green) - target).max() < 0.5


def test_shrinking_does_not_alias(cropped):
    stripes = np.zeros((240, 320, 3), np.uint8)
    stripes[:, ::2] = 255
    eyes = {"reye": [100, 110], "leye": [104, 205]}
    for crop in (None, Box(11, 13, 201, 203), AnnotationCrop(eyes=((12, 10), (12, 22)))):
        assert np.abs(cropped(stripes, eyes, crop=crop, size=(30, 31))[2:-6, 2:-2].astype(int) - 128).max() < 14


def test_crops_that_cannot_be_made(cropped):
    with pytest.raises(LoadError, match="lies outside the picture of 48 by 96"):
        cropped(picture(0), crop=Box(50, 0, 5, 5))
    with pytest.raises(LoadError, match=r"id/a.*annotations"):
        cropped(picture(0), None, crop=AnnotationCrop())
    with pytest.raises(LoadError, match=r"no usable topleft and bottomright \(found: reye, leye\)"):
        cropped(picture(0), {"reye": [1, 2], "leye": [1, 9]}, crop=AnnotationCrop())
    with pytest.raises(LoadError, match="not two"):
        cropped(picture(0), {"topleft": [1], "bottomright": "x"}, crop=AnnotationCrop())
    with pytest.raises(LoadError, match="look like fractions of the picture"):
        cropped(picture(0), {"topleft": [0.1, 0.2], "bottomright": [0.8, 1.02]}, crop=AnnotationCrop())


@pytest.fixture
def tracked(tmp_path):
    """Frame n has its box at column 2n, but frames 2, 3 and 8 to 11 have none."""
    path = write_video(tmp_path / "data/id/v.mp4", 12)
    annotations = {str(n): box(4, 2 * n, 20, 30) for n in (0, 1, 4, 5, 6, 7)} | {"3": None}
    write_json(tmp_path / "notes/id/v.json", annotations)

    def records(crop, **options):
        database = FolderDatabase(tmp_path / "data", tmp_path / "notes")
        gen = frames_of(database, load_data=LoadVideo(crop=crop, **options), frame_keys=True)
        found = {gen.lookup(key)[1]: data for data, _, key in gen()}
        assert gen.num_records() == len(found)
        return found

    return records, decode_video(path), path, annotations


def test_missing_annotations(tracked):
    records, video, _, _ = tracked
    skipping = records(AnnotationCrop(missing="skip"))
    assert list(skipping) == [0, 1, 4, 5, 6, 7]
    assert all(np.array_equal(data, video[n, :, 4:24, 2 * n : 2 * n + 30]) for n, data in skipping.items())
    nearest = records(AnnotationCrop(missing="nearest"))
    for n, source in enumerate([0, 1, 1, 4, 4, 5, 6, 7, 7, 7, 7, 7]):
        assert np.array_equal(nearest[n], video[n, :, 4:24, 2 * source : 2 * source + 30])
    with pytest.raises(LoadError, match="frame 2 has no annotations"):
        records(AnnotationCrop(missing="raise"))
    assert set(records(AnnotationCrop(), selection_style="random", max_number_of_frames=5)) < set(skipping)


def test_clips_follow_or_hold_the_box(tracked):
    records, video, _, _ = tracked
    following = records(AnnotationCrop(per="frame"), clip_length=4)
    assert list(following) == [4]
    assert np.array_equal(following[4][3], video[7, :, 4:24, 14:44])
    held = records(AnnotationCrop(per="clip"), clip_length=4)
    assert list(held) == [4]
    held = records(AnnotationCrop(per="clip", missing="nearest"), clip_length=4)
    assert list(held) == [0, 4, 8]
    assert np.array_equal(held[0], video[:4, :, 4:24, 0:38])
    assert np.array_equal(held[4], video[4:8, :, 4:24, 8:44])
    assert np.array_equal(list(records(AnnotationCrop(per="clip")).values()), video[[0, 1, 4, 5, 6, 7], :, 4:24, 0:44])


def test_annotations_that_are_not_listed_by_frame_number(tracked):
    _, _, path, annotations = tracked
    with pytest.raises(LoadError, match="one annotation, as an image does"):
        decode_video(path, crop=AnnotationCrop(), annotations=annotations["0"])
    with pytest.raises(LoadError, match="under names such as '0000'"):
        decode_video(path, crop=AnnotationCrop(), annotations={"0000": annotations["0"]})


def test_annotations_of_a_longer_video_are_refused(tracked):
    _, _, path, annotations = tracked
    face = annotations["0"]
    assert len(decode_video(path, crop=AnnotationCrop(), annotations=[face] * 13 + [None] * 9)) == 12
    with pytest.raises(LoadError, match=r"12 frames, but annotations past its end, up to frame 29.*strict=False"):
        decode_video(path, crop=AnnotationCrop(), annotations=[face] * 30)
    assert len(decode_video(path, crop=AnnotationCrop(), annotations=[face] * 30, strict=False)) == 12


def test_decode_video_takes_annotations(tracked):
    _, video, path, annotations = tracked
    result = decode_video(path, [5, 1], crop=AnnotationCrop(), annotations=annotations)
    assert np.array_equal(result, [video[5, :, 4:24, 10:40], video[1, :, 4:24, 2:32]])
    with pytest.raises(LoadError, match="frame 2 has no annotations"):
        decode_video(path, [1, 2], crop=AnnotationCrop(), annotations=annotations)
    with pytest.raises(LoadError, match="no annotations"):
        decode_video(path, crop=AnnotationCrop())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AnnotationCrop(missing="zero"), "'skip', 'nearest', 'raise'"),
        (lambda: AnnotationCrop(per="video"), "'frame', 'clip'"),
        (lambda: AnnotationCrop(margin=-1), "above -0.5"),
        (lambda: AnnotationCrop(eyes=(1, 2)), "two different places"),
        (lambda: AnnotationCrop(0.1, EYES), "no effect"),
        (lambda: LoadImage(crop=AnnotationCrop(eyes=EYES)), "needs a size"),
        (lambda: AnnotationCrop(margin=1e300), "up to 100"),
        (lambda: AnnotationCrop(eyes=((0, 0), (0, 1e300))), "eyes .*over the limit"),
        (lambda: AnnotationCrop(landmarks={"a": (0, 0), "b": (0, 1e300)}), "landmarks .*over the limit"),
        (lambda: Box(-(10**30), 0, 5, 5), "top .*over the limit"),
        (lambda: Box(0, 0, 0, 5), "height=0"),
    ],
)
def test_bad_crops_are_refused_at_once(make, message):
    with pytest.raises(ValueError, match=message):
        make()
