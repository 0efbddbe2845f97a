"""`collect` with torch, Keras and JAX, and on several ranks."""

import collections
import copy
import functools
import json
import types
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as distributed
from torch import nn
from trainers import run_ranks

from bob.bio.generator import BioGenerator, BioGeneratorError, ManifestDatabase, Shard
from bob.bio.generator.evaluation import Trials, collect
from bob.bio.generator.torch import BioDataset, BioIterableDataset

LENGTHS = 9, 1, 30, 2, 6, 7, 3
FILES = ManifestDatabase.from_rows([{"path": str(n), "subject_id": n // 3} for n in range(len(LENGTHS))]).objects()


def load(_, file):
    return np.random.default_rng(int(file.path)).normal(size=(LENGTHS[int(file.path)], 4)).astype(np.float32)


def source(cls=BioIterableDataset, files=FILES, **options):
    return cls(None, files, load, None, True, **options)


class Network(nn.Sequential):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout(), nn.BatchNorm1d(5).eval())

    def embed(self, data):
        return nn.functional.dropout(self.forward(data), training=self.training)


def means(function):
    return np.array([np.asarray(function(load(None, file))).mean(axis=0) for file in FILES])


@pytest.mark.parametrize("cls", [BioIterableDataset, BioDataset, BioGenerator])
@pytest.mark.parametrize("way", ["module", "method", "closure", "attribute", "partial", "hidden"])
def test_a_module_runs_in_eval_mode_and_is_left_as_it_was(cls, way):
    model = Network()
    frozen = copy.deepcopy(model).eval().requires_grad_(False)
    holder, experiment = collections.deque([model]), types.SimpleNamespace(models={"best": model})
    function = {
        "module": model,
        "method": model.embed,
        "closure": lambda data: model.embed(torch.as_tensor(data)),
        "attribute": lambda data: experiment.models["best"].embed(torch.as_tensor(data)),
        "partial": functools.partial(lambda embed, data: embed(torch.as_tensor(data)), model.embed),
        "hidden": lambda data: holder[0](torch.as_tensor(data)),
    }[way]
    outputs = collect(function, source(cls), batch_size=5)
    assert outputs.values == pytest.approx(means(lambda data: frozen(torch.from_numpy(data))), abs=1e-6)
    assert [module.training for module in model.modules()] == [True, True, True, True, False]
    assert model[1].num_batches_tracked == 0


def test_the_mode_is_restored_after_an_error_and_a_pass_goes_on():
    model, dataset = Network(), source(shuffle=True, frame_keys=True)
    expected = [key for _, _, keys in source(shuffle=True, frame_keys=True).loader(8) for key in keys]
    keys = []
    for _, _, some in dataset.loader(8):
        keys += some
        with pytest.raises(ZeroDivisionError):
            collect(lambda data: (model(data), 1 / 0), dataset)
    assert (model.training, keys) == (True, expected)
    assert collect(lambda data: data.bfloat16(), dataset).values == pytest.approx(means(np.copy), abs=0.02)


def test_a_module_gets_the_batch_on_its_device():
    class OnAnotherDevice(nn.Linear):
        def forward(self, data):
            return torch.full((len(data),), data.is_meta and not torch.is_grad_enabled())

    assert collect(OnAnotherDevice(1, 1, device="meta"), source()).values.all()


def test_keras_and_jax():
    import jax
    import keras

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3), keras.layers.Dropout(0.5)])
    for function in (model, jax.jit(jax.numpy.tanh)):
        assert collect(function, source(BioGenerator)).values == pytest.approx(means(function), abs=1e-6)


def results():
    """What must not depend on the number of ranks."""
    dataset = source(shuffle=True)
    found = [collect(torch.sin, dataset, batch_size=4, pool=pool) for pool in ("mean", "max", "median")]
    found.append(collect(torch.sin, source(files=FILES[:2])))
    return [Trials(None, FILES).score(found[0]).report(), *([one.keys, one.values.tolist()] for one in found)]


def on_each_rank(folder):
    """One launch serves three ranks, and then two."""
    distributed.init_process_group("gloo")
    rank, seen = distributed.get_rank(), []
    found = {"three": results()}
    collect(lambda data: seen.append(len(data)) or data, source())
    model = nn.parallel.DistributedDataParallel(Network())
    model.module[1].running_mean += rank  # As after a step of training. The first call takes rank 0's.
    found |= {"records": sum(seen), "parallel": collect(model, source(), batch_size=4).values.tolist()}
    with pytest.raises(ZeroDivisionError if rank == 1 else BioGeneratorError, match="division"):
        collect(lambda data: data * (1 / (rank - 1)), source())
    with pytest.raises(ValueError, match="different files"):
        collect(torch.sin, source(files=FILES[::-1] if rank else FILES))
    if rank == 0:
        assert len(collect(torch.sin, source(shard=Shard(0, 1)))) == len(FILES)
    distributed.barrier()
    distributed.destroy_process_group()
    if rank < 2:
        distributed.init_process_group("gloo", Path(folder, "store").as_uri(), rank=rank, world_size=2)
        found["two"] = results()
        distributed.destroy_process_group()
    Path(folder, f"{rank}.json").write_text(json.dumps(found))


def test_one_two_and_three_ranks_give_the_same_report(tmp_path):
    run_ranks(3, "test_collect_models", "on_each_rank", tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(3)]
    assert [one["three"] for one in ranks] + [one["two"] for one in ranks[:2]] == [results()] * 5
    assert [one["records"] for one in ranks] == [sum(LENGTHS[rank::3]) for rank in range(3)]
    assert np.array(ranks[2]["parallel"]) == pytest.approx(collect(Network(), source()).values, abs=1e-6)
