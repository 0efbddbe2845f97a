"""The samples of bob.bio.spear, made by its own transformers."""

import importlib.util
import sys

import numpy as np
import pytest
from sounds import load, voice, write_sphere, write_wav

from bob.bio.generator import BioGenerator, CombinedDatabase, LoadAudio, LoadError

# torchaudio has no build for the torch that the tests use. bob.bio.spear needs only this of it to load a file.
_TORCHAUDIO = """
import soundfile, torch

def load(path):
    data, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return torch.from_numpy(data.T), rate
"""


@pytest.fixture(scope="module")
def samples_of(tmp_path_factory):
    """Gives samples as a protocol's rows become them."""
    pipelines = pytest.importorskip("bob.pipelines")
    pytest.importorskip("soxr")
    with pytest.MonkeyPatch.context() as patch:
        lacks_torchaudio = importlib.util.find_spec("torchaudio") is None
        if lacks_torchaudio:
            modules = tmp_path_factory.mktemp("modules")
            (modules / "torchaudio.py").write_text(_TORCHAUDIO)
            patch.syspath_prepend(modules)
        utils = pytest.importorskip("bob.bio.spear.database.utils")
    if lacks_torchaudio:
        sys.modules.pop("torchaudio", None)  # Other libraries must not find it.

    def samples_of(folder, extension, rows, **options):
        listed = [pipelines.Sample(None, **{"subject_id": "s", "key": row["path"], **row}) for row in rows]
        return utils.create_sample_loader(str(folder), extension, **options).transform(listed)

    return samples_of


@pytest.fixture
def call(tmp_path):
    """The two sides of a telephone call, in one file."""
    sides = voice(1, 8000, 2)
    write_sphere(tmp_path / "call.sph", sides.tobytes(), len(sides), 2)
    return sides


ROWS = [{"path": "call", "key": f"call-{side}", "channel": side} for side in "01"]


def test_each_sample_reads_its_channel_and_only_the_default_loader_keeps_bobs_scale(samples_of, tmp_path, call):
    samples = samples_of(tmp_path, ".sph", ROWS)
    default, ours = (BioGenerator(None, samples, loader) for loader in (None, LoadAudio()))
    for side, (bobs, _, _), (scaled, _, _) in zip(call.T, default(), ours(), strict=True):
        assert np.array_equal(bobs, side) and np.array_equal(scaled * 32768, side)
    assert np.array_equal(LoadAudio(channel=0)(None, samples[1]) * 32768, call[:, 0])


def test_windows_of_both_sides_through_threads_and_a_cache(samples_of, tmp_path, call):
    samples = samples_of(tmp_path, ".sph", ROWS, annotations_path=str(tmp_path))
    options = {"threads": 2, "cache": tmp_path / "cache", "record_to_target": lambda record: record.start_sample}
    gen = BioGenerator(None, samples, LoadAudio(seconds=0.25, random_windows=2), None, True, **options)
    records = [*gen(), *gen()]
    assert len(records) == 8
    for data, start, key in records:
        assert np.array_equal(data * 32768, call[start : start + 2000, int(key[-1:])])


def test_samples_keep_their_channel_in_a_combined_database(samples_of, tmp_path, call):
    combined = CombinedDatabase({"calls": (None, samples_of(tmp_path, ".sph", ROWS))})
    sides = [data * 32768 for data, _, _ in BioGenerator(combined, combined.objects(), LoadAudio())()]
    assert np.array_equal(sides, call.T)


def test_what_the_database_forces(samples_of, tmp_path, call):
    path, rows = tmp_path / "call.sph", [{"path": "call"}]
    (plain,), (forced,) = (
        samples_of(tmp_path, ".sph", rows, **o) for o in ({}, {"force_channel": 1, "force_sample_rate": 16000})
    )
    assert np.array_equal(LoadAudio()(None, plain) * 32768, call.mean(axis=1))
    assert forced.rate == 16000 and np.array_equal(LoadAudio()(None, forced), load(path, rate=16000, channel=1))
    assert np.array_equal(LoadAudio(8000)(None, forced) * 32768, call[:, 1])


def test_mixed_rates_and_a_missing_channel(samples_of, tmp_path):
    for rate in (8000, 16000):
        write_wav(tmp_path / f"{rate}.wav", voice(0.5, rate), rate)
    rows = [{"path": "8000"}, {"path": "16000"}]
    with pytest.raises(LoadError, match=r"16000.*sample rate is 16000 Hz.*rate=8000"):
        list(BioGenerator(None, samples_of(tmp_path, ".wav", rows), LoadAudio())())
    forced = samples_of(tmp_path, ".wav", rows, force_sample_rate=16000)
    assert next(BioGenerator(None, forced, LoadAudio(seconds=0.5), None, True).batches(2))[0].shape == (2, 8000)
    with pytest.raises(LoadError, match=r"names channel 1, but it has only channel 0.*channel=0"):
        BioGenerator(None, samples_of(tmp_path, ".wav", [{"path": "8000", "channel": "1"}]), LoadAudio())


def test_a_sample_that_loads_by_other_code_needs_a_source(tmp_path, call):
    pipelines = pytest.importorskip("bob.pipelines")
    sample = pipelines.DelayedSample(lambda: np.zeros(9), key="call", channel=1)
    with pytest.raises(LoadError, match=r"'call'.*code of its own.*source="):
        LoadAudio()(None, sample)
    assert np.array_equal(LoadAudio(source=lambda one: tmp_path / f"{one.key}.sph")(None, sample) * 32768, call[:, 1])
