"""Worker processes under Lightning, which breaks passes off and never asks for their end."""

import lightning
import pytest
import torch
from in_processes import NewWorkers, needs_proc
from lightning.pytorch.callbacks import ModelCheckpoint
from trainers import BATCH_SIZE, EPOCHS, check_each_epoch, make

from bob.bio.generator.torch import BioIterableDataset

pytestmark = [needs_proc, pytest.mark.filterwarnings("ignore:::lightning")]

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear = torch.nn.Linear(2, 2)
        self.trained, self.validated, self.workers_by_epoch = [], [], {}
        self.new_workers = NewWorkers()

    def training_step(self, batch, _):
        self.trained.append(batch[0].tolist())
        self.workers_by_epoch[self.current_epoch] = self.new_workers()
        return torch.nn.functional.cross_entropy(self.linear(batch[0] / 500), batch[1])

    def validation_step(self, batch, _):
        self.validated.append(batch[0].tolist())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(folder, processes, checkpoint=None):
    saving = ModelCheckpoint(folder, "{step}", save_top_k=-1, auto_insert_metric_name=False, every_n_train_steps=1)
    training = make(BioIterableDataset, processes=processes).loader(BATCH_SIZE)
    validation = make(BioIterableDataset, processes=processes, shuffle=False).loader(BATCH_SIZE)
    trainer = lightning.Trainer(max_epochs=EPOCHS, callbacks=[saving], **QUIET)
    trainer.fit(model := Model(), training, validation, ckpt_path=checkpoint)
    return model


def test_fit_and_resume(tmp_path):
    expected, model = fit(tmp_path / "threads", 0), fit(tmp_path / "processes", 2)
    assert (model.trained, model.validated) == (expected.trained, expected.validated)
    check_each_epoch([model.trained])
    # The sanity check breaks a pass off, which stops its workers. From then on, each loader keeps its own.
    assert model.workers_by_epoch[1] == model.workers_by_epoch[2]
    assert len(model.workers_by_epoch[2]) == 4

    resumed = fit(tmp_path / "resumed", 2, tmp_path / "processes/9.ckpt")
    assert resumed.trained == expected.trained[9:]
    assert torch.equal(resumed.linear.weight, expected.linear.weight)
    assert len(resumed.workers_by_epoch[2]) == 4
