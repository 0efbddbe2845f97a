"""Face verification on ORL's Bob protocol. Arguments: the ORL folder, and the folder that holds idiap_protocol."""

import sys

import bob.io.base
import torch
from bob.bio.base.database import CSVDatabase, FileSampleLoader
from torch.nn.functional import cross_entropy, normalize

from bob.bio.generator import Balanced, LabelMap, LoadImage
from bob.bio.generator.evaluation import Trials, collect
from bob.bio.generator.torch import BioIterableDataset

database = CSVDatabase(
    name="atnt",
    protocol="idiap_protocol",
    dataset_protocols_path=sys.argv[2],
    transformer=FileSampleLoader(bob.io.base.load, dataset_original_directory=sys.argv[1], extension=".pgm"),
)
load = LoadImage(size=(28, 23))
torch.manual_seed(0)
projection = torch.nn.Linear(28 * 23, 128)


def embed(data):
    return normalize(projection(data.flatten(1) / 64 - 2))


def mirror_some(data, rng):
    return data[:, ::-1] if rng.random() < 0.5 else data


def train(samples):
    """A batch holds two images of each of 20 people, and each image must find its partner."""
    options = {"shuffle": Balanced(run_length=2), "transform": mirror_some}
    loader = BioIterableDataset(database, samples, load, LabelMap.fit(samples), **options).loader(batch_size=40)
    optimizer = torch.optim.SGD(projection.parameters(), 0.1)
    for _ in range(20):
        for data, _, _ in loader:
            embeddings = embed(data)
            optimizer.zero_grad()
            cross_entropy(5 * embeddings[::2] @ embeddings[1::2].T, torch.arange(20)).backward()
            optimizer.step()


train(database.background_model_samples())
trials = Trials.from_bob(database, "dev")
outputs = collect(embed, BioIterableDataset(database, trials.files, load), flip=True)
print(trials.score(outputs).report())
