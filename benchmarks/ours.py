"""Our contenders, with every option that is not named at its default."""

from collections.abc import Callable

from material import CROP, SIZE

from bob.bio.generator import BioGenerator, LoadVideo

LOADERS = {"all": LoadVideo(), "crop": LoadVideo(SIZE, crop=CROP), "spread": LoadVideo(selection_style="spread")}


def to_torch(paths: list[str], load_data: Callable, batch_size: int, multiple: bool = True, **options) -> Callable:
    from bob.bio.generator.torch import BioIterableDataset

    loader = BioIterableDataset(None, paths, load_data, None, multiple, **options).loader(batch_size)
    return lambda: (keys for _, _, keys in loader)


def to_tensorflow(paths: list[str], load_data: Callable, batch_size: int, **options) -> Callable:
    from bob.bio.generator.tensorflow import as_dataset

    dataset = as_dataset(BioGenerator(None, paths, load_data, None, True, **options), batch_size).prefetch(2)
    return lambda: (keys for _, _, keys in dataset)
