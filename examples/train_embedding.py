"""Train a face embedding on InsightFace's RecordIO. Run it again to go on, also with another number of devices.

python train_embedding.py ms1m-retinaface-t1/train.rec checkpoints --devices 8
"""

import argparse
from pathlib import Path

import albumentations
import lightning
import torch
from torch import nn
from torch.nn import functional

from bob.bio.generator import Augment, LabelMap, LoadImage, RecordIODatabase
from bob.bio.generator.torch import BioIterableDataset


class Faces(lightning.LightningDataModule):
    def __init__(self, path, batch_size):
        super().__init__()
        database = RecordIODatabase(path)
        files = database.objects()
        self.labels = LabelMap.fit(files)
        augment = Augment(albumentations.Compose([albumentations.HorizontalFlip(), albumentations.RandomGamma()]))
        load = LoadImage(color="rgb")
        faces = BioIterableDataset(
            database, files, load, self.labels, shuffle=True, transform=augment, processes="auto"
        )
        self.loader = faces.loader(batch_size)

    def train_dataloader(self):
        return self.loader

    def state_dict(self):
        return self.loader.state_dict()

    def load_state_dict(self, state):
        self.loader.load_state_dict(state)


class CosFace(lightning.LightningModule):
    """A small network, which learns to bring a face nearer to its identity's centre than to any other."""

    def __init__(self, identities):
        super().__init__()
        layers = []
        for before, after in ((3, 16), (16, 32), (32, 64), (64, 64)):
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.GroupNorm(4, after), nn.ReLU()]
        self.embed = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 7 * 7, 128))
        self.centres = nn.Parameter(torch.randn(identities, 128))

    def training_step(self, batch, _):
        faces, labels, _keys = batch
        cosines = functional.normalize(self.embed(faces / 127.5 - 1)) @ functional.normalize(self.centres).T
        loss = functional.cross_entropy(16 * (cosines - 0.2 * functional.one_hot(labels, len(self.centres))), labels)
        self.log("loss", loss, prog_bar=True, batch_size=len(labels))
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 3e-4)


def train(path, folder, devices=1, batch_size=128, epochs=20, save_every=1000, **trainer_options):
    data = Faces(path, batch_size)
    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "latest", every_n_train_steps=save_every, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        devices=devices,
        max_epochs=epochs,
        callbacks=[saving, *trainer_options.pop("callbacks", [])],
        reload_dataloaders_every_n_epochs=1,
        logger=False,
        **trainer_options,
    )
    latest = Path(folder, "latest.ckpt")
    trainer.fit(CosFace(len(data.labels)), data, ckpt_path=latest if latest.exists() else None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="train.rec")
    parser.add_argument("folder", help="where the checkpoint goes")
    for option, default in (("--devices", 1), ("--batch-size", 128), ("--epochs", 20), ("--save-every", 1000)):
        parser.add_argument(option, type=int, default=default)
    train(**vars(parser.parse_args()))
