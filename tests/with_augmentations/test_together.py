"""The pictures and masks of a dict, under Albumentations. torchvision_cases.py has torchvision's part."""

import albumentations as A
import numpy as np
import pytest
from albumentations.pytorch import ToTensorV2
from augmenting import capture, check_together, noise, rng, same
from PIL import Image

from bob.bio.generator import Augment, BioGenerator, LoadImage, LoadStreams, LoadVideo

FLIP = A.HorizontalFlip(p=1)


@pytest.mark.parametrize(("outer", "layout"), [((), "CHW"), ((), "HWC"), ((3,), "CHW"), ((2, 2), "HWC")])
def test_pictures_and_masks_get_one_geometry(outer, layout):
    steps = [A.RandomResizedCrop((48, 56)), A.OneOf([A.HorizontalFlip(), A.VerticalFlip()]), A.Rotate(20, p=1)]
    check_together(A.Compose(steps), A.Compose([*steps, A.InvertImg(p=1)]), outer, layout)


def test_a_mask_keeps_its_type_and_layout_where_images_become_tensors():
    record = capture(layout="HWC")
    pipeline = A.Compose([FLIP, A.Normalize(), ToTensorV2(transpose_mask=True)], strict=True)
    result = Augment(pipeline, images="color", masks="parts")(record, rng())
    assert result["color"].shape == (3, 48, 60) and same(result["parts"], record["parts"][:, ::-1])


def test_the_only_picture_needs_no_name():
    record = {"face": noise(3, 8, 6), "skin": noise(8, 6), "sound": noise(50), "name": "ann"}
    result = Augment(FLIP, masks=["skin"])(record, rng())
    np.testing.assert_equal(result, record | {name: record[name][..., ::-1] for name in ("face", "skin")})
    with pytest.raises(ValueError, match=r"pictures are \['face', 'skin'\]. Name those"):
        Augment(FLIP)(record, rng())


@pytest.mark.parametrize("processes", [0, 1])
def test_the_loaders_tell_the_axes_of_clips_and_stills(tmp_path, processes):
    """Three grey frames have the shape of one colour picture."""
    np.save(tmp_path / "gray.npy", gray := noise(3, 8, 6))
    Image.fromarray(gray.transpose(1, 2, 0)).save(tmp_path / "still.png")
    loaders = {"clip": LoadVideo(clip_length=3), "still": LoadImage(), "depth": LoadVideo()}
    load = LoadStreams(loaders, paths={"still": lambda path: path.with_name("still.png")})
    augment = Augment(A.Compose([FLIP, A.ToRGB(p=1)]), images=["clip", "still"], masks=["depth"])
    gen = BioGenerator(None, [tmp_path / "gray.npy"], load, None, True, transform=augment, processes=processes)
    flipped = gray[..., ::-1]
    expected = {"clip": np.stack([flipped] * 3, 1), "still": flipped, "depth": flipped}
    np.testing.assert_equal([data for data, _, _ in gen()], [expected])


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (FLIP, {"images": ["colour"]}, r"'colour', but the record has only \['sound', 'color'"),
        (FLIP, {"masks": ["label"]}, "'label' is no array of pictures"),
        (FLIP, {"masks": ["small"]}, r"'small' has the shape \(2, 24, 30\).*one size"),
        (FLIP, {"masks": ["longer"]}, "number of frames"),
        (FLIP, {"masks": ["large"]}, "would round the int64 of 'large'"),
        (FLIP, {"masks": ["color"]}, "name 'color' twice"),
        (FLIP, {"images": []}, "images is empty"),
        (FLIP, {"images": ["color", "depth"]}, r"\['uint16', 'uint8'\].*under masks"),
        (A.GaussNoise(p=1), {"images": ["color", "infrared"]}, "numbers of channels differ"),
        (A.Pad(2, fill_mask=-1), {"masks": ["depth"]}, "uint16 cannot hold"),
        (A.Resize(9, 9, mask_interpolation=1), {"masks": ["depth"]}, "blends masks"),
        (A.Lambda(image=np.flipud), {"masks": ["depth"]}, "Lambda may move only one"),
        (np.flipud, {}, "a function gets the whole dict"),
    ],
)
def test_what_cannot_be_kept_together_is_refused(step, options, message):
    record = capture((2,)) | {"label": 1, "small": noise(2, 24, 30), "longer": noise(5, 48, 60)}
    record["large"] = np.full((2, 48, 60), 2**24 + 1, np.int64)
    with pytest.raises((TypeError, ValueError), match=message):
        Augment(step, **{"images": ["color"], **options})(record, rng())


def test_names_need_a_dict():
    with pytest.raises(TypeError, match="entries of a dict, but the record is a ndarray"):
        Augment(FLIP, masks=["depth"])(noise(3, 8, 6), rng())
