"""Forms of annotations, mistakes in them, and databases that read their own."""

import math
import pickle

import numpy as np
import pytest
from media import box, picture, write_json, write_video
from PIL import Image

from bob.bio.generator import (
    AnnotationCrop,
    BioGenerator,
    Box,
    FolderDatabase,
    LoadError,
    LoadImage,
    LoadVideo,
    ManifestDatabase,
    decode_video,
)
from bob.bio.generator._catalog.inputs import annotations_input
from bob.bio.generator._catalog.origin import Item

FACE = box(4, 6, 20, 30) | {"reye": [10, 12], "leye": [10, 28]}
ALIGNED = AnnotationCrop(eyes=((8, 4), (8, 12)))
BOXES = LoadImage(crop=AnnotationCrop(), layout="HWC")


def images(folder, annotations, cls=FolderDatabase):
    """A database with an image for each name in `annotations`."""
    (folder / "data/id").mkdir(parents=True, exist_ok=True)
    for name, annotation in annotations.items():
        Image.fromarray(picture(0)).save(folder / f"data/id/{name}.png")
        write_json(folder / f"notes/id/{name}.json", annotation)
    return cls(folder / "data", folder / "notes")


def crop_image(folder, annotation):
    database = images(folder, {"a": annotation})
    return BOXES(database, database.objects()[0])


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "v.mp4", 3)


def test_a_box_may_have_a_size_in_place_of_its_far_corner(tmp_path, video):
    sized = {"topleft": [4, 6], "size": [20, 30]}
    assert np.array_equal(crop_image(tmp_path, sized), picture(0)[4:24, 6:36])
    assert crop_image(tmp_path, FACE | {"size": [48, 96]}).shape == (20, 30, 3)
    frames = decode_video(video, crop=AnnotationCrop(), annotations=[sized, FACE, sized])
    assert np.array_equal(frames, decode_video(video)[:, :, 4:24, 6:36])


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (box(40, 40, -10, -10), r"topleft \(40, 40\) and bottomright \(30, 30\) make a reversed box"),
        ({"topleft": [9, 9], "size": [5, -5]}, "reversed box"),
        (box(0, 0, 0, 0), "empty box"),
        (box(0, 0, math.nan, 5), "not finite"),
        ({"topleft": "12", "bottomright": "89"}, "not two"),
        ({"topleft": [1, 2], "bottomright": None}, r"\(found: topleft\)"),
    ],
)
def test_an_unusable_box_gets_its_true_cause(tmp_path, video, annotation, message):
    with pytest.raises(LoadError, match=message):
        crop_image(tmp_path, annotation)
    with pytest.raises(LoadError, match=message):
        decode_video(video, crop=AnnotationCrop(), annotations={"0": annotation})


def test_an_image_with_a_videos_annotations(tmp_path):
    for annotations in ({"0": FACE}, [FACE, FACE]):
        with pytest.raises(LoadError, match="listed by frame or by face"):
            crop_image(tmp_path, annotations)


@pytest.mark.parametrize("wrong", [box(40, 40, -10, 5), box(0, 0, math.inf, 5), box(0, 0, math.nan, 5)])
def test_a_frame_with_a_wrong_box_is_an_error(video, wrong):
    def frames(annotation, missing="skip"):
        return decode_video(video, crop=AnnotationCrop(missing=missing), annotations=[FACE, annotation, FACE])

    without = frames(None)
    assert np.array_equal(frames(box(0, 0, 0, 0)), without)
    with pytest.raises(LoadError, match=r"cannot be cropped in 1 frame: in frame 1, topleft.*missing='nearest'"):
        frames(wrong)
    assert len(frames(wrong, "nearest")) == 3
    with pytest.raises(LoadError, match="frame 1 cannot be cropped: topleft"):
        frames(wrong, "raise")


def test_padded_frame_numbers_lose_no_frames_silently(tmp_path):
    path = write_video(tmp_path / "v.mp4", 12)
    with pytest.raises(LoadError, match="under names such as '00'"):
        decode_video(path, crop=AnnotationCrop(), annotations={f"{frame:02}": FACE for frame in range(12)})
    assert len(decode_video(path, crop=AnnotationCrop(), annotations={"0": FACE, "mean": FACE})) == 1


@pytest.mark.parametrize("far", [1e4, 2**32 - 1, 1e300])
@pytest.mark.parametrize(
    ("crop", "size"),
    [(AnnotationCrop(), None), (AnnotationCrop(), (16, 16)), (AnnotationCrop(per="clip"), None), (ALIGNED, (16, 16))],
)
def test_an_absurd_annotation_is_a_load_error_under_every_shuffle(tmp_path, far, crop, size):
    absurd = FACE | {"bottomright": [far, far], "leye": [10, far]}
    for name, middle in (("good", FACE), ("bad", absurd)):
        write_video(tmp_path / f"videos/id/{name}.mp4", 3)
        write_json(tmp_path / f"by_frame/id/{name}.json", [FACE, middle, FACE])
    for database, loader, records in (
        (FolderDatabase(tmp_path / "videos", tmp_path / "by_frame"), LoadVideo(size, crop=crop), 3),
        (images(tmp_path, {"good": FACE, "bad": absurd}), LoadImage(size, crop=crop), 1),
    ):
        arguments = database, database.objects()[::-1], loader, None, records > 1
        for shuffle in (False, True, "files", "within", "mixed", "uniform"):
            with pytest.raises(LoadError, match=r"id/bad.*times as long as the picture of 48 by 96"):
                list(BioGenerator(*arguments, shuffle=shuffle)())
            gen = BioGenerator(*arguments, shuffle=shuffle, on_error="skip")
            assert [key for *_, key in gen()] == [b"id/good"] * records


def test_the_limits_of_a_plausible_crop(video):
    assert decode_video(video, crop=AnnotationCrop(), annotations=[box(-99, -99, 999, 999)]).shape == (1, 3, 999, 999)
    assert decode_video(video, crop=Box(0, 0, 10**5, 10**5), size=(8, 8)).shape == (3, 3, 8, 8)
    with pytest.raises(LoadError, match=r"the crop, rows 0 to 100000 .* is over the limit"):
        decode_video(video, crop=Box(0, 0, 10**5, 10**5))
    with pytest.raises(LoadError, match="less than a pixel apart"):
        decode_video(video, crop=ALIGNED, size=(16, 16), annotations=[{"reye": [9, 9], "leye": [9, 9.001]}])


@pytest.mark.parametrize(("name", "reader"), [("a.txt", "read_annotation_file"), ("a.png.POS", "eyecenter")])
def test_annotations_in_another_format_are_named(tmp_path, name, reader):
    database = images(tmp_path, {"a": FACE})
    (tmp_path / "notes/id/a.json").rename(tmp_path / "notes/id" / name)
    with pytest.raises(LoadError, match=rf"only .*{name}.*{reader}.*annotations\(file\) method"):
        BOXES(database, database.objects()[0])
    assert database.annotations(database.objects()[0]) is None


class Shifted(FolderDatabase):
    top = 9

    def annotations(self, file):
        return super().annotations(file) | {"topleft": np.array([self.top, 6])}


def heights(database, files, **options):
    return [len(data) for data, _, _ in BioGenerator(database, files, BOXES, **options)()]


def test_each_file_is_cropped_by_its_own_databases_method(tmp_path):
    plain, shifted = images(tmp_path / "one", {"a": FACE}), images(tmp_path / "two", {"b": FACE}, Shifted)
    files = plain.objects() + shifted.objects()
    for database in (plain, shifted, None):
        assert heights(database, files) == [20, 15]
    assert heights(None, pickle.loads(pickle.dumps(shifted.objects()))) == [15]
    plain.annotations = lambda file: box(0, 0, 7, 7)
    assert heights(plain, files) == [7, 15]


def test_a_manifest_may_make_annotations_from_its_columns(tmp_path):
    class Boxed(ManifestDatabase):
        def annotations(self, file):
            return box(0, 0, int(file.height), 9)

    images(tmp_path, {"a": FACE})
    (tmp_path / "m.csv").write_text("path,subject_id,height\ndata/id/a.png,1,13\n")
    database = Boxed(tmp_path / "m.csv")
    assert heights(database, database.objects()) == [13]


def test_the_cache_follows_an_overriding_method(tmp_path):
    plain = images(tmp_path, {"a": FACE})
    shifted = Shifted(tmp_path / "data", tmp_path / "notes")
    assert annotations_input(Item(plain, plain.objects()[0])).path == str(tmp_path / "notes/id/a.json")
    assert heights(plain, plain.objects(), cache=tmp_path / "cache") == [20]
    assert heights(shifted, shifted.objects(), cache=tmp_path / "cache") == [15]
    shifted.top = 10
    assert heights(shifted, shifted.objects(), cache=tmp_path / "cache") == [14]
