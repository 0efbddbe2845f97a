"""A tiny Lightning model that remembers the batches that it was given."""

import lightning
import torch
from trainers import numbers_in

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear = torch.nn.Linear(2, 2)
        self.trained, self.tested = [], []

    def training_step(self, batch, _):
        self.trained.append(batch[0].tolist())
        assert [b"%d_%d" % divmod(number, 100) for number in numbers_in([batch[0]])] == list(batch[2])
        return torch.nn.functional.cross_entropy(self.linear(batch[0] / 500), batch[1])

    def test_step(self, batch, _):
        self.tested.append(batch[0].tolist())

    def predict_step(self, batch, _):
        return batch[0].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
