"""Bad files of sound, and bad options. Each error names the file, the cause and a remedy."""

import os
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from sounds import LOSSLESS, LOSSY, Pathless, encode_all, load, voice, write_sphere, write_wav

from bob.bio.generator import Balanced, BioGenerator, BioGeneratorError, LoadAudio, LoadError, ServerError, Shard

CUT_OFF = ("s16.wav", "rf64.wav", "adpcm.wav", "cbr.mp3", "low.mp3", "aac.m4a", "raw.aac", "vorbis.ogg", "silk.opus")
CUT_OFF += ("aac.mp4", "aac.mkv", "pcm.avi", "s16.flac", "s24.flac", "s16.aiff", "s24.w64", "s16.caf", "ulaw.au")


@pytest.fixture(scope="module")
def encoded(ffmpeg, tmp_path_factory):
    formats = {name: (LOSSLESS | LOSSY)[name] for name in CUT_OFF}
    formats |= {"a.voc": "", "live.webm": "-live 1 -cluster_time_limit 300", "aac.ts": "-c:a aac"}
    formats |= {"video.mp4": "-map 1 -map -0 -c:v mpeg4"}
    return encode_all(ffmpeg, tmp_path_factory.mktemp("sounds"), formats, seconds=2.2)


def refusal(path, **options):
    with pytest.raises(LoadError) as raised:
        load(path, **options)
    assert str(path) in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("name", CUT_OFF)
def test_a_cut_off_file_is_refused_whichever_window_is_drawn(encoded, tmp_path, name):
    content = Path(encoded[name]).read_bytes()
    for length in (len(content) - 3, len(content) * 2 // 3 + 1, len(content) // 5 + 1, 30):
        (path := tmp_path / name).write_bytes(content[:length])
        message = refusal(path, seconds=0.01, random_windows=1)
        assert "cut off" in message and "on_error='skip'" in message, message


def test_an_ogg_file_that_lacks_a_page_or_has_a_torn_one(encoded, tmp_path):
    content = Path(encoded["vorbis.ogg"]).read_bytes()
    last_page = content.rindex(b"OggS")
    before_last = content.rindex(b"OggS", 0, last_page)
    torn = content[: last_page - 9] + b"torn" + content[last_page - 5 :]
    cases = (
        (content[:last_page], "cut off"),
        (torn, "damaged"),
        (content[:before_last] + content[last_page:], "damaged"),
    )
    for changed, cause in cases:
        (path := tmp_path / "a.ogg").write_bytes(changed)
        assert cause in refusal(path)


def test_files_that_hold_no_sound(encoded, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("This is no recording.\n")
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    os.mkfifo(tmp_path / "pipe.wav")
    causes = {
        tmp_path / "empty.wav": "it is empty",
        write_wav(tmp_path / "header.wav", voice(0)): "it is empty: it has no samples",
        write_sphere(tmp_path / "header.sph", b"", 0, 1): "it is empty: it has no samples",
        write_sphere(tmp_path / "short.sph", bytes(100), 90, 1): "cut off or damaged: it has 50 of 90 samples",
        tmp_path / "text.wav": "a text file, not sound",
        tmp_path / "a.png": "a PNG image, not sound. Read it with LoadImage",
        tmp_path / "pipe.wav": "not a regular file",
        tmp_path / "missing.wav": "there is no file",
        encoded["video.mp4"]: "a video with no sound. Leave it out",
        encoded["a.voc"]: "in a format which LoadAudio does not read. Convert",
    }
    for path, cause in causes.items():
        assert cause in refusal(path)


def test_a_compressed_sphere_file_is_refused_by_name_and_not_called_damaged(tmp_path):
    message = refusal(write_sphere(tmp_path / "a.sph", b"ajkg\2", 8000, 1, "pcm,embedded-shorten-v2.00"))
    assert "compressed with shorten" in message and "sph2pipe" in message and "damaged" not in message


def test_no_change_to_a_header_gives_anything_but_sound_or_a_clear_error(encoded, tmp_path):
    sphere = write_sphere(tmp_path / "a.sph", bytes(400), 100, 2)
    random = np.random.default_rng(0)
    headers = {"s16.wav": 80, "rf64.wav": 110, "s24.w64": 130, "s16.aiff": 54, "ulaw.au": 24, "s16.flac": 42}
    for path, header_bytes in (*((encoded[name], length) for name, length in headers.items()), (sphere, 160)):
        for _ in range(100):
            content = bytearray(Path(path).read_bytes())
            content[random.integers(header_bytes)] = random.choice([0, 45, 255, random.integers(256)])
            try:
                assert load("any", seconds=0.001, random_windows=1, short="pad", source=lambda _, c=content: c).size
            except LoadError as error:
                assert "Check the file and its loader" not in str(error)


def test_sound_that_changes_its_rate_on_the_way(encoded, tmp_path):
    low, high = (Path(encoded[name]).read_bytes() for name in ("low.mp3", "cbr.mp3"))
    (path := tmp_path / "joined.mp3").write_bytes(low + high[high.index(b"\xff\xfb") :])
    assert "changes from 2 channels at 16000 Hz to 2 at 44100 Hz. Convert" in refusal(path)


def test_joined_mp3_files_are_not_called_damaged(encoded, tmp_path):
    (path := tmp_path / "joined.mp3").write_bytes(2 * Path(encoded["cbr.mp3"]).read_bytes())
    assert "it is several files in a row" in refusal(path)


class Outage(BioGeneratorError):
    pass


@pytest.mark.parametrize("name", CUT_OFF)
@pytest.mark.parametrize(("failure", "raised"), [(ConnectionError, ServerError), (Outage, Outage)])
def test_a_lost_connection_is_not_called_damage(encoded, name, failure, raised):
    blob = Pathless(encoded[name])
    whole = load("any", source=lambda _: blob)
    for after in np.linspace(1, blob.bytes_read, 6):
        blob.bytes_read, blob.fails_after, blob.failure = 0, after, failure
        try:
            assert np.array_equal(load("any", source=lambda _: blob), whole) and after > 1
        except raised as error:
            assert "the server has gone" in str(error)


def test_an_outage_does_not_let_another_file_set_the_rate(mixed_rates):
    blobs = {path: Pathless(path) for path in mixed_rates[2:]}
    blobs[mixed_rates[2]].fails_after, blobs[mixed_rates[2]].failure = 0, Outage
    with pytest.raises(Outage):
        LoadAudio(source=blobs.get)._reader_of_files(False, None, list(blobs))


def test_damage_inside_a_flac_file_costs_only_its_windows(encoded, tmp_path):
    intact, sound = Path(encoded["s16.flac"]).read_bytes(), load(encoded["s16.flac"], seconds=0.25)
    with av.open(encoded["s16.flac"]) as container:
        block = [packet.pos for packet in container.demux()][12]
    for place in (block, block + 100):  # Without its header, FFmpeg would leave the block out.
        (path := tmp_path / "a.flac").write_bytes(intact[:place] + bytes(2) + intact[place + 2 :])
        assert "damaged" in refusal(path)
        gen = BioGenerator(None, [path], LoadAudio(seconds=0.25), None, True, on_error="skip", frame_keys=True)
        windows = {gen.lookup(key)[1]: data for data, _, key in gen()}
        assert len(sound) - 2 <= len(windows) < len(sound)
        assert all(np.array_equal(data, sound[number]) for number, data in windows.items())


@pytest.mark.parametrize("name", ["aac.mkv", "live.webm", "aac.ts"])
def test_damage_that_ffmpeg_passes_over_does_not_shorten_the_sound(encoded, tmp_path, name):
    content = Path(encoded[name]).read_bytes()
    for place in (len(content) // 4, len(content) // 2, len(content) - 2500):
        (path := tmp_path / name).write_bytes(content[:place] + bytes(1200) + content[place + 1200 :])
        assert "damaged" in refusal(path, seconds=0.01, random_windows=1)


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_a_pause_in_a_recording_is_no_damage(ffmpeg, encoded, tmp_path, name):
    pause = ["-af", "asetpts='PTS+gt(T,1)/TB'"]
    ffmpeg("-i", encoded["s16.wav"], "-c:a", "mp2", *pause, path := tmp_path / name)
    assert len(load(path)) >= len(load(encoded["s16.wav"]))


def test_a_channel_that_does_not_exist(encoded):
    for name in ("s16.wav", "aac.m4a"):
        assert "no channel 2, but the channels 0 to 1. Name one" in refusal(encoded[name], channel=2)


def test_no_file_stays_open(encoded, tmp_path):
    (cut := tmp_path / "cut.mp3").write_bytes(Path(encoded["low.mp3"]).read_bytes()[:-3])
    errors = []  # An error keeps alive all that its traceback refers to.
    before = len(os.listdir("/dev/fd"))
    for path in (*encoded.values(), cut):
        for channel in (0, 5):
            try:
                load(path, channel=channel)
            except LoadError as error:
                errors.append(error)
    assert errors and len(os.listdir("/dev/fd")) == before


def test_a_missing_extra_is_named_and_never_skipped(encoded, monkeypatch):
    monkeypatch.setitem(sys.modules, "soxr", None)
    with pytest.raises(ModuleNotFoundError, match=r"soxr is not installed.*'audio' extra"):
        BioGenerator(None, [encoded["s16.wav"]], LoadAudio(8000), on_error="skip")


@pytest.fixture
def mixed_rates(tmp_path):
    rates = [16000, 16000, 16000, 8000, 8000, 8000]
    return [write_wav(tmp_path / f"{n}.wav", voice(0.5, rate, seed=n), rate) for n, rate in enumerate(rates)]


MIXED = r"[345]\.wav.*its sample rate is 8000 Hz, but that of .*0\.wav.* is 16000 Hz.*LoadAudio\(rate=16000\)"
LOADERS = [None, LoadAudio(), LoadAudio(seconds=0.1), LoadAudio(seconds=0.1, random_windows=2)]


@pytest.mark.parametrize("loader", LOADERS)
def test_mixed_rates_are_caught_in_every_order_and_shard(mixed_rates, loader):
    ways = [{"shuffle": shuffle} for shuffle in (False, True, "files", "within", "uniform", Balanced(by=str))]
    ways += [{"shard": Shard(1, 2)}, {"threads": 2}]  # That rank's own files all have one rate.
    for options in ways:
        with pytest.raises(LoadError, match=MIXED):
            list(BioGenerator(None, mixed_rates, loader, None, bool(loader and loader.seconds), **options)())


@pytest.mark.parametrize("loader", LOADERS)
def test_mixed_rates_are_caught_when_all_files_are_cached_and_counted(mixed_rates, tmp_path, loader):
    def stream(paths):
        multiple = bool(loader and loader.seconds)
        return list(BioGenerator(None, paths, loader, None, multiple, shuffle="uniform", cache=tmp_path / "cache")())

    assert stream(mixed_rates[:3]) and stream(mixed_rates[3:])
    with pytest.raises(LoadError, match=MIXED):
        stream(mixed_rates)


def test_mixed_rates_are_caught_in_worker_processes(mixed_rates):
    with pytest.raises(LoadError, match=MIXED):
        list(BioGenerator(None, mixed_rates, LoadAudio(), shard=Shard(1, 2), processes=1)())


def test_the_rate_is_that_of_the_first_file_that_opens(mixed_rates, tmp_path):
    gen = BioGenerator(None, [str(tmp_path / "missing.wav"), *mixed_rates[2:]], LoadAudio(), on_error="skip")
    assert [key.decode() for _, _, key in gen()] == [mixed_rates[2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 0}, "rate=0"),
        ({"rate": 16000.5}, "whole number"),
        ({"rate": 10**9}, "over the limit"),
        ({"rate": 16}, "at least 100"),
        ({"seconds": 32000}, "seconds, not samples"),
        ({"seconds": 1, "hop": 10**400}, "over the limit"),
        ({"seconds": 1, "random_windows": 10**9}, "over the limit"),
        ({"seconds": 0}, "above 0"),
        ({"seconds": "2"}, "above 0"),
        ({"seconds": float("nan")}, "above 0"),
        ({"rate": 100, "seconds": 1, "hop": 0.001}, "less than one sample"),
        ({"hop": 1}, "need seconds"),
        ({"random_windows": 1}, "need seconds"),
        ({"short": "pad"}, "need seconds"),
        ({"seconds": 1, "hop": 1, "random_windows": 1}, "only one"),
        ({"seconds": 1, "short": "loop"}, "'repeat', 'pad', 'skip'"),
        ({"channel": -1}, "at least 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        LoadAudio(**options)


def test_windows_beyond_the_limits(encoded, tmp_path):
    assert "less than one of its samples" in refusal(encoded["s16.wav"], seconds=1e-6)
    assert "over the limit" in refusal(encoded["s16.wav"], seconds=7000, random_windows=1000)
    assert "header is damaged" in refusal(write_wav(tmp_path / "a.wav", voice(0.1), 1 << 30), seconds=2)
