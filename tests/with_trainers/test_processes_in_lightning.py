"""Worker processes under Lightning, which breaks passes off and never asks for their end."""

import lightning
import pytest
import torch
from in_processes import NewWorkers, needs_proc
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning_model import QUIET, Model
from trainers import BATCH_SIZE, EPOCHS, check_each_epoch, make

from bob.bio.generator.torch import BioIterableDataset

pytestmark = [needs_proc, pytest.mark.filterwarnings("ignore:::lightning")]


class ModelThatCountsWorkers(Model):
    def __init__(self):
        super().__init__()
        self.validated, self.workers_by_epoch = [], {}
        self.new_workers = NewWorkers()

    def training_step(self, batch, number):
        self.workers_by_epoch[self.current_epoch] = self.new_workers()
        return super().training_step(batch, number)

    def validation_step(self, batch, _):
        self.validated.append(batch[0].tolist())


def fit(folder, processes, checkpoint=None):
    saving = ModelCheckpoint(folder, "{step}", save_top_k=-1, auto_insert_metric_name=False, every_n_train_steps=1)
    training = make(BioIterableDataset, processes=processes).loader(BATCH_SIZE)
    validation = make(BioIterableDataset, processes=processes, shuffle=False).loader(BATCH_SIZE)
    trainer = lightning.Trainer(max_epochs=EPOCHS, callbacks=[saving], **QUIET)
    trainer.fit(model := ModelThatCountsWorkers(), training, validation, ckpt_path=checkpoint)
    return model


def test_fit_and_resume(tmp_path):
    expected, model = fit(tmp_path / "threads", 0), fit(tmp_path / "processes", 2)
    assert (model.trained, model.validated) == (expected.trained, expected.validated)
    check_each_epoch([model.trained])
    # Each loader keeps its own workers, even after the sanity check has broken a pass off.
    assert model.workers_by_epoch[0] == model.workers_by_epoch[1] == model.workers_by_epoch[2]
    assert len(model.workers_by_epoch[2]) == 4

    resumed = fit(tmp_path / "resumed", 2, tmp_path / "processes/9.ckpt")
    assert resumed.trained == expected.trained[9:]
    assert torch.equal(resumed.linear.weight, expected.linear.weight)
    assert len(resumed.workers_by_epoch[2]) == 4
