"""Our contenders, with every option that is not named at its default."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from feeding import cores
from material import CROP, EYES, SIZE

from bob.bio.generator import AnnotationCrop, BioGenerator, FolderDatabase, LoadImage, LoadVideo

LOADERS = {"all": LoadVideo(), "crop": LoadVideo(SIZE, crop=CROP), "spread": LoadVideo(selection_style="spread")}


def to_torch(
    files: list, load_data: Callable, batch_size: int, multiple: bool = True, database: Any = None, **options
) -> Callable:
    from bob.bio.generator.torch import BioIterableDataset

    loader = BioIterableDataset(database, files, load_data, None, multiple, **options).loader(batch_size)
    return lambda: (keys for _, _, keys in loader)


def jpegs(paths: list[str], layout: str = "CHW", **options) -> Callable:
    return to_torch(paths, LoadImage(layout=layout), 64, multiple=False, shuffle=True, **options)


def under_plain_loader(paths: list[str]) -> Callable:
    from bob.bio.generator.torch import BioIterableDataset

    return _in_workers(BioIterableDataset(None, paths, LoadImage(), shuffle=True))


def by_index(paths: list[str]) -> Callable:
    from bob.bio.generator.torch import BioDataset

    return _in_workers(BioDataset(None, paths, LoadImage()), shuffle=True)


def _in_workers(dataset: Any, **options) -> Callable:
    from torch.utils.data import DataLoader

    loader = DataLoader(dataset, 64, num_workers=cores(), persistent_workers=True, **options)
    return lambda: (keys for _, _, keys in loader)


def augmented(paths: list[str]) -> Callable:
    from augmentation import augment

    from bob.bio.generator import Augment

    return jpegs(paths, "HWC", transform=Augment(augment))


def transformed(paths: list[str]) -> Callable:
    from augmentation import augment_with

    return jpegs(paths, "HWC", transform=augment_with, processes="auto")


def aligned(paths: list[str], batch_size: int) -> Callable:
    root = Path(paths[0]).parents[1]
    database = FolderDatabase(root, annotations=root, extensions="mp4")
    load_data = LoadVideo(SIZE, crop=AnnotationCrop(eyes=EYES))
    return to_torch(database.objects(), load_data, batch_size, database=database)


def to_tensorflow(paths: list[str], load_data: Callable, batch_size: int, **options) -> Callable:
    from bob.bio.generator.tensorflow import as_dataset

    dataset = as_dataset(BioGenerator(None, paths, load_data, None, True, **options), batch_size).prefetch(2)
    return lambda: (keys for _, _, keys in dataset)
