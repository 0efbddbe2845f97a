"""What needs the extra `audio`: `rate`."""

import numpy as np
import pytest
from sounds import LOSSY_TOLERANCE, RESAMPLED_TOLERANCE, check_windows, encode_all, load, voice, write_wav

from bob.bio.generator import BioGenerator, LoadAudio

soxr = pytest.importorskip("soxr")


@pytest.fixture(scope="module")
def encoded(ffmpeg, tmp_path_factory):
    return encode_all(ffmpeg, tmp_path_factory.mktemp("sounds"), {"a.opus": ""})


@pytest.mark.parametrize(("old", "new"), [(44100, 16000), (8000, 16000), (48000, 8000), (16000, 22050), (8001, 8000)])
def test_resampled_windows_are_slices_of_what_soxr_makes_of_the_whole(tmp_path, old, new):
    noise = np.random.default_rng(old).integers(-12000, 12000, (2 * old + 7, 1))
    path = write_wav(tmp_path / "a.wav", noise, old)
    np.testing.assert_allclose(load(path, rate=new), soxr.resample(load(path), old, new), rtol=0, atol=1e-6)
    check_windows(path, RESAMPLED_TOLERANCE, seed=new, trials=4, rate=new)


def test_resampling_keeps_the_range_and_leaves_a_file_of_that_rate_as_it_is(tmp_path, encoded):
    square = write_wav(tmp_path / "a.wav", np.where(voice(0.3) > 0, 32767, -32768))
    assert np.abs(load(square, rate=22050)).max() == 1
    assert np.array_equal(load(square, rate=16000), load(square))
    check_windows(encoded["a.opus"], LOSSY_TOLERANCE, seed=0, trials=2, rate=16000)


@pytest.mark.parametrize("name", ["speech.wav", "hard_to_seek.wav", "nasa.mp3"])
def test_real_recordings_at_another_rate(samples, name):
    check_windows(str(samples / "audio" / name), RESAMPLED_TOLERANCE, seed=2, rate=22050)


def test_a_rate_lets_files_of_all_rates_share_a_batch_and_a_cache(tmp_path):
    paths = []
    for rate in (8000, 16000, 44100):
        tone = 9000 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)
        paths.append(write_wav(tmp_path / f"{rate}.wav", np.rint(tone)[:, np.newaxis], rate))
    loader = LoadAudio(16000, seconds=0.5, random_windows=2)
    plain, cached = (
        next(BioGenerator(None, paths, loader, None, True, cache=c).batches(6))[0] for c in (None, tmp_path)
    )
    assert np.abs(np.fft.rfft(plain)).argmax(axis=1).tolist() == [220] * 6
    np.testing.assert_allclose(cached, plain, rtol=0, atol=RESAMPLED_TOLERANCE)


def test_a_sound_of_less_than_one_new_sample_does_not_become_silence(tmp_path):
    path = write_wav(tmp_path / "a.wav", np.full((2, 1), 9000), 48000)
    assert load(path, rate=8000, seconds=0.01).all()
