import functools
import random

import albumentations as A
import cloudpickle
import numpy as np
import pytest
import torch
from albumentations.pytorch import ToTensorV2
from augmenting import RECORDS, check_seeding, memory_layouts, noise, rng, same
from streams import python_command, run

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
@pytest.mark.parametrize(("shape", "axes"), RECORDS)
def test_the_result_has_the_records_layout_and_type(shape, axes, dtype):
    data = noise(*shape, dtype=dtype)
    assert same(Augment(A.Compose([A.HorizontalFlip(p=1)]), axes=axes)(data, rng()), np.flip(data, axes.index("W")))


def test_to_tensor_chooses_the_layout():
    augment, picture = Augment(A.Compose([ToTensorV2()])), noise(3, 8, 6)
    assert same(augment(picture, rng()), picture)
    assert same(augment(picture.transpose(1, 2, 0), rng()), picture)
    assert same(augment(picture[0], rng()), picture[:1])


def test_what_is_no_picture_is_refused():
    with pytest.raises(TypeError, match="Albumentations takes one picture, but the record is a tuple"):
        Augment(usual())((noise(3, 8, 6), noise(3, 8, 6)), rng())
    with pytest.raises(ValueError, match=r"shape \(5,\)"):
        Augment(usual())(noise(5), rng())


def test_a_function_may_draw_from_torch_and_return_a_tensor():
    check_seeding(Augment(lambda picture: torch.from_numpy(picture) + torch.rand(1)), noise(3, 8, 6))


KEPT = usual()


def through(pipeline, picture):
    return pipeline(image=picture)["image"]


class Holder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pipelines = {"train": [usual()]}

    def forward(self, picture):
        return through(self.pipelines["train"][0], picture)


@pytest.mark.parametrize(
    "transform",
    [
        lambda picture: through(KEPT, picture),
        lambda picture: through(A.Compose([A.RandomCrop(8, 8)]), picture),
        functools.partial(through, A.RandomCrop(8, 8)),
        Holder(),
        Holder().forward,
        A.Compose([A.Lambda(image=lambda image, **_: through(KEPT, image))]),
    ],
)
def test_a_pipeline_inside_other_code_is_seeded(transform):
    check_seeding(Augment(transform), noise(24, 20, 3))


def test_a_pipeline_keeps_its_own_numbers_outside_augment():
    pipeline, picture = usual(), noise(24, 20, 3)
    Augment(functools.partial(through, pipeline))(picture, rng())
    assert same(through(pipeline, picture), through(usual(), picture))


def test_a_function_may_seed_its_pipeline_itself():
    def alike(picture):
        seed = random.randrange(1 << 30)
        return np.stack([KEPT.set_random_seed(seed) or through(KEPT, picture) for _ in range(2)])

    check_seeding(Augment(alike), noise(24, 20, 3))
    assert same(*Augment(alike)(noise(24, 20, 3), rng()))


def test_a_function_that_passes_planes_on_is_refused():
    with pytest.raises(ValueError, match=r"takes \(H, W, C\).*HorizontalFlip.*layout='HWC'"):
        Augment(functools.partial(through, A.Compose([A.HorizontalFlip(p=1)])))(noise(3, 24, 20), rng())


@pytest.mark.parametrize(
    ("library", "use", "is_refused"),
    [("torch", "rand(1)", True), ("torch", "ones(1)", False), ("albumentations", "NoOp()(image=picture)", True)],
)
def test_a_library_that_is_imported_too_late_to_be_seeded_is_refused(library, use, is_refused):
    code = f"""
        import numpy as np
        from bob.bio.generator import Augment
        try:
            Augment(lambda picture: __import__("{library}").{use})(np.zeros((8, 6), np.uint8), np.random.default_rng())
        except TypeError as error:
            print(error)
    """
    assert (f"imported {library} while it ran" in run(python_command(code))) == is_refused
