import json
import logging
import os
import warnings
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning_model import QUIET, Model
from torch.utils.data import DataLoader
from trainers import BATCH_SIZE, EPOCHS, EVERY_RECORD, check_each_epoch, make, numbers_in, of_all_ranks, run_ranks
from with_lightning import Data, make_trainer

from bob.bio.generator import Shard
from bob.bio.generator.torch import BioIterableDataset

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:This DataLoader will create")


class Validating(Model):
    def validation_step(self, batch, _):
        pass


def dataset(**options):
    return make(BioIterableDataset, **options)


def checkpoints_into(folder, **options):
    options = options or {"every_n_train_steps": 1}
    return ModelCheckpoint(folder, "{step}", save_top_k=-1, auto_insert_metric_name=False, **options)


def check_every_resume(folder, fit, **checkpoint_options):
    """`fit(callbacks, checkpoint)` trains a new model. From each checkpoint, it must do the rest of the steps."""
    unbroken = fit([checkpoints_into(folder, **checkpoint_options)], None)
    of_all_ranks(None)  # Rank 0 has written all checkpoints.
    saved = sorted(Path(folder).glob("*.ckpt"), key=lambda path: int(path.stem))
    assert len(saved) >= EPOCHS - 1
    for path in saved:
        resumed = fit([], path)
        assert resumed.trained == unbroken.trained[int(path.stem) :], f"from step {path.stem}"
        assert torch.equal(resumed.linear.weight, unbroken.linear.weight), f"from step {path.stem}"
    return unbroken


def recipe_trainer(callbacks=(), **options):
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # Lightning deletes WORLD_SIZE after a run.
    parallel = {"devices": ranks, "strategy": "ddp" if ranks > 1 else "auto"}
    return make_trainer(callbacks=list(callbacks), enable_checkpointing=bool(callbacks), **parallel, **QUIET, **options)


def recipe_data(batch_size=BATCH_SIZE):
    return Data(dataset(), dataset(shuffle=False, shard=Shard(remainder="keep")), batch_size)


def follow_the_recipe(folder):
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "This epoch has")

    def fit(callbacks, checkpoint):
        recipe_trainer(callbacks, max_epochs=EPOCHS).fit(model := Model(), recipe_data(), ckpt_path=checkpoint)
        return model

    model = check_every_resume(f"{folder}/steps", fit)
    check_every_resume(f"{folder}/epochs", fit, every_n_epochs=1)
    check_each_epoch(of_all_ranks(model.trained))
    recipe_trainer().test(model, recipe_data(), verbose=False)
    predicted = recipe_trainer().predict(model, recipe_data())
    for batches in (model.tested, predicted):
        assert [number for rank in of_all_ranks(batches) for number in numbers_in(rank)] == EVERY_RECORD


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_recipe(tmp_path, ranks):
    run_ranks(ranks, "test_lightning", "follow_the_recipe", tmp_path)


def train_until(folder, checkpoint, steps, batch_size):
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "This epoch has")
    trainer = recipe_trainer([checkpoints_into(folder)], max_steps=int(steps), max_epochs=2)
    trainer.fit(model := Model(), recipe_data(int(batch_size)), ckpt_path=checkpoint or None)
    Path(folder, "trained.json").write_text(json.dumps(of_all_ranks(model.trained)))


def test_the_recipe_resumes_on_other_ranks_and_batch_sizes(tmp_path):
    def trained(ranks, checkpoint, steps, batch_size):
        run_ranks(ranks, "test_lightning", "train_until", tmp_path, checkpoint, steps, batch_size)
        return json.loads((tmp_path / "trained.json").read_text())

    (first,) = trained(1, "", 3, 3)
    second = trained(2, tmp_path / "3.ckpt", 5, 4)
    (third,) = trained(1, tmp_path / "5.ckpt", -1, 5)
    found = numbers_in([*first, *second[0], *second[1], *third])
    assert sorted(found[: len(EVERY_RECORD)]) == sorted(found[len(EVERY_RECORD) :]) == EVERY_RECORD


def test_the_epoch_after_a_short_resumed_one_is_whole(tmp_path):
    train_until(tmp_path, "", 1, 30)
    train_until(tmp_path, tmp_path / "1.ckpt", -1, 5)
    (batches,) = json.loads((tmp_path / "trained.json").read_text())
    assert sorted(numbers_in(batches[2:])) == EVERY_RECORD


def bare_fit(make_loader, make_model=Model, make_validation=lambda: None, **options):
    def fit(callbacks, checkpoint):
        limits = {"max_epochs": EPOCHS} if "max_steps" not in options else {}
        trainer = lightning.Trainer(
            callbacks=callbacks, enable_checkpointing=bool(callbacks), **QUIET, **limits, **options
        )
        trainer.fit(model := make_model(), make_loader(), make_validation(), ckpt_path=checkpoint)
        return model

    return fit


@pytest.mark.parametrize("saving", [{}, {"every_n_epochs": 1}], ids=["steps", "epochs"])
@pytest.mark.parametrize(
    ("loader_options", "trainer_options"),
    [
        ({}, {}),
        ({}, {"max_steps": 17}),
        ({}, {"limit_train_batches": 3}),
        ({"drop_last": True}, {}),
        ({"num_workers": 2, "persistent_workers": True}, {}),
    ],
    ids=str,
)
def test_a_bare_loader_resumes_from_every_checkpoint(tmp_path, loader_options, trainer_options, saving):
    fit = bare_fit(lambda: dataset().loader(BATCH_SIZE, **loader_options), **trainer_options)
    model = check_every_resume(tmp_path, fit, **saving)
    if not trainer_options and not loader_options.get("drop_last"):
        check_each_epoch([model.trained])


@pytest.mark.parametrize("interval", [1.0, 3])
def test_a_resume_from_a_checkpoint_after_validation(tmp_path, interval):
    validation = dataset(shuffle=False).loader
    fit = bare_fit(lambda: dataset().loader(BATCH_SIZE), Validating, lambda: validation(9), val_check_interval=interval)
    check_every_resume(tmp_path, fit, save_on_train_epoch_end=False)


@pytest.mark.parametrize("saving", [{}, {"every_n_epochs": 1}], ids=["steps", "epochs"])
def test_a_loader_of_unknown_length_resumes_although_lightning_reads_ahead(tmp_path, saving):
    model = check_every_resume(tmp_path, bare_fit(lambda: dataset(on_error="skip").loader(BATCH_SIZE)), **saving)
    check_each_epoch([model.trained])


def test_a_loader_of_unknown_length_resumes_beside_validation(tmp_path):
    fit = bare_fit(lambda: dataset(on_error="skip").loader(BATCH_SIZE), Validating, lambda: dataset().loader(40))
    check_every_resume(tmp_path, fit)


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_data_set_that_is_rebuilt_in_each_epoch_gets_new_orders(on_error):
    class Rebuilding(Model):
        def train_dataloader(self):
            return dataset(on_error=on_error).loader(BATCH_SIZE)

    rebuilt = bare_fit(lambda: None, Rebuilding, reload_dataloaders_every_n_epochs=1)([], None)
    assert rebuilt.trained == bare_fit(lambda: dataset().loader(BATCH_SIZE))([], None).trained


def test_a_look_at_one_batch_shifts_a_resumed_run_as_it_does_the_unbroken_one(tmp_path):
    def looked_at():
        next(iter(loader := dataset().loader(BATCH_SIZE)))
        return loader

    check_every_resume(tmp_path, bare_fit(looked_at), every_n_epochs=1)


def test_a_second_run_goes_on_and_a_test_does_not_depend_on_the_training():
    train_set, test_set = dataset(), dataset()
    fit = bare_fit(lambda: train_set.loader(BATCH_SIZE))
    check_each_epoch([fit([], None).trained + fit([], None).trained], 2 * EPOCHS)
    trainer = lightning.Trainer(max_epochs=2, enable_checkpointing=False, **QUIET)
    trainer.fit(model := Model(), train_set.loader(BATCH_SIZE))
    trainer.test(model, test_set.loader(BATCH_SIZE), verbose=False)
    assert model.tested == [data.tolist() for data, _, _ in dataset().loader(BATCH_SIZE)]


def test_predict_takes_a_bare_loader():
    loader = dataset(shuffle=False).loader(BATCH_SIZE, keys=False, num_workers=1)
    assert numbers_in(lightning.Trainer(**QUIET).predict(Model(), loader)) == EVERY_RECORD


def test_a_bare_loader_warns_where_lightning_cuts_a_moved_epoch_short(tmp_path):
    bare_fit(lambda: dataset().loader(2), max_steps=3)([checkpoints_into(tmp_path)], None)
    with pytest.warns(UserWarning, match="7 batches, but Lightning will stop after 5.*LightningDataModule"):
        bare_fit(lambda: dataset().loader(8))([], tmp_path / "3.ckpt")


@pytest.mark.parametrize(
    ("options", "message"), [({"num_workers": 2}, "more batches than"), ({"drop_last": True}, "repeats its order")]
)
def test_a_plain_data_loader_gets_a_warning(options, message):
    with pytest.warns(UserWarning, match=rf"{message}.*dataset\.loader\("):
        bare_fit(lambda: DataLoader(dataset(), BATCH_SIZE, **options))([], None)


def test_a_plain_data_loader_that_works_gets_none():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*dataset.loader")
        check_each_epoch([bare_fit(lambda: DataLoader(dataset(), BATCH_SIZE))([], None).trained])
