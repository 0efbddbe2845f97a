"""Random windows of 2 s from WAV files of 8 s, one from each file, shuffled and in batches of 64 for torch."""

import random
import shutil
import wave
from collections.abc import Callable
from functools import partial

import numpy as np
import ours
from feeding import cores, map_style
from material import Material
from targets import OURS

from bob.bio.generator import LoadAudio

BATCH = 64
RATE = 16_000
FILE_SECONDS, WINDOW_SECONDS = 8, 2
PEER = "soundfile with a seek, workers"


def recordings(material: Material, count: int) -> list[str]:
    """Real copies of 16-bit noise. What a WAV file holds makes no difference to the cost of reading it."""
    folder = material.folder / "wavs"
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}.wav" for number in range(material.scaled(count))]
    draft = folder / "draft"
    for path in (path for path in paths if not path.exists()):
        if path is paths[0]:
            with wave.open(str(draft), "wb") as file:
                file.setparams((1, 2, RATE, 0, "NONE", ""))
                file.writeframes(np.random.default_rng(0).normal(0, 3000, FILE_SECONDS * RATE).astype("<i2").tobytes())
        else:
            shutil.copyfile(paths[0], draft)
        draft.replace(path)
    return list(map(str, paths))


def soundfile_window(path: str) -> np.ndarray:
    """The file is opened once, for both its length and its samples."""
    import soundfile

    with soundfile.SoundFile(path) as file:
        width = WINDOW_SECONDS * file.samplerate
        file.seek(random.randint(0, file.frames - width))
        return file.read(width, "float32")


def _in_workers(paths: list[str]) -> Callable:
    return map_style(len(paths), lambda place: soundfile_window(paths[place]), cores())


def contenders(material: Material) -> dict[str, Callable[[], Callable]]:
    paths = recordings(material, 8192)
    our_loader = partial(ours.to_torch, paths, LoadAudio(seconds=WINDOW_SECONDS, random_windows=1), BATCH)
    return {
        OURS: partial(our_loader, shuffle=True),
        "ours, uniform": partial(our_loader, shuffle="uniform"),
        PEER: partial(_in_workers, paths),
    }
