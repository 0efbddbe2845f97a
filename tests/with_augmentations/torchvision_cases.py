"""The tests that need torchvision. test_torchvision.py runs them."""

import random

import cloudpickle
import numpy as np
import pytest
import torch
from augmenting import check_seeding, memory_layouts, noise, rng, same
from PIL import Image
from torchvision import transforms as v1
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
@pytest.mark.parametrize(
    ("shape", "width_axis"), [((8, 6), 1), ((3, 8, 6), 2), ((8, 6, 3), 1), ((2, 8, 6), 2), ((2, 3, 8, 6), 3)]
)
def test_the_result_has_the_records_layout_and_type(flip, shape, width_axis, dtype):
    data = noise(*shape, dtype=dtype)
    assert same(Augment(flip)(data, rng()), np.flip(data, width_axis))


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


def test_several_crops_come_as_a_tuple_of_arrays():
    clip = noise(2, 8, 6, 3)
    crops = Augment(v2.FiveCrop(4))(clip, rng())
    assert len(crops) == 5 and same(crops[0], clip[:, :4, :4])


def test_bad_input_is_refused():
    with pytest.raises(TypeError, match="torchvision takes one picture, but the record is a tuple"):
        Augment(usual(v2))((noise(8, 6), noise(8, 6)), rng())
    with pytest.raises(TypeError, match="returned None"):
        Augment(v1.Lambda(lambda image: None))(noise(8, 6), rng())
