import json
import os
import runpy
from pathlib import Path

import lightning
import numpy as np
from trainers import of_all_ranks, run_ranks

EXAMPLE = Path(__file__).parents[2] / "examples/train_embedding.py"


class Diary(lightning.Callback):
    def __init__(self):
        self.steps = []

    def on_train_batch_end(self, trainer, model, outputs, batch, _):
        self.steps.append([trainer.current_epoch, outputs["loss"].item(), [int(key) for key in batch[2]]])


def train_until(path, folder, steps):
    diary, ranks = Diary(), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    options = {"max_steps": int(steps), "callbacks": [diary], "enable_progress_bar": False, "accelerator": "cpu"}
    lightning.seed_everything(0)
    runpy.run_path(EXAMPLE)["train"](path, folder, ranks, batch_size=4, epochs=5, save_every=2, **options)
    steps = [step for rank in of_all_ranks(diary.steps) for step in rank]
    Path(folder, "steps.json").write_text(json.dumps(steps))


def test_it_learns_from_recordio_and_resumes_on_other_ranks(samples, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    steps = []
    for ranks, until in ((2, 4), (1, -1)):
        run_ranks(ranks, "test_embedding_example", "train_until", samples / "recordio/train.rec", tmp_path, until)
        steps += json.loads((tmp_path / "steps.json").read_text())
    assert sum(len(keys) for epoch, _, keys in steps[:8] if epoch == 1) == 8, "the first run stops within an epoch"
    for number in range(5):
        assert sorted(key for epoch, _, keys in steps if epoch == number for key in keys) == list(range(1, 21))
    first, last = (np.mean([loss for epoch, loss, _ in steps if epoch == number]) for number in (0, 4))
    assert last < first / 2
