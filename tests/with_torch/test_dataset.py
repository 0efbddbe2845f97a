import collections
import copy
import itertools
import os
import pickle
import random
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
import torch
from media import LENGTHS, cut_off, everything, make_images, make_videos
from streams import check_resumes, counting, exact, frames_of, python_command, resources, run, seen, unbatched
from torch.utils.data import DataLoader

from bob.bio.generator import Balanced, LoadError, LoadImage, LoadVideo, Shard
from bob.bio.generator.torch import BioIterableDataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def dataset(database, **options):
    return frames_of(database, BioIterableDataset, **options)


def through(loader):
    return exact(unbatched(loader))


both_loaders = pytest.mark.parametrize("make", [DataLoader, BioIterableDataset.loader])


@pytest.mark.parametrize("method", ["forkserver", "spawn"])
def test_workers_that_are_no_forks_give_the_same_epochs(videos, method):
    options = {"shuffle": True, "transform": lambda data, rng: data[:, :, ::-1], "biofile_to_label": lambda file: 3}
    ds, model = dataset(videos, **options), dataset(videos, **options)
    next(iter(ds))  # a decoder and threads in the parent change nothing
    # A new interpreter needs seconds to import torch. Under loader(), both methods start the same.
    make, workers = (DataLoader, 2) if method == "forkserver" else (BioIterableDataset.loader, 1)
    loader = make(ds, 8, num_workers=workers, multiprocessing_context=method, persistent_workers=True)
    for epoch in (None, 7, None):
        if epoch is not None:
            ds.set_epoch(epoch)
        model.epoch = ds.epoch
        assert through(loader) == through(model.loader(8))
        assert ds.epoch == model.epoch


@both_loaders
@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}], ids=str)
def test_a_pass_uses_up_its_epoch_by_going_beyond_its_first_batch(make, options):
    ds, model = (counting([40, 30], cls=BioIterableDataset, shuffle=True) for _ in range(2))
    loader, epoch = make(ds, 8, **options), 0
    for taken in (1, 2, None, 1, 8, 3):
        torch.manual_seed(0)  # gives every pass the same base seed
        model.set_epoch(epoch)
        assert through(itertools.islice(loader, taken)) == through(model.loader(8))[: taken and taken * 8]
        is_prefetched = make is DataLoader and bool(options)
        epoch += taken != 1 or is_prefetched
        if taken == 8:
            loader = make(ds, 8, **options)
    ds.set_epoch(2)
    model.set_epoch(2)
    assert (through(loader), ds.epoch) == (through(model.loader(8)), 3)


@both_loaders
def test_a_users_code_runs_in_as_many_workers_as_under_torch(make):
    """Each has its `worker_init_fn`, its `get_worker_info`, and generators that a seed repeats and an epoch renews."""
    initialized = []

    def load(database, name):
        if (info := torch.utils.data.get_worker_info()) is None:
            return np.zeros(6)
        assert (initialized[-1], info.num_workers, info.dataset) == (info.id, 3, ds)
        return np.array([os.getpid(), info.id, info.seed % 2**32, random.random(), np.random.rand(), torch.rand(())])

    def run():
        torch.manual_seed(5)
        loader = make(ds, 4, num_workers=3, worker_init_fn=initialized.append, persistent_workers=True)
        return [torch.cat([data for data, _, _ in loader]) for _ in range(2)]

    ds = BioIterableDataset(None, list(map(str, range(300))), load, processes=0)
    first, second = run()
    assert len(first[:, 0].unique()) == 3 and first[:, 1].unique().tolist() == [0, 1, 2]
    assert len(torch.cat([first, second])[:, 3:5].unique()) == 1200
    assert len(torch.cat([first, second])[:, 5].unique()) > 590
    assert torch.equal(run()[0][0, 1:], first[0, 1:])


def test_a_loader_has_a_data_loaders_attributes_and_a_copy_gives_its_batches(videos):
    ds = dataset(videos, load_data=LoadVideo(8), multiple_samples=False)
    loader = ds.loader(4, True, pad=0, num_workers=2, pin_memory=True)
    assert (loader.dataset, loader.batch_size, loader.drop_last, loader.num_workers) == (ds, 4, True, 2)
    rebuilt = DataLoader(loader.dataset, loader.batch_size, drop_last=True, collate_fn=loader.collate_fn)
    ((data, labels, keys),), (expected,) = rebuilt, loader
    torch.testing.assert_close((data, labels), expected[:2])
    assert keys == expected[2]
    for name in ("transform", "biofiles"):
        with pytest.raises(AttributeError, match=f"{name} is fixed"):
            setattr(ds, name, None)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("batch_size", [1, 4])
@both_loaders
def test_len_is_true_on_each_rank_of_an_unshuffled_set(make, batch_size, drop_last):
    for count, rank in itertools.product((15, 17), range(2)):
        ds = BioIterableDataset(None, list(map(str, range(count))), lambda *_: 0, shard=Shard(rank, 2))
        loader = make(ds, batch_size, drop_last=drop_last)
        assert len(loader) == sum(1 for _ in loader)
        assert not drop_last or len(loader) == count // 2 // batch_size


def test_a_look_through_another_loader_leaves_the_state_of_a_running_pass(videos):
    ds = dataset(videos, shuffle=True)
    loader = ds.loader(8)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    next(iter(ds.loader(4)))
    assert loader.state_dict() == state
    assert through(batches) == through(dataset(videos, shuffle=True).loader(8))[8:]


@pytest.mark.parametrize("shuffle", [False, True])
def test_loader_resumes_at_every_batch(videos, shuffle):
    def make():
        return dataset(videos, shuffle=shuffle, shard=Shard(1, 2), memory=5_000_000).loader(7)

    check_resumes(make, iter, through)


def test_a_state_survives_a_break_and_set_epoch_and_other_workers(videos):
    ds = dataset(videos, shuffle=True)
    loader = ds.loader(8, num_workers=2, persistent_workers=True)
    whole = through(loader)
    ds.set_epoch(0)
    list(itertools.islice(loader, 3))
    loader.load_state_dict(state := loader.state_dict())
    ds.set_epoch(0)
    assert through(loader) == whole[24:]
    (other := ds.loader(5)).load_state_dict(state)
    assert len(other) == 3 + 15
    assert through(other) == whole[24:]
    assert len(other) == 19


def test_len_stays_a_whole_epoch_after_a_resume(videos):
    loader, resumed = (dataset(videos, shuffle=True).loader(8) for _ in range(2))
    list(itertools.islice(loader, 3))
    resumed.load_state_dict(loader.state_dict())
    assert len(resumed) == len(loader) == 3 + sum(1 for _ in resumed)


def test_loader_leaves_torchs_generator_alone(videos):
    before = torch.get_rng_state()
    list(dataset(videos).loader(8))
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("workers", [0, 2])
def test_errors_and_skips_reach_the_parent(tmp_path, workers):
    database = make_videos(tmp_path)
    cut_off(tmp_path / "id2/v005.mp4")
    for make in (DataLoader, BioIterableDataset.loader):
        with pytest.raises(LoadError, match=r"v005.mp4"):
            for _ in make(dataset(database), 8, num_workers=workers):
                pass
        ds = dataset(database, on_error="skip")
        assert sorted(seen(unbatched(make(ds, 8, num_workers=workers)))) == everything(LENGTHS[:5])
        assert (ds.skipped, ds.epoch) == ([b"id2/v005"], 1)
        with pytest.raises(TypeError, match="skip"):
            len(make(ds, 8))


def test_len_never_loads(videos):
    ds = dataset(videos, load_data=lambda database, file: [1, 2])
    with pytest.raises(TypeError, match="your own load_data"):
        len(ds)
    assert ds and len(list(ds)) == 12
    assert len(ds.loader(5)) == 3
    assert len(dataset(videos, load_data=lambda database, file: 1, multiple_samples=False)) == 6


def test_nested_and_padded_batches(videos):
    ds = dataset(
        videos, load_data=LoadVideo(), multiple_samples=False, transform=lambda data, rng: {"a": data, "b": "x"}
    )
    data, labels, keys = next(iter(ds.loader(3, pad=0)))
    assert (data["data"]["a"].shape, data["length"]["a"].tolist()) == ((3, 40, 3, 48, 96), [23, 5, 40])
    assert (data["data"]["b"], labels.dtype, ds.lookup(keys[2])[0].path) == ([b"x"] * 3, torch.int64, "id1/v002")
    assert collections.Counter(type(data["a"]) for data, _, _ in DataLoader(ds, 1)) == {torch.Tensor: 6}
    with pytest.raises(TypeError, match="takes no shuffle"):
        ds.loader(3, shuffle=True)


def test_a_copy_counts_its_own_epochs(videos):
    ds = dataset(videos, shuffle=True)
    ds.set_epoch(2)
    for twin in (pickle.loads(pickle.dumps(ds)), copy.deepcopy(ds)):
        list(DataLoader(twin, 50, num_workers=2))
        assert (twin.epoch, ds.epoch) == (3, 2)
    if not (child := os.fork()):  # as a rank is started
        os._exit(len(list(DataLoader(ds, None, num_workers=1))) + ds.epoch)
    assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), ds.epoch) == (sum(LENGTHS) + 3, 2)


def test_stopping_early_leaves_nothing_open(videos):
    ds = dataset(videos, shuffle=True, threads=3)
    loaders, before = (ds.loader(4), DataLoader(ds, 4)), resources()
    for loader in loaders:
        for _ in loader:
            break
        assert resources() == before


def test_workers_fill_one_cache(videos, tmp_path):
    expected = through(dataset(videos, shuffle=True).loader(8))
    for _ in range(2):
        assert through(dataset(videos, shuffle=True, cache=tmp_path).loader(8, num_workers=3)) == expected


def test_the_adapter_imports_only_torch():
    code = "import bob.bio.generator.torch; print({'tensorflow', 'bob.bio.base'} & set(sys.modules))"
    assert run(python_command(code)) == "set()\n"


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_forked_workers_do_not_share_the_position_in_an_open_archive(tmp_path, kind):
    names = [file.make_path() for file in make_images(tmp_path / "images", 300, extension="bmp").objects()]
    path = shutil.make_archive(tmp_path / "images", kind, tmp_path / "images")
    with zipfile.ZipFile(path) if kind == "zip" else tarfile.open(path) as archive:
        read = archive.read if kind == "zip" else lambda name: archive.extractfile(f"./{name}")
        ds = BioIterableDataset(None, names, LoadImage(source=read), shuffle=True)
        for _ in range(2):
            records = unbatched(ds.loader(4, num_workers=3, multiprocessing_context="fork"))
            assert seen(records) == [(names.index(key.decode()), 0) for *_, key in records]
            assert len(records) == 300


def test_a_tensor_that_is_drawn_again_is_a_copy():
    options = {"shuffle": Balanced(records=4), "transform": lambda data, rng: data.add_(1)}
    ds = BioIterableDataset(None, ["a"], lambda *_: [torch.zeros(1)], lambda _: 0, True, **options)
    assert [(data.tolist(), labels.tolist()) for data, labels in ds.loader(4, keys=False)] == [([[1]] * 4, [0] * 4)]
