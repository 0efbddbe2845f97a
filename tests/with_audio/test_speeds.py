import numpy as np
import pytest
from sounds import load, voice, write_wav
from streams import check_resumes, exact

from bob.bio.generator import BioGenerator, BioGeneratorError, KaldiDatabase, LoadAudio, ManifestDatabase

SPEEDS = (0.9, 1.0, 1.1)


def tone(times):
    return 0.5 * np.sin(2 * np.pi * 200 * times**2)


@pytest.fixture
def stream(tmp_path):
    write_wav(tmp_path / "a.wav", np.rint(32768 * tone(np.arange(24000) / 8000)).astype(np.int16)[:, None], 8000)
    database = ManifestDatabase.from_rows([{"path": "a.wav", "start": 1, "end": 2}], tmp_path)

    def stream(multiple_samples=True, cache=None, **changes):
        loader = LoadAudio(**{"seconds": 0.25, "random_windows": 20, "speeds": SPEEDS} | changes)
        options = {"cache": cache, "record_to_target": lambda r: (r.times, 1 if r.speed is None else r.speed)}
        return BioGenerator(database, database.objects(), loader, None, multiple_samples, **options)

    return stream


def test_a_window_is_played_at_the_speed_that_it_tells(stream):
    records = list(stream()())
    assert {speed for _, (_, speed), _ in records} == set(np.float32(SPEEDS))
    for data, (start, speed), _ in records:
        assert 1 <= start <= 2.0002 - 0.25 * speed
        # A start is told to half a sample, and the filter rings at the segment's ends.
        np.testing.assert_allclose(data[50:-50], tone(start + speed * np.arange(2000) / 8000)[50:-50], atol=0.17)


def test_they_are_the_same_however_they_are_read(stream, tmp_path):
    records = list(stream()())
    for _ in range(2):
        np.testing.assert_equal(list(stream(cache=tmp_path / "cache")()), records)
    ((data, (_, speeds), _),) = stream(False)()
    np.testing.assert_equal(data, np.stack([window for window, _, _ in records]))
    np.testing.assert_allclose(speeds, [speed for _, (_, speed), _ in records])
    np.testing.assert_equal(list(stream(speeds=[1])()), list(stream(speeds=None)()))


def test_they_resume_and_change_with_the_epoch(tmp_path):
    write_wav(tmp_path / "a.wav", voice(1))
    loader = LoadAudio(seconds=0.1, random_windows=4, speeds=SPEEDS)
    check_resumes(make := lambda: BioGenerator(None, [tmp_path / "a.wav"], loader, None, True, shuffle=True))
    gen = make()
    assert sorted(exact(gen())) != sorted(exact(gen()))


def test_the_fastest_speed_decides_what_is_short(stream):
    assert {data.shape for data, _, _ in stream(seconds=0.95)()} == {(7600,)}
    assert len(list(stream(seconds=0.9, short="skip")())) == 20
    with pytest.raises(BioGeneratorError, match="yields a record"):
        list(stream(seconds=0.95, short="skip")())


@pytest.mark.parametrize("speeds", [1.1, (), (90, 100), ["1"], [float("nan")]])
def test_bad_speeds(speeds):
    with pytest.raises(ValueError, match="List factors"):
        LoadAudio(seconds=1, random_windows=1, speeds=speeds)
    with pytest.raises(ValueError, match="needs random_windows"):
        LoadAudio(seconds=1, speeds=SPEEDS)


def test_a_kaldi_command_gives_its_rate(tmp_path):
    write_wav(tmp_path / "a.wav", voice(1))
    (tmp_path / "wav.scp").write_text("a sox a.wav -t wav -r 8000 - |")
    (tmp_path / "utt2spk").write_text("a ann")
    database = KaldiDatabase(tmp_path, tmp_path)
    np.testing.assert_equal(next(BioGenerator(database, database.objects())())[0], load(tmp_path / "a.wav", rate=8000))
