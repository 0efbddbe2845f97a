import json
from pathlib import Path

import torch
import transformers


class BioTrainer(transformers.Trainer):
    def __init__(self, model, args, train_dataset, **options):
        self.loader = train_dataset.loader(args.train_batch_size, keys=False)
        len(self.loader)  # This counts the records, so that the data set has the length that Trainer asks for.
        super().__init__(model, args, collate, train_dataset, **options)
        self.add_callback(SavePosition())

    def get_train_dataloader(self):
        return self.loader

    def get_batch_samples(self, batches, *args):
        return super().get_batch_samples(map(as_inputs, batches), *args)

    def get_resumed_dataloader(self, loader, num_batches):
        loader.load_state_dict(json.loads(position_file(self.args, self.state).read_text()))
        return loader


class SavePosition(transformers.TrainerCallback):
    def on_save(self, args, state, control, train_dataloader, **_):
        if args.should_save:
            position_file(args, state).write_text(json.dumps(train_dataloader.state_dict()))


def position_file(args, state):
    return Path(args.output_dir, f"checkpoint-{state.global_step}", "loader.json")


def as_inputs(batch):
    return {"pixel_values": batch[0], "labels": batch[1]}


def collate(records):
    return as_inputs(torch.utils.data.default_collate(records))
