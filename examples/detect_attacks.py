"""Attack detection on video. Arguments: a folder made by `bob-generator demo FOLDER`, and the score file to write."""

import sys
from pathlib import Path

import torch
from torch import nn

from bob.bio.generator import AnnotationCrop, Balanced, LabelMap, LoadVideo, ManifestDatabase
from bob.bio.generator.evaluation import AttackScores, collect
from bob.bio.generator.torch import BioIterableDataset

demo = Path(sys.argv[1])
database = ManifestDatabase(demo / "manifest.csv", root=demo / "videos", annotations=demo / "annotations")
training, development, testing = (
    [file for file in database.objects() if file.subject_id in subjects]
    for subjects in ({"s1", "s2", "s3"}, {"s4"}, {"s5", "s6"})
)
options = {
    "load_data": LoadVideo(size=(32, 32), crop=AnnotationCrop(margin=0.1)),
    "biofile_to_label": LabelMap.fit(training, by="is_bonafide"),
    "multiple_samples": True,
}

torch.manual_seed(0)
features = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
model = nn.Sequential(*features, nn.Flatten(), nn.Linear(16, 2))
optimizer = torch.optim.Adam(model.parameters(), 0.01)
loader = BioIterableDataset(database, training, shuffle=Balanced(), cache=demo / "cache", **options).loader(32)
for _ in range(10):
    for data, label, _ in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(data / 128 - 1), label).backward()
        optimizer.step()


def score(files):
    """A video's score is the mean of its frames' probabilities of being bona fide."""
    dataset = BioIterableDataset(database, files, **options)
    return AttackScores(files, collect(lambda data: model(data / 128 - 1).softmax(1)[:, 1], dataset))


scores = score(testing)
print(scores.report(dev=score(development)))
scores.save(sys.argv[2])
