"""Attack detection on video. Arguments: a folder made by `bob-generator demo FOLDER`, and the score file to write."""

import collections
import csv
import statistics
import sys
from pathlib import Path

import torch
from torch import nn

from bob.bio.generator import AnnotationCrop, Balanced, LabelMap, LoadVideo, ManifestDatabase
from bob.bio.generator.torch import BioIterableDataset

demo = Path(sys.argv[1])
database = ManifestDatabase(demo / "manifest.csv", root=demo / "videos", annotations=demo / "annotations")
unseen = {"s5", "s6"}
training = [file for file in database.objects() if file.subject_id not in unseen]
testing = [file for file in database.objects() if file.subject_id in unseen]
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

dataset = BioIterableDataset(database, testing, **options)
frame_scores = collections.defaultdict(list)
with torch.no_grad():
    for data, _, keys in dataset.loader(32):
        for key, score in zip(keys, model(data / 128 - 1).softmax(1)[:, 1].tolist(), strict=True):
            frame_scores[key].append(score)
if dataset.skipped:
    sys.exit(f"These videos have no score, which would shift the error rates: {dataset.skipped}")

with open(sys.argv[2], "w", newline="") as output:
    writer = csv.writer(output)
    writer.writerow(["claimed_id", "test_label", "is_bonafide", "attack_type", "score"])
    for key, scores in frame_scores.items():
        video, _ = dataset.lookup(key)
        writer.writerow([video.subject_id, video.path, video.is_bonafide, video.attack_type, statistics.mean(scores)])
print(f"Wrote the scores of {len(frame_scores)} videos to {sys.argv[2]}")
