"""Train torch on images 1 to 7 of each ORL subject, and recognise the rest. Argument: the ORL folder."""

import sys

import torch

from bob.bio.generator import FolderDatabase, LabelMap, LoadImage
from bob.bio.generator.torch import BioIterableDataset

database = FolderDatabase(sys.argv[1])
labels = LabelMap.fit(database.objects())


def loader(images, **options):
    files = [file for file in database.objects() if int(file.path.split("/")[1]) in images]
    return BioIterableDataset(database, files, LoadImage(size=(28, 23)), labels, **options).loader(batch_size=20)


def predict(data):
    return model(data.flatten(1) / 64 - 2)


torch.manual_seed(0)
model = torch.nn.Linear(28 * 23, len(labels))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
training = loader(range(1, 8), shuffle=True)
for _ in range(30):
    for data, label, _ in training:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(predict(data), label).backward()
        optimizer.step()
hits = torch.cat([predict(data).argmax(1) == label for data, label, _ in loader(range(8, 11))])
print(f"Recognised: {hits.float().mean():.1%}")
