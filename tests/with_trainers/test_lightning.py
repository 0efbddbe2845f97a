import json
import logging
import os
import warnings
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import ModelParallelStrategy
from lightning_model import QUIET, Model
from torch.utils.data import DataLoader
from trainers import BATCH_SIZE, EPOCHS, EVERY_RECORD, check_each_epoch, make, numbers_in, of_all_ranks, run_ranks
from with_lightning import Data, make_trainer

from bob.bio.generator import StateError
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
    return Data(dataset(), dataset(shuffle=False), batch_size)


def follow_the_recipe(folder):
    warnings.simplefilter("ignore")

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


def test_the_recipe(tmp_path):
    follow_the_recipe(tmp_path)


def test_the_recipe_on_two_ranks(tmp_path):
    run_ranks(2, "test_lightning", "follow_the_recipe", tmp_path)


def train_parts_of_one_model():
    class Parts(Model):
        def configure_model(self):
            pass

    warnings.simplefilter("ignore")
    for wrap in (BioIterableDataset.loader, DataLoader):
        strategy = ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=2)
        trainer = lightning.Trainer(devices=2, strategy=strategy, max_epochs=1, enable_checkpointing=False, **QUIET)
        trainer.fit(model := Parts(), wrap(dataset(shuffle=False), BATCH_SIZE))
        assert numbers_in(model.trained) == EVERY_RECORD
    # Lightning advises a trainer for one device to test with, while the ranks still exist.
    lightning.Trainer(devices=1, **QUIET).test(model := Model(), dataset(shuffle=False).loader(9), verbose=False)
    assert numbers_in(model.tested) == EVERY_RECORD


def test_ranks_that_hold_parts_of_one_model_get_the_same_batches():
    run_ranks(2, "test_lightning", "train_parts_of_one_model")


def train_until(folder, checkpoint, steps, batch_size):
    warnings.simplefilter("ignore")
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


def first_batches(steps, **options):
    """Of each epoch, without a trainer."""
    loader = dataset().loader(BATCH_SIZE, **options)
    return [data.tolist() for _ in range(EPOCHS) for data, _, _ in list(loader)[:steps]]


@pytest.mark.parametrize("saving", [{}, {"every_n_epochs": 1}], ids=["steps", "epochs"])
@pytest.mark.parametrize(
    ("loader_options", "trainer_options"),
    [
        ({}, {}),
        ({}, {"max_steps": 17}),
        ({}, {"limit_train_batches": 3}),
        ({"drop_last": True, "num_workers": 1}, {}),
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


@pytest.mark.parametrize("steps", [1, None])
@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("renews", ["nothing", "loader", "data set"])
@pytest.mark.parametrize(("wrap", "workers"), [(BioIterableDataset.loader, 0), (DataLoader, 0), (DataLoader, 2)])
def test_each_epoch_has_its_order_however_it_is_cut_or_rebuilt(wrap, workers, renews, on_error, steps):
    """Under "skip" a loader has no length, and Lightning reads one batch ahead."""
    kept = dataset(on_error=on_error)

    class Rebuilding(Model):
        def train_dataloader(self):
            source = dataset(on_error=on_error) if renews == "data set" else kept
            return wrap(source, BATCH_SIZE, drop_last=True, num_workers=workers)

    options = {"reload_dataloaders_every_n_epochs": int(renews != "nothing"), "limit_train_batches": steps}
    assert bare_fit(lambda: None, Rebuilding, **options)([], None).trained == first_batches(steps, drop_last=True)


def test_a_look_at_one_batch_changes_no_run(tmp_path):
    def looked_at():
        next(iter(loader := dataset().loader(BATCH_SIZE)))
        return loader

    model = check_every_resume(tmp_path, bare_fit(looked_at), every_n_epochs=1)
    assert model.trained == first_batches(None)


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


def test_a_bare_loader_refuses_a_resume_that_would_lose_records(tmp_path):
    class Estimating(Model):
        def configure_optimizers(self):
            assert self.trainer.estimated_stepping_batches
            return super().configure_optimizers()

    bare_fit(lambda: dataset().loader(2), max_steps=3)([checkpoints_into(tmp_path)], None)
    with pytest.raises(StateError, match=r"7 batches, but Lightning would stop after 5.*LightningDataModule"):
        bare_fit(lambda: dataset().loader(8))([], tmp_path / "3.ckpt")
    with pytest.raises(StateError, match=r"estimated_stepping_batches.*LightningDataModule"):
        bare_fit(lambda: dataset().loader(2), Estimating)([], tmp_path / "3.ckpt")
    recipe_trainer(max_epochs=1).fit(model := Estimating(), recipe_data(2), ckpt_path=save_with_the_recipe(tmp_path))
    assert model.trained == [data.tolist() for data, _, _ in dataset().loader(2)][3:]


def save_with_the_recipe(folder):
    recipe_trainer([checkpoints_into(folder / "recipe")], max_steps=3).fit(Model(), recipe_data(2))
    return folder / "recipe/3.ckpt"


@pytest.mark.parametrize("workers", [0, 2])
def test_a_plain_data_loader_resumes_between_epochs_and_is_refused_within_one(tmp_path, workers):
    fit = bare_fit(lambda: DataLoader(dataset(), BATCH_SIZE, num_workers=workers))
    unbroken = check_every_resume(tmp_path / "epochs", fit, every_n_epochs=1)
    assert unbroken.trained == first_batches(None)
    fit([checkpoints_into(tmp_path)], None)
    assert fit([], tmp_path / "7.ckpt").trained == unbroken.trained[7:]
    with pytest.raises(StateError, match=r"dataset\.loader\("):
        fit([], tmp_path / "9.ckpt")
