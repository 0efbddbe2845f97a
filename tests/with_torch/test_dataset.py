import collections
import copy
import itertools
import os
import pickle
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
import torch
from media import LENGTHS, cut_off, damage_frame, everything, make_images, make_videos
from streams import MODES, check_resumes, exact, frames_of, python_command, resources, run, seen, unbatched
from torch.utils.data import DataLoader

from bob.bio.generator import Balanced, LoadError, LoadImage, LoadVideo, Shard
from bob.bio.generator.torch import BioIterableDataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def dataset(database, **options):
    return frames_of(database, BioIterableDataset, **options)


def through(loader):
    return exact(unbatched(loader))


@pytest.mark.parametrize("workers", [0, 1, 3, 8])
@pytest.mark.parametrize("shuffle", MODES)
def test_workers_change_the_order_but_never_the_records(videos, workers, shuffle):
    options = {"shuffle": shuffle, "transform": lambda data, rng: data ^ np.uint8(rng.integers(9))}
    gen, ds = frames_of(videos, **options), dataset(videos, **options)
    assert sorted(through(DataLoader(ds, 8, num_workers=workers))) == sorted(exact(gen()))
    loader = ds.loader(8, num_workers=workers)
    batches = list(loader)
    assert sorted(through(batches)) == sorted(exact(gen()))
    assert [len(keys) for *_, keys in batches[:-1]] == [8] * (len(loader) - 1)
    assert (ds.epoch, len(ds)) == (2, gen.num_records())
    assert len(list(ds.loader(8, drop_last=True, num_workers=workers))) == len(ds) // 8


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_start_methods_give_the_same_epochs(videos, method, persistent):
    options = {"shuffle": True, "transform": lambda data, rng: data[:, :, ::-1], "biofile_to_label": lambda file: 3}
    ds, model = dataset(videos, **options), dataset(videos, **options)
    next(iter(ds))  # a decoder and threads in the parent change nothing
    workers = {"num_workers": 2, "multiprocessing_context": method, "persistent_workers": persistent}
    for make in (DataLoader, BioIterableDataset.loader):
        loader = make(ds, 8, **workers)
        for epoch in (None, 7, None)[: 3 if persistent or method == "fork" else 1]:
            if epoch is not None:
                ds.set_epoch(epoch)
            model.epoch = ds.epoch
            assert through(loader) == through(make(model, 8, num_workers=2))
            assert ds.epoch == model.epoch


@pytest.mark.parametrize("persistent", [False, True])
def test_epochs_under_a_plain_loader(tmp_path, persistent):
    ds = dataset(make_images(tmp_path, 60), multiple_samples=False, shuffle=True)
    loader = DataLoader(ds, 2, num_workers=3, persistent_workers=persistent)
    orders = []
    for epoch in range(20):
        torch.manual_seed(0)  # gives every pass the same base seed
        assert ds.epoch == epoch
        if epoch % 5 == 0:
            next(iter(loader))
        orders.append(tuple(seen(unbatched(loader))))
    assert len(set(orders)) == 20
    assert {tuple(sorted(order)) for order in orders} == {tuple(everything([1] * 60))}


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_each_pass_of_loader_is_a_new_epoch_also_after_an_early_stop(videos, options):
    ds, model = dataset(videos, shuffle=True), dataset(videos, shuffle=True)
    loader = ds.loader(8, **options)
    for epoch, taken in enumerate([1, 12, None, 3, 2]):
        model.set_epoch(epoch)
        assert through(itertools.islice(loader, taken)) == through(model.loader(8, **options))[: taken and taken * 8]
    ds.set_epoch(4)
    model.set_epoch(4)
    assert through(loader) == through(model.loader(8, **options))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_new_loader_for_each_epoch_goes_on_after_an_early_stop(videos, workers):
    ds, model = dataset(videos, shuffle=True), dataset(videos, shuffle=True)
    for epoch, taken in enumerate([1, 2, None, 3, 2]):
        loader = ds.loader(8, num_workers=workers)
        assert loader.state_dict()["epoch"] == epoch
        model.set_epoch(epoch)
        expected = through(model.loader(8, num_workers=workers))
        assert through(itertools.islice(loader, taken)) == expected[: taken and taken * 8]


def test_a_look_through_another_loader_leaves_the_state_of_a_running_pass(videos):
    ds = dataset(videos, shuffle=True)
    loader = ds.loader(8)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    next(iter(ds.loader(4)))
    assert loader.state_dict() == state
    assert through(batches) == through(dataset(videos, shuffle=True).loader(8))[8:]


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("shuffle", MODES)
def test_loader_resumes_at_every_batch(videos, shuffle, workers):
    def make():
        return dataset(videos, shuffle=shuffle, shard=Shard(1, 2), memory=5_000_000).loader(7, num_workers=workers)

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
    assert sorted(through(other)) == sorted(whole[24:])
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


@pytest.mark.parametrize("make", [DataLoader, BioIterableDataset.loader])
def test_ranks_have_equal_steps_with_workers_and_skips(tmp_path, make):
    database = make_videos(tmp_path)
    cut_off(tmp_path / "id0/v001.mp4")
    ranks = [dataset(database, shuffle=True, shard=Shard(rank, 4), on_error="skip") for rank in range(4)]
    assert len({tuple(len(keys) for *_, keys in make(ds, 5, num_workers=3)) for ds in ranks}) == 1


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
    expected = through(dataset(videos, shuffle=True).loader(8, num_workers=3))
    for _ in range(2):
        assert through(dataset(videos, shuffle=True, cache=tmp_path).loader(8, num_workers=3)) == expected


def test_the_adapter_imports_only_torch():
    code = "import bob.bio.generator.torch; print({'tensorflow', 'bob.bio.base'} & set(sys.modules))"
    assert run(python_command(code)) == "set()\n"


@pytest.mark.parametrize("shuffle", MODES)
@pytest.mark.parametrize("multiple", [False, True])
def test_the_same_records_stand_in_under_any_workers(tmp_path, shuffle, multiple):
    database = make_videos(tmp_path) if multiple else make_images(tmp_path, 40)
    for name in ("id0/v000.mp4", "id1/v002.mp4") if multiple else ("id0/i001.png", "id1/i018.png", "id2/i030.png"):
        damage_frame(tmp_path / name, 9) if multiple else cut_off(tmp_path / name)
    options = {"shuffle": shuffle, "multiple_samples": multiple, "on_error": "skip", "memory": 5_000_000}
    options["transform"] = lambda data, rng: data ^ np.uint8(rng.integers(99))
    for rank in range(2):
        loaders = [dataset(database, shard=Shard(rank, 2), **options).loader(4, num_workers=n) for n in (0, 2)]
        assert sorted(through(loaders[0])) == sorted(through(loaders[1]))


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


@pytest.mark.parametrize("shuffle", [False, True, "uniform"])
def test_an_epoch_moves_between_real_workers_and_ranks(videos, shuffle):
    state, found = None, []
    for ranks, workers, batch_size, steps in ((1, 0, 5, 3), (2, 2, 4, 3), (2, 3, 3, 2), (1, 2, 7, None)):
        states = []
        for rank in range(ranks):
            ds = dataset(videos, shuffle=shuffle, shard=Shard(rank, ranks))
            loader = ds.loader(batch_size, num_workers=workers, persistent_workers=bool(workers))
            if state:
                loader.load_state_dict(state)
            found += seen(unbatched(itertools.islice(loader, steps)))
            states.append(loader.state_dict())
        state = states[0]
    assert sorted(found) == everything()
    assert sorted(seen(unbatched(loader))) == everything()
