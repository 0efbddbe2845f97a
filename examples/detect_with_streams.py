"""Attack detection from colour, depth and sound. Argument: a new folder, into which it draws its captures."""

import sys
from pathlib import Path

import albumentations as A
import av
import numpy as np
import torch
from torch import nn

from bob.bio.generator import Augment, Balanced, LabelMap, LoadAudio, LoadStreams, LoadVideo, ManifestDatabase
from bob.bio.generator.evaluation import AttackScores, collect
from bob.bio.generator.torch import BioIterableDataset

FPS, DEPTH_FPS, RATE, SECONDS, CLIP = 20, 10, 8000, 4, 8
root, random = Path(sys.argv[1]), np.random.default_rng(0)


def write(path, frames, fps, pixel_format, sound=None):
    with av.open(root / path, "w") as container:
        video = container.add_stream("ffv1", fps, width=32, height=32, pix_fmt=pixel_format)
        if sound is not None:
            audio = container.add_stream("pcm_f32le", RATE, layout="mono")
            samples = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "flt", "mono")
            samples.rate, samples.pts = RATE, 0
            container.mux(audio.encode(samples))
        for pixels in frames:
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.ndim == 3 else "gray16le")))
        container.mux(video.encode(None))


def draw_capture(subject, attack):
    """Each attack shows in another way. A mask is pale, a screen is flat, and a dubbed voice misses the lips."""
    rows, columns = np.mgrid[-16:16, -16:16]
    face, mouth = 1 - (rows / 14) ** 2 - (columns / 11) ** 2, np.hypot(rows - 6, columns / 1.5) < 4
    skin = np.array([190, 180, 170] if attack == "mask" else [190, 140, 110]) * random.uniform(0.8, 1.1)
    speaks, other_voice = (random.random((2, SECONDS * FPS // 2)) < 0.5).repeat(2, axis=1)
    colors = [np.where(((face > 0) & ~(mouth & is_open))[:, :, None], skin, 40).astype(np.uint8) for is_open in speaks]
    bulge = 0 if attack == "screen" else 100 * np.sqrt(face.clip(0))
    millimetres = random.uniform(500, 700) - bulge + random.normal(0, 2, (SECONDS * DEPTH_FPS, 32, 32))
    voice = np.sin(np.arange(SECONDS * RATE) * random.uniform(0.1, 0.2))
    sound = 0.5 * voice * (other_voice if attack == "dubbed" else speaks).repeat(RATE // FPS)
    name = f"{subject}_{attack or 'live'}"
    write(f"{name}.mkv", colors, FPS, "bgr0", sound)
    write(f"{name}_depth.mkv", millimetres.astype(np.uint16), DEPTH_FPS, "gray16le")
    truth = {"is_bonafide": not attack, "attack_type": attack}
    return {"path": f"{name}.mkv", "depth_path": f"{name}_depth.mkv", "subject_id": subject, **truth}


class Detector(nn.Module):
    """Judges each frame together with the depth and the loudness of its moment, and averages over the clip."""

    def __init__(self):
        super().__init__()
        self.pictures = nn.Sequential(nn.Conv2d(7, 16, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.judge = nn.Sequential(nn.BatchNorm1d(17), nn.Linear(17, 32), nn.ReLU(), nn.Linear(32, 2))

    def forward(self, data):
        color, depth = data["color"] / 128 - 1, data["depth"].float()[:, :, None]
        motion = 10 * (color - color.mean(1, keepdim=True))
        relief = (depth - depth.mean((3, 4), keepdim=True)) / 50
        pictures = self.pictures(torch.cat([color, motion, relief], 2).flatten(0, 1))
        loudness = data["sound"].reshape(len(pictures), -1).std(1, keepdim=True)
        return self.judge(torch.cat([pictures, loudness], 1)).reshape(-1, CLIP, 2).mean(1)


root.mkdir(parents=True, exist_ok=True)
rows = [draw_capture(subject, attack) for subject in range(12) for attack in ("", "mask", "screen", "dubbed")]
database = ManifestDatabase.from_rows(rows, root)
files = database.objects()
training, development, testing = files[:24], files[24:36], files[36:]
load = LoadStreams(
    {
        "color": LoadVideo(16, clip_length=CLIP),
        "depth": LoadVideo(16, color="gray", bits=16, interpolation="nearest"),
        "sound": LoadAudio(RATE),
    },
    paths={"depth": "depth_path"},
)
options = {"load_data": load, "biofile_to_label": LabelMap.fit(training, by="is_bonafide"), "multiple_samples": True}
augment = Augment(A.Compose([A.HorizontalFlip(), A.RandomGamma()]), images=["color"], masks=["depth"])

torch.manual_seed(0)
model = Detector()
optimizer = torch.optim.Adam(model.parameters(), 0.01)
dataset = BioIterableDataset(database, training, shuffle=Balanced(), transform=augment, cache=root / "cache", **options)
loader = dataset.loader(16)
for _ in range(8):
    for data, label, _ in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(data), label).backward()
        optimizer.step()
model.eval()


def score(files):
    """A capture's score is the mean of its clips' probabilities of being bona fide."""
    dataset = BioIterableDataset(database, files, **options)
    return AttackScores(files, collect(lambda data: model(data).softmax(1)[:, 1], dataset))


print(score(testing).report(dev=score(development)))
