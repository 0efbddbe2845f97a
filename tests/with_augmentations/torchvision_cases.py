"""The tests that need torchvision. test_torchvision.py runs them."""

import functools
import random

import cloudpickle
import numpy as np
import pytest
import torch
from augmenting import RECORDS, capture, check_seeding, check_together, memory_layouts, noise, rng, same
from PIL import Image
from torchvision import transforms as v1
from torchvision.models import ResNet18_Weights
from torchvision.transforms import v2

from bob.bio.generator import Augment

both_versions = pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])


def usual(T, *last):
    return T.Compose([T.RandomResizedCrop(12), T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4, 0.4), *last])


@both_versions
@pytest.mark.parametrize(
    "make",
    [
        usual,
        lambda T: usual(T, T.ToTensor(), T.RandomErasing(inplace=True)),
        lambda T: T.RandomChoice([T.RandomInvert(1), T.RandomVerticalFlip(1), T.RandomHorizontalFlip(1)]),
        lambda T: T.RandomOrder([T.CenterCrop(8), T.Resize((10, 10))]),
        lambda T: T.RandAugment(),
        lambda T: T.Lambda(lambda image: image + random.random() + np.random.rand()),
        lambda T: torch.nn.Sequential(T.RandomApply(torch.nn.ModuleList([T.RandomRotation(30)]))),
    ],
)
def test_it_is_seeded_for_each_record(T, make):
    check_seeding(Augment(make(T)), noise(3, 24, 20))


@both_versions
def test_a_pickled_copy_and_every_memory_layout_give_the_same_pixels(T):
    augment, picture = Augment(usual(T)), noise(3, 24, 20)
    expected = augment(picture, rng())
    duplicate = cloudpickle.loads(cloudpickle.dumps(augment))
    assert all(same(duplicate(stored, rng()), expected) for stored in memory_layouts(picture))


@pytest.mark.parametrize("flip", [v1.RandomHorizontalFlip(1), v2.RandomHorizontalFlip(1), v1.functional.hflip])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(("shape", "axes"), RECORDS)
def test_the_result_has_the_records_layout_and_type(flip, shape, axes, dtype):
    data = noise(*shape, dtype=dtype)
    assert same(Augment(flip, axes=axes)(data, rng()), np.flip(data, axes.index("W")))


@both_versions
@pytest.mark.parametrize("last", ["ToTensor", "PILToTensor"])
def test_a_pipeline_for_pillow_gives_what_it_gives_by_itself(T, last):
    pipeline, pixels = T.Compose([T.Resize((5, 4)), getattr(T, last)()]), noise(8, 6, 3)
    augment = Augment(pipeline)
    expected = pipeline(Image.fromarray(pixels)).numpy()
    assert same(augment(pixels, rng()), expected)
    assert same(augment(pixels.transpose(2, 0, 1), rng()), expected)
    assert same(augment(pixels[:, :, 0], rng()), expected[:1])


@both_versions
def test_a_pipeline_that_makes_its_own_pillow_image_gets_a_tensor(T):
    picture = noise(3, 8, 6)
    assert same(Augment(T.Compose([T.ToPILImage(), T.PILToTensor()]))(picture, rng()), picture)
    assert same(Augment(T.ToPILImage())(picture, rng()), picture)


def test_the_pixels_do_not_depend_on_torchs_threads():
    augment = Augment(v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.ColorJitter(0.4, 0.4, 0.4)]))
    results = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        results.append(np.stack([augment(noise(3, 224, 224), rng(seed)) for seed in range(10)]))
        assert torch.get_num_threads() == threads
    assert same(*results)


def test_to_image_chooses_the_layout():
    picture = noise(3, 8, 6)
    assert same(Augment(v2.ToImage())(picture.transpose(1, 2, 0), rng()), picture)


def test_every_16_bit_value_survives_and_scales_rightly():
    picture = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    assert same(Augment(v2.Identity())(picture, rng()), picture)
    scaled = Augment(v2.ToDtype(torch.float32, scale=True))(picture, rng())
    assert same(scaled, (picture / 65535).astype(np.float32))


@pytest.mark.parametrize(("step", "message"), [(v1.ToTensor(), "8-bit"), (v2.ToDtype(torch.float32), "scale=True")])
def test_steps_that_would_misread_16_bits_are_refused(step, message):
    with pytest.raises(TypeError, match=message):
        Augment(step)(noise(8, 6, dtype=np.uint16), rng())


def test_a_models_preset_gives_floats_for_16_bits():
    preset, picture = ResNet18_Weights.DEFAULT.transforms(crop_size=6, resize_size=6), noise(3, 8, 6, dtype=np.uint16)
    expected = preset(torch.from_numpy(picture / np.float32(65535))).numpy()
    for pipeline in (preset, v2.Compose([v2.Identity(), preset])):
        assert same(Augment(pipeline)(picture, rng()), expected)


@pytest.mark.parametrize(
    "step",
    [
        v2.GaussianNoise(sigma=1, clip=False),
        v1.RandomErasing(1, value="random"),
        v2.Pad(1, fill=128),
        v2.Resize((50, 50), v2.InterpolationMode.BICUBIC),
    ],
)
def test_16_bits_are_never_clipped(step):
    picture = noise(3, 24, 20, dtype=np.uint16)
    with pytest.raises(ValueError, match=r"uint16 cannot hold.*ToDtype"):
        Augment(step)(picture, rng())
    floats = Augment(v2.Compose([step, v2.ToDtype(torch.float32, scale=True)]))(picture, rng())
    assert floats.dtype == np.float32 and not 0 <= floats.min() <= floats.max() <= 1


KEPT = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomRotation(30)])


class Holder:
    def __init__(self):
        self.steps = {"train": [v2.RandomVerticalFlip()]}

    def __call__(self, picture):
        return self.steps["train"][0](picture)


@pytest.mark.parametrize(
    "function",
    [
        lambda picture: KEPT(picture),
        lambda picture: KEPT({"pictures": [picture]})["pictures"][0],
        lambda picture: v2.RandomHorizontalFlip()(picture),
        functools.partial(lambda pipeline, picture: pipeline(picture), KEPT),
        Holder(),
        KEPT.forward,
    ],
)
def test_a_pipeline_inside_other_code_does_its_work_or_is_refused(function):
    picture = noise(3, 24, 20)
    with pytest.raises(TypeError, match="does nothing to a NumPy array"):
        Augment(function)(picture, rng())
    with pytest.raises(TypeError, match="does nothing to a NumPy array"):
        Augment(v2.Lambda(lambda image: function(image.numpy())))(picture, rng())
    check_seeding(Augment(lambda data: function(torch.tensor(data))), picture)
    assert same(function(picture), picture), "outside Augment, torchvision is as it was"


@pytest.mark.parametrize("convert", [v1.ToTensor(), v2.ToTensor(), v2.ToImage()])
def test_a_function_may_let_torchvision_convert_an_array_whose_channels_come_last(convert):
    augment = Augment(lambda picture: v2.Compose([convert, v2.RandomHorizontalFlip()])(picture))
    check_seeding(augment, noise(24, 20, 3))
    with pytest.raises(ValueError, match=r"takes an array for \(H, W, C\)"):
        augment(noise(3, 24, 20), rng())


def test_several_crops_come_as_a_tuple_of_arrays():
    clip = noise(2, 8, 6, 3)
    crops = Augment(v2.FiveCrop(4))(clip, rng())
    assert len(crops) == 5 and same(crops[0], clip[:, :4, :4])


def test_bad_input_is_refused():
    with pytest.raises(TypeError, match="torchvision takes one picture, but the record is a tuple"):
        Augment(usual(v2))((noise(8, 6), noise(8, 6)), rng())
    with pytest.raises(TypeError, match="returned None"):
        Augment(v1.Lambda(lambda image: None))(noise(8, 6), rng())


@pytest.mark.parametrize(("outer", "layout"), [((), "CHW"), ((), "HWC"), ((3,), "CHW"), ((2, 2), "HWC")])
def test_pictures_and_masks_get_one_geometry(outer, layout):
    geometry = v2.Compose([v2.RandomResizedCrop((48, 56)), v2.RandomHorizontalFlip(), v2.RandomRotation(20)])
    check_together(geometry, v2.Compose([geometry, v2.RandomInvert(1), v2.ToPureTensor()]), outer, layout)


def test_images_may_differ_in_type_and_masks_keep_theirs():
    record, flip = capture(), v2.RandomHorizontalFlip(1)
    assert same(Augment(flip, images=["color", "depth"])(record, rng())["depth"], record["depth"][:, ::-1])
    pipeline = v2.Compose([v2.ToImage(), flip, v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.5])])
    result = Augment(pipeline, images=["color"], masks=["depth"])(record, rng())
    assert result["color"].dtype == np.float32 and same(result["depth"], record["depth"][:, ::-1])


@pytest.mark.parametrize(
    "step",
    [v1.RandomCrop(8), v2.Lambda(v1.RandomCrop(8)), v2.functional.hflip, v2.PILToTensor(), v2.ToPureTensor(), Holder()],
)
def test_steps_that_would_part_the_pictures_are_refused(step):
    with pytest.raises(TypeError, match="cannot give several pictures one geometry"):
        Augment(v2.Compose([step, v2.RandomVerticalFlip()]), images=["color", "infrared"])(capture(), rng())


def test_v1_takes_the_one_picture_of_a_dict():
    picture = noise(3, 24, 20)
    assert same(Augment(usual(v1))({"face": picture, "age": 30}, rng())["face"], Augment(usual(v1))(picture, rng()))
