import random

import albumentations as A
import cloudpickle
import numpy as np
import pytest
import torch
from albumentations.pytorch import ToTensorV2
from augmenting import check_seeding, memory_layouts, noise, rng, same

from bob.bio.generator import Augment


def usual():
    blur_or_noise = A.OneOf([A.GaussianBlur(), A.GaussNoise()], p=1)
    return A.Compose([A.RandomResizedCrop((16, 12)), A.HorizontalFlip(), A.ColorJitter(), blur_or_noise], seed=7)


def with_own_code():
    return A.Compose([A.Lambda(image=lambda image, **_: image + random.random() + np.random.rand())])


@pytest.mark.parametrize("make", [usual, with_own_code, lambda: A.Rotate(p=1)])
def test_it_is_seeded_for_each_record(make):
    check_seeding(Augment(make()), noise(3, 24, 20))


def test_a_pickled_copy_and_every_memory_layout_give_the_same_pixels():
    augment, picture = Augment(usual()), noise(3, 24, 20)
    expected = augment(picture, rng())
    duplicate = cloudpickle.loads(cloudpickle.dumps(augment))
    assert all(same(duplicate(stored, rng()), expected) for stored in memory_layouts(picture))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("shape", "width_axis"), [((8, 6), 1), ((3, 8, 6), 2), ((8, 6, 3), 1), ((2, 8, 6), 2), ((2, 3, 8, 6), 3)]
)
def test_the_result_has_the_records_layout_and_type(shape, width_axis, dtype):
    data = noise(*shape, dtype=dtype)
    assert same(Augment(A.Compose([A.HorizontalFlip(p=1)]))(data, rng()), np.flip(data, width_axis))


def test_to_tensor_chooses_the_layout():
    augment, picture = Augment(A.Compose([ToTensorV2()])), noise(3, 8, 6)
    assert same(augment(picture, rng()), picture)
    assert same(augment(picture.transpose(1, 2, 0), rng()), picture)
    assert same(augment(picture[0], rng()), picture[:1])


def test_what_is_no_picture_is_refused():
    with pytest.raises(TypeError, match="Albumentations takes one picture, but the record is a dict"):
        Augment(usual())({"image": noise(3, 8, 6)}, rng())
    with pytest.raises(ValueError, match=r"shape \(5,\)"):
        Augment(usual())(noise(5), rng())


def test_a_function_may_draw_from_torch_and_return_a_tensor():
    check_seeding(Augment(lambda picture: torch.from_numpy(picture) + torch.rand(1)), noise(3, 8, 6))
