"""Real data gives the same records by every way into a framework."""

import json
import sys
from pathlib import Path

import bob.io.base
import keras
import numpy as np
import pytest
import tensorflow as tf
from bob.bio.base.database import BioFile
from bob_data import orl_biofiles, orl_database, pad_samples
from media import box, reference, write_json, write_numbered
from streams import exact, run, unbatched
from torch.utils.data import ChainDataset, DataLoader

from bob.bio.generator import AnnotationCrop, BioGenerator, LabelMap, LoadVideo
from bob.bio.generator.tensorflow import as_dataset
from bob.bio.generator.torch import BioIterableDataset

from_generator = tf.data.Dataset.from_generator
GENERATOR_WAYS = {
    "gen()": lambda gen: gen(),
    "types and shapes": lambda gen: from_generator(gen, gen.output_types, gen.output_shapes).as_numpy_iterator(),
    "signature": lambda gen: from_generator(gen, output_signature=gen.output_signature).as_numpy_iterator(),
    "as_dataset": lambda gen: as_dataset(gen).as_numpy_iterator(),
    "as_dataset in batches": lambda gen: unbatched(as_dataset(gen, 16).as_numpy_iterator()),
}
TORCH_WAYS = {
    "DataLoader": lambda ds: unbatched(DataLoader(ds, 16)),
    "loader()": lambda ds: unbatched(ds.loader(16)),
}
every_way = pytest.mark.parametrize("way", [*GENERATOR_WAYS, *TORCH_WAYS])


def stream(way, *arguments, **options):
    source = (BioGenerator if way in GENERATOR_WAYS else BioIterableDataset)(*arguments, **options)
    records = exact({**GENERATOR_WAYS, **TORCH_WAYS}[way](source))
    assert source.epoch == 1
    return records


def orl_samples(samples):
    database = orl_database(samples)
    return database, database.background_model_samples(), None, lambda sample: sample.subject_id


def orl_files(samples):
    return None, orl_biofiles(samples), None, lambda file: file.client_id


def real_video(samples):
    return None, [BioFile(1, "face", 1, str(samples / "videos"), ".avi")], None, None, True


@pytest.fixture(scope="module")
def orl_by_bob(samples):
    _, files, *_ = orl_samples(samples)
    return exact((sample.data, int(sample.subject_id), sample.key.encode()) for sample in files)


@every_way
def test_orl_through_a_csv_database(samples, orl_by_bob, way):
    assert len(orl_by_bob) == 200
    assert stream(way, *orl_samples(samples)) == orl_by_bob


@every_way
def test_orl_through_biofiles(samples, way):
    files = orl_biofiles(samples)
    expected = exact(
        (bob.io.base.load(f"{samples}/orl/{one.path}.pgm"), one.client_id, one.path.encode()) for one in files
    )
    assert stream(way, *orl_files(samples)) == expected


@pytest.fixture(scope="module")
def real_frames(samples):
    return [frame.tobytes() for frame in reference(samples / "videos/face.avi")]


@every_way
def test_a_real_video(samples, real_frames, way):
    records = stream(way, *real_video(samples))
    assert [(shape, key) for shape, _, _, key in records] == [((3, 480, 640), b"face")] * 83
    assert [pixels for _, pixels, _, _ in records] == real_frames


def test_bobs_files_and_annotated_pad_samples_reach_a_spawned_worker(samples, tmp_path, monkeypatch):
    """They share one worker, because that takes long to import Bob."""
    (tmp_path / "torchvision.py").write_text("import bob_data; bob_data.stand_in_for_torchvision()")
    monkeypatch.syspath_prepend(tmp_path)
    write_json(tmp_path / "v.json", {str(number): box(2, number, 30, 40) for number in range(0, 20, 2)})
    files = pad_samples([write_numbered(tmp_path / "v.mp4", 20)], tmp_path, flip=True)
    annotated = None, files, LoadVideo((16, 16), crop=AnnotationCrop()), LabelMap.fit(files, by="is_bonafide"), True
    sources = orl_samples(samples), orl_files(samples), real_video(samples), annotated
    expected = [stream("gen()", *arguments) for arguments in sources]
    assert len(expected[-1]) == 10
    datasets = [BioIterableDataset(*arguments) for arguments in sources]
    loader = DataLoader(ChainDataset(datasets), None, num_workers=1, multiprocessing_context="spawn")
    assert exact(loader) == [record for records in expected for record in records]
    assert [dataset.epoch for dataset in datasets] == [1] * 4


def test_one_config_with_a_lambda_drives_everything(videos, tmp_path):
    config = tmp_path / "config.py"
    config.write_text(
        "from bob.bio.generator import FolderDatabase, LoadVideo\n"
        f"database = FolderDatabase({videos.original_directory!r})\n"
        "load_data = LoadVideo(size=(16, 16))\n"
        "biofile_to_label = lambda file: int(file.client_id[2:])\n"
        "multiple_samples = shuffle = frame_keys = True\n"
        f"cache = {str(tmp_path / 'cache')!r}\n"
    )
    command = Path(sys.executable).with_name("bob-generator")
    report = json.loads(run([command, "inspect", config, "--json"]))
    assert (report["files"], report["records"], report["labels"]) == (6, 95, {"0": 28, "1": 41, "2": 26})
    assert "Cached 6 files" in run([command, "cache", config])
    filled = {path: path.stat().st_size for path in (tmp_path / "cache").iterdir()}

    gen = BioGenerator.from_config(config)
    model = keras.Sequential([keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(3)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    losses = model.fit(as_dataset(gen, 10, keys=False), epochs=2, shuffle=False, verbose=0).history["loss"]
    assert np.isfinite(losses).all() and (gen.epoch, int(model.optimizer.iterations)) == (2, 20)

    loader = DataLoader(BioIterableDataset.from_config(config), 10, num_workers=2, multiprocessing_context="forkserver")
    assert exact(unbatched(loader)) == exact(BioGenerator.from_config(config, cache=None)())
    assert {path: path.stat().st_size for path in (tmp_path / "cache").iterdir()} == filled
