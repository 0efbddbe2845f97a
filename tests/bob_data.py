"""Real objects of Bob's, on local files."""

import importlib
import sys
from unittest import mock

import bob.bio.base.database
import bob.io.base
from bob.bio.base.database import BioFile, CSVDatabase, FileSampleLoader
from bob.pipelines import Sample


def stand_in_for_torchvision():
    """Bob's face detectors import it. It does not load beside a CPU torch, and plays no part in loading."""
    for absent in ("torchvision", "torchvision.ops", "torchvision.transforms", "torchvision.ops.boxes"):
        sys.modules[absent] = mock.MagicMock()


def bob_module(name):
    stand_in_for_torchvision()
    return importlib.import_module(name)


def orl_database(samples, transformer=True):
    loader = FileSampleLoader(
        data_loader=bob.io.base.load, dataset_original_directory=str(samples / "orl"), extension=".pgm"
    )
    protocols = str(samples / "bob/orl_protocols")
    return CSVDatabase(
        name="atnt",
        protocol="idiap_protocol",
        dataset_protocols_path=protocols,
        transformer=loader if transformer else None,
    )


def orl_biofiles(samples):
    paths = [(subject, f"s{subject}/{image}") for subject in range(1, 41) for image in range(1, 11)]
    return [BioFile(subject, path, path, str(samples / "orl"), ".pgm") for subject, path in paths]


def pad_samples(paths, annotations=None, flip=False, **selection):
    plain = [  # Replay-Mobile's transform flips the samples that do *not* say should_flip
        Sample(None, filename=path.name, subject="1", attack_type=["", "print"][n % 2], should_flip=False)
        for n, path in enumerate(paths)
    ]
    get_transform = bob_module("bob.pad.face.database.replay_mobile").get_rm_video_transform if flip else None
    load = bob_module("bob.pad.face.database.database").delayed_video_load
    return load(plain, str(paths[0].parent), annotations and str(annotations), get_transform=get_transform, **selection)
