"""What needs the extra `audio`: FLAC, AIFF and `rate`."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from sounds import (
    LOSSY_TOLERANCE,
    RESAMPLED_TOLERANCE,
    Pathless,
    by_ffmpeg,
    check_windows,
    encode_all,
    load,
    voice,
    write_wav,
)

from bob.bio.generator import BioGenerator, FolderDatabase, LoadAudio, LoadError

soundfile, soxr = pytest.importorskip("soundfile"), pytest.importorskip("soxr")

FORMATS = {"s16.flac": "", "s24.flac": "-sample_fmt s32", "s16.aiff": ""}


@pytest.fixture(scope="module")
def encoded(ffmpeg, tmp_path_factory):
    return encode_all(ffmpeg, tmp_path_factory.mktemp("sounds"), FORMATS | {"a.opus": ""})


@pytest.mark.parametrize("name", FORMATS)
def test_files_equal_the_ffmpeg_programs_and_windows_the_whole_file(ffmpeg, encoded, name):
    assert np.array_equal(load(encoded[name], channel=1), by_ffmpeg(ffmpeg, encoded[name], 1))
    check_windows(encoded[name], 0, seed=0, trials=6)
    check_windows("any", 0, seed=1, source=lambda _: Pathless(encoded[name]))


@pytest.mark.parametrize(
    ("format", "subtype"),
    [
        ("WAVEX", "PCM_24"),
        ("WAVEX", "FLOAT"),
        ("RF64", "PCM_16"),
        ("NIST", "PCM_16"),
        ("NIST", "ULAW"),
        ("FLAC", "PCM_S8"),
    ],
)
def test_files_that_libsndfile_wrote(tmp_path, format, subtype):
    soundfile.write(path := tmp_path / "a", voice(0.3, channels=3) / 32768, 16000, subtype, format=format)
    assert np.array_equal(load(path, channel=2), soundfile.read(path, dtype="float32")[0][:, 2])


def test_a_window_of_a_flac_file_reads_a_part_of_it(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", voice(40), 16000)
    blob = Pathless(path)
    load("any", seconds=0.1, random_windows=1, source=lambda _: blob)
    assert blob.bytes_read < blob.size() / 4


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_off_file_is_refused_whichever_window_is_drawn(encoded, tmp_path, name):
    content = Path(encoded[name]).read_bytes()
    for length in (len(content) - 3, len(content) // 2, 60, 20):
        (path := tmp_path / name).write_bytes(content[:length])
        with pytest.raises(LoadError, match=rf"{name}.*cut off.*on_error='skip'"):
            load(path, seconds=0.01, random_windows=1)


def test_damage_inside_a_flac_file_costs_only_its_windows(encoded, tmp_path):
    content = bytearray(Path(encoded["s16.flac"]).read_bytes())
    content[len(content) // 2] ^= 0xFF
    (path := tmp_path / "a.flac").write_bytes(content)
    with pytest.raises(LoadError, match="damaged between"):
        load(path)
    sound = load(encoded["s16.flac"], seconds=0.25)
    gen = BioGenerator(None, [path], LoadAudio(seconds=0.25), None, True, on_error="skip", frame_keys=True)
    windows = {gen.lookup(key)[1]: data for data, _, key in gen()}
    assert len(sound) - 2 <= len(windows) < len(sound)
    assert all(np.array_equal(data, sound[number]) for number, data in windows.items())


def test_a_lost_connection_is_not_called_damage(encoded):
    for after in (500, 9000, 60000):
        blob = Pathless(encoded["s16.flac"])
        blob.fails_after = after
        with pytest.raises(LoadError, match="the server has gone"):
            load("any", source=lambda _, blob=blob: blob)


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


def test_flac_in_a_zip(encoded, tmp_path):
    with zipfile.ZipFile(tmp_path / "voices.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(encoded["s16.flac"], "s1/a.flac")
        archive.write(encoded["s24.flac"], "s2/a.flac")
    database = FolderDatabase(tmp_path / "voices.zip")
    windows, _, _ = next(BioGenerator(database, database.objects(), LoadAudio(seconds=1))())
    assert np.array_equal(windows.ravel(), load(encoded["s16.flac"])[:48000])
