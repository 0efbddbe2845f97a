"""Measures the pulse from the colour of skin. Argument: a new folder, into which it draws its videos."""

import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from bob.bio.generator import BioGenerator, Box, FolderDatabase, LoadVideo

FPS = 20
BEATS_A_MINUTE = {"s1": 62, "s2": 75, "s3": 118, "s4": 96, "s5": 54, "s6": 83, "s7": 131}
root, random = Path(sys.argv[1]), np.random.default_rng(0)


def draw_subject(folder, beats_a_minute):
    """A face whose skin follows a pulse, under a flickering lamp. The camera's rate wanders between 14 and 50."""
    folder.mkdir(parents=True)
    sensor_times = np.arange(0, 30, 0.01)
    pulse = np.sin(2 * np.pi * beats_a_minute / 60 * sensor_times + random.uniform(0, 2 * np.pi))
    np.savetxt(folder / "pulse.txt", [sensor_times, pulse])
    rows, columns = np.mgrid[-32:32, -32:32]
    is_skin = (np.hypot(rows / 28, columns / 22) < 1)[:, :, None]
    with av.open(folder / "video.mkv", "w") as container:
        stream = container.add_stream("libx264", width=64, height=64, time_base=Fraction(1, 1000), options={"qp": "8"})
        time = 0.0
        while time < 20:
            skin = np.array([190, 140, 120]) + np.array([1, 3, 2]) * np.interp(time, sensor_times, pulse)
            lamp = 1 + 0.05 * np.sin(2 * np.pi * 1.7 * time)
            pixels = np.where(is_skin, skin, 60) * lamp + random.normal(0, 2, (64, 64, 3))
            frame = av.VideoFrame.from_ndarray(pixels.round().astype(np.uint8), "rgb24")
            frame.pts, frame.time_base = round(time * 1000), Fraction(1, 1000)
            container.mux(stream.encode(frame))
            time += 0.045 + 0.02 * np.sin(time) + random.uniform(-0.005, 0.005)
        container.mux(stream.encode(None))


def pulse_during(record):
    """The sensor's signal at the time of each of a clip's frames."""
    sensor_times, pulse = np.loadtxt(root / record.biofile.client_id / "pulse.txt")
    return np.interp(record.times, sensor_times, pulse)


def colour_changes(clips):
    """From (clips, frames, 3, H, W) to (clips, frames, 3)."""
    colours = clips.mean(axis=(3, 4))
    return colours / colours.mean(axis=1, keepdims=True) - 1


for subject, beats_a_minute in BEATS_A_MINUTE.items():
    draw_subject(root / subject, beats_a_minute)
database = FolderDatabase(root)
files = database.objects()
clips = LoadVideo(size=8, crop=Box(16, 20, 32, 24), fps=FPS, clip_length=8 * FPS, random_clips=4)
options = {"multiple_samples": True, "record_to_target": pulse_during}

# Learn the mix of red, green and blue that follows the pulse and ignores the lamp. Each epoch has other clips.
training = BioGenerator(database, files[:4], clips, shuffle=True, **options)
batches = [batch for _ in range(3) for batch in training.batches(8)]
inputs = np.concatenate([colour_changes(data) for data, _, _ in batches])
targets = np.concatenate([target for _, target, _ in batches])
weights = np.linalg.lstsq(inputs.reshape(-1, 3), targets.ravel(), rcond=None)[0]

# A batch holds the four clips of one unseen subject. The frames are evenly spaced, so a Fourier transform applies.
testing = BioGenerator(database, files[4:], clips, **options)
for data, target, keys in testing.batches(4):
    signal = colour_changes(data) @ weights
    spectrum = np.abs(np.fft.rfft(signal, 4096)).mean(axis=0)
    found = 60 * np.fft.rfftfreq(4096, 1 / FPS)[spectrum.argmax()]
    subject = testing.lookup(keys[0])[0].client_id
    match = np.corrcoef(signal.ravel(), target.ravel())[0, 1]
    print(f"{subject}: {found:.1f} beats a minute, drawn with {BEATS_A_MINUTE[subject]}; correlation {match:.3f}")
