import random
from unittest import mock

import numpy as np
import pytest
from sounds import voice, write_wav
from streams import exact

from bob.bio.generator import Augment, BioGenerator, LoadAudio


@pytest.fixture
def library():
    """It is imported here, so that only the process that runs these tests spends the time."""
    import audiomentations

    # It loads files with librosa, whose import would compile functions that play no part in that.
    with mock.patch("numba.guvectorize"), mock.patch("numba.vectorize"):
        import librosa.core.audio
        import librosa.util.utils  # noqa: F401

    return audiomentations


@pytest.fixture
def stream(tmp_path):
    write_wav(tmp_path / "a.wav", voice(1, 8000), 8000)

    def stream(transforms, loader=None, multiple_samples=False, **options):
        arguments = None, [tmp_path / "a.wav"], loader, None, multiple_samples
        return BioGenerator(*arguments, transform=Augment(transforms), **options)

    return stream


def test_noise_and_rooms_follow_the_seed_in_any_order(library, stream, tmp_path):
    for number in range(3):
        write_wav(tmp_path / f"noise/{number}.wav", voice(0.5, 8000, seed=number + 1), 8000)
    effects = library.AddBackgroundNoise(tmp_path / "noise", p=1), library.ApplyImpulseResponse(tmp_path / "noise", p=1)
    pipeline = library.Compose([library.OneOf(effects), library.AddGaussianNoise(p=1)])
    arguments = pipeline, LoadAudio(seconds=0.125), True
    before = random.getstate()
    first = exact(stream(*arguments)())
    assert random.getstate() == before
    assert sorted(first) == sorted(exact(stream(*arguments, shuffle=True)()))
    assert set(first).isdisjoint(exact(stream(*arguments, seed=1)()))


def test_a_worker_process_gives_the_same(library, stream):
    arguments = library.Compose([library.AddGaussianNoise(p=1), library.Shift(p=1)]), LoadAudio(seconds=0.25), True
    assert exact(stream(*arguments, processes=1)()) == exact(stream(*arguments, processes=0)())


@pytest.mark.parametrize(("loader", "rate"), [(None, 8000), (LoadAudio(), 8000), (LoadAudio(16000), 16000)])
def test_it_is_told_the_rate(library, stream, loader, rate):
    told = library.Lambda(lambda samples, sample_rate: np.full_like(samples, sample_rate), p=1)
    assert next(stream(told, loader)())[0].tolist() == [rate] * rate


def test_stacked_windows_are_no_channels(library, stream):
    loader = LoadAudio(seconds=0.25)
    louder, plain = (next(stream(library.Gain(p=p), loader)())[0] for p in (1, 0))
    assert len(set(np.round(louder.std(axis=1) / plain.std(axis=1), 3))) == 4


def test_an_unknown_rate_is_an_error(library, stream):
    with pytest.raises(TypeError, match="needs the sample rate"):
        next(stream(library.Gain(), lambda database, file: np.zeros(9, np.float32))())
