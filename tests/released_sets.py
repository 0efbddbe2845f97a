"""Sound, manifests and archives, for which release 1.0 stored a state and a cache in tests/stored/sets_v2.

As in released.py, the results were recorded once from the released code, and are never recorded again.
"""

import hashlib
import io
import json
import os
import wave
import zipfile
from pathlib import Path

import numpy as np
from archives import write_folder, write_tar

from bob.bio.generator import (
    BioGenerator,
    FolderDatabase,
    LabelMap,
    LoadAudio,
    LoadImage,
    ManifestDatabase,
    TarDatabase,
)

STORED = Path(__file__).parent / "stored/sets_v2"
#: A cache knows a file by its absolute path, size and time. Through /proc, the path is the same in every folder.
ROOT = Path("/proc/self/cwd")
#: So many records were taken before each state was saved.
TAKEN = 3

_MODIFIED_NS = 1_700_000_000 * 10**9
_WINDOW = 0.005


def _wav(number, samples, channels=1):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((channels, 2, 8000, 0, "NONE", ""))
        sound.writeframes((1000 * number + np.arange(samples * channels)).astype("<i2").tobytes())
    return file.getvalue()


def _pgm(number):
    return b"P5 4 3 255\n" + bytes(range(20 * number, 20 * number + 12))


def make_files():
    """In the working directory. No encoder writes them, so their bytes never change."""
    sounds = {f"s{number % 3}/{number}.wav": _wav(number, 90 + 40 * number) for number in range(5)}
    faces = {f"s{number % 3}/{number}.pgm": _pgm(number) for number in range(7)}
    calls = {f"{number}.wav": _wav(number, 100, channels=2) for number in range(3)}
    write_folder(ROOT / "sounds", sounds)
    write_folder(ROOT / "short", sounds | {"s0/short.wav": _wav(9, 25)})
    write_folder(ROOT / "faces", faces)
    write_folder(ROOT / "calls", calls)
    for name, contents in (("sounds", sounds), ("faces", faces)):
        (ROOT / f"{name}.csv").write_text("path,subject_id\n" + "".join(f"{path},{path[:2]}\n" for path in contents))
    sides = "".join(f"{path},{side}{path[0]},{side}\n" for path in calls for side in "AB")
    (ROOT / "calls.csv").write_text("path,subject_id,channel\n" + sides)
    write_tar(ROOT / "sounds.tar", sounds)
    shard = {}
    for number in range(7):
        shard |= {f"{number}.pgm": _pgm(number), f"{number}.cls": b"%d" % (number % 3)}
    write_tar(ROOT / "shard.tar", shard)
    with zipfile.ZipFile(ROOT / "faces.zip", "w") as archive:
        for name, content in faces.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    for path in Path().rglob("*"):
        os.utime(path, ns=(_MODIFIED_NS, _MODIFIED_NS))


#: The database, the loader, and `multiple_samples`.
SETS = {
    "sound": lambda: (FolderDatabase(ROOT / "sounds"), LoadAudio(seconds=_WINDOW), True),
    "short_sound": lambda: (FolderDatabase(ROOT / "short"), LoadAudio(seconds=_WINDOW), True),
    "random_sound": lambda: (FolderDatabase(ROOT / "sounds"), LoadAudio(seconds=_WINDOW, random_windows=2), True),
    "manifest": lambda: (ManifestDatabase(ROOT / "faces.csv", ROOT / "faces"), LoadImage(), False),
    "manifest_of_sound": lambda: (
        ManifestDatabase(ROOT / "sounds.csv", ROOT / "sounds"),
        LoadAudio(seconds=_WINDOW),
        True,
    ),
    "manifest_of_calls": lambda: (ManifestDatabase(ROOT / "calls.csv", ROOT / "calls"), LoadAudio(), False),
    "manifest_in_tar": lambda: (ManifestDatabase(ROOT / "sounds.csv", ROOT / "sounds.tar"), LoadAudio(), False),
    "zip": lambda: (FolderDatabase(ROOT / "faces.zip"), LoadImage(), False),
    "shard": lambda: (TarDatabase(ROOT / "shard.tar"), None, False),
}


def build(name, change_loader=lambda loader: loader, **options):
    database, loader, multiple_samples = SETS[name]()
    files = database.objects()
    labels = LabelMap.fit(files)
    return BioGenerator(
        database, files, change_loader(loader), labels, multiple_samples, shuffle=True, seed=5, **options
    )


def summary(records):
    """Each record's key, label and a digest of its data."""
    return [[key.decode(), int(label), hashlib.sha256(data.tobytes()).hexdigest()[:8]] for data, label, key in records]


def stored(name):
    """The `records` of epoch 0, and the `state` after the first few."""
    return json.loads((STORED / f"{name}.json").read_text())
