"""Every format that needs no extra: against the ffmpeg program, and windows against the whole file."""

import shutil
import struct
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from sounds import (
    LOSSLESS,
    LOSSY,
    LOSSY_TOLERANCE,
    Pathless,
    by_ffmpeg,
    check_windows,
    encode_all,
    load,
    voice,
    write_sphere,
    write_wav,
)

from bob.bio.generator import BioGenerator, FolderDatabase, LoadAudio
from bob.bio.generator._base.memo import Memo
from bob.bio.generator._media.audio import packet_index, seeking
from bob.bio.generator._media.audio.opening import open_sound
from bob.bio.generator._storage.blob import FileBlob

FORMATS = LOSSLESS | LOSSY
DECODED_FROM_THE_START = ("adpcm.wav", "wma.asf")


@pytest.fixture(scope="module")
def encoded(ffmpeg, tmp_path_factory):
    return encode_all(ffmpeg, tmp_path_factory.mktemp("sounds"), FORMATS | {"noise.m4a": "", "eight.m4a": "-ac 8"})


@pytest.fixture
def as_if_long(monkeypatch):
    """Short files then take the ways of long ones: they seek, and are decoded in several parts."""
    monkeypatch.setattr(packet_index, "_MOST_KEPT_BYTES", 0)
    monkeypatch.setattr(packet_index, "_NEAR_PACKETS", 16)
    monkeypatch.setattr(seeking, "_PACKETS_AT_ONCE", 7)
    monkeypatch.setattr(seeking, "_AAC_RESTART_PACKETS", 20)


@pytest.mark.parametrize("name", FORMATS)
def test_a_whole_file_is_what_the_ffmpeg_program_decodes(ffmpeg, encoded, name):
    ours, theirs = load(encoded[name], channel=1), by_ffmpeg(ffmpeg, encoded[name], 1)
    # FFmpeg's versions differ in whether they trim the padding in a container's last packet.
    assert abs(len(ours) - len(theirs)) <= (0 if name in LOSSLESS or name.endswith(("mp3", "ogg", "opus")) else 2048)
    common = min(len(ours), len(theirs))
    np.testing.assert_allclose(ours[:common], theirs[:common], rtol=0, atol=0 if name in LOSSLESS else LOSSY_TOLERANCE)


@pytest.mark.parametrize("name", FORMATS)
def test_windows_are_slices_of_the_whole_file(encoded, name):
    check_windows(encoded[name], 0 if name in LOSSLESS else LOSSY_TOLERANCE, seed=list(FORMATS).index(name), trials=2)


@pytest.mark.parametrize("name", FORMATS)
def test_reads_in_any_order_from_a_long_file_with_no_path(encoded, name, request):
    whole = load(encoded[name])
    request.getfixturevalue("as_if_long")
    random, memo, blob = np.random.default_rng(len(name)), Memo(1 << 20), Pathless(encoded[name])
    for _ in range(2):  # The second opening is served by the memo.
        with open_sound(blob, memo) as sound:
            assert sound.length == len(whole)
            for start in [len(whole) - 1, 0, *random.integers(len(whole), size=3).tolist(), len(whole) - 3000]:
                stop = min(len(whole), start + 1 + int(random.integers(sound.rate)))
                tolerance = 0 if name in LOSSLESS else LOSSY_TOLERANCE
                np.testing.assert_allclose(sound.read(start, stop, None), whole[start:stop], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["speech.wav", "hard_to_seek.wav", "nasa.mp3", "asvspoof2021.flac"])
def test_real_recordings(ffmpeg, samples, name):
    path, tolerance = str(samples / "audio" / name), LOSSY_TOLERANCE if name.endswith("mp3") else 0
    np.testing.assert_allclose(load(path, channel=0), by_ffmpeg(ffmpeg, path), rtol=0, atol=tolerance)
    check_windows(path, tolerance, seed=1, trials=4)


def test_the_padding_of_an_ogg_file_is_trimmed_after_a_seek_too(ffmpeg, samples, tmp_path, as_if_long):
    ffmpeg("-i", samples / "audio" / "speech.wav", path := str(tmp_path / "speech.ogg"))
    with open_sound(FileBlob(path)) as sound:
        assert sound.length == 77760
        for start in range(77000, 40000, -4000):
            assert len(sound.read(start, 77760, None)) == 77760 - start


def test_the_noise_that_aac_makes_up_is_the_same_in_a_window_however_it_is_reached(ffmpeg, encoded, as_if_long):
    path = encoded["noise.m4a"]
    whole, theirs = load(path, channel=0), by_ffmpeg(ffmpeg, path)
    difference = np.abs(whole[:50000] - theirs[:50000])
    assert difference[:19000].max() < 1e-6 < 1e-3 < difference.max(), "the noise is FFmpeg's until the first restart"
    assert np.std(whole) == pytest.approx(np.std(theirs), rel=0.01)
    check_windows(path, 0, seed=0, trials=4)
    with open_sound(FileBlob(path)) as sound:
        for start in np.random.default_rng(0).integers(len(whole) - 9000, size=20).tolist():
            assert np.array_equal(sound.read(start, start + 9000, 0), whole[start : start + 9000])


def test_opus_in_a_narrow_band_and_opus_that_changes_its_band(ffmpeg, encoded, tmp_path):
    ffmpeg("-i", encoded["s16.wav"], "-t", 1.5, "-ar", 8000, "-b:a", "12k", narrow := tmp_path / "narrow.opus")
    paths = [narrow]
    for number, parts in enumerate([(narrow, encoded["silk.opus"]), (encoded["silk.opus"], encoded["celt.opus"]) * 2]):
        (tmp_path / "list").write_text("".join(f"file '{part}'\n" for part in parts))
        paths.append(tmp_path / f"{number}.mka")
        ffmpeg("-f", "concat", "-safe", 0, "-i", tmp_path / "list", "-c", "copy", paths[-1])
    assert len(load(narrow)) == len(by_ffmpeg(ffmpeg, narrow))
    for path in paths:
        check_windows(str(path), LOSSY_TOLERANCE, seed=0, trials=2)


def test_of_several_streams_the_one_that_the_ffmpeg_program_takes(ffmpeg, encoded, tmp_path):
    streams = "-map 0 -map 0 -c:a flac -ar:a:0 8000 -disposition:a:0 0 -disposition:a:1 default"
    ffmpeg("-i", encoded["s16.wav"], *streams.split(), path := tmp_path / "a.mka")
    assert np.array_equal(load(path), load(encoded["s16.wav"]))


@pytest.mark.parametrize("name", [name for name in LOSSY if name not in DECODED_FROM_THE_START])
def test_a_window_decodes_only_a_part_of_the_file(encoded, name, monkeypatch):
    monkeypatch.setattr(seeking, "_AAC_RESTART_PACKETS", 10)
    decoded = []

    class Counting:
        def __init__(self, decoder):
            self._decoder = decoder

        def decode(self, packet):
            frames = self._decoder.decode(packet)
            decoded.extend(frame.samples / frame.sample_rate for frame in frames)
            return frames

    new_decoder = seeking.SeekingSound._new_decoder
    monkeypatch.setattr(seeking.SeekingSound, "_new_decoder", lambda sound: Counting(new_decoder(sound)))
    assert load(encoded[name], seconds=0.1, random_windows=1).ndim == 2
    assert 0.1 <= sum(decoded) < 2.3  # of 3.3 s, and that includes the first and the last packets


def test_a_window_of_a_wav_file_reads_only_its_own_bytes(encoded):
    blob = Pathless(encoded["s16.wav"])
    load("any", seconds=0.1, random_windows=1, source=lambda _: blob)
    assert blob.bytes_read <= 512 + 1600 * 4


def test_a_window_of_a_flac_file_reads_a_part_of_it(tmp_path):
    soundfile.write(tmp_path / "a.flac", voice(40), 16000)
    blob = Pathless(tmp_path / "a.flac")
    load("any", seconds=0.1, random_windows=1, source=lambda _: blob)
    assert blob.bytes_read < blob.size() / 4


def test_the_mean_of_all_channels(ffmpeg, encoded):
    for name, channels in (("s16.wav", 2), ("u8.wav", 2), ("alac.m4a", 2), ("eight.m4a", 8)):
        each = [load(encoded[name], channel=channel) for channel in range(channels)]
        np.testing.assert_allclose(load(encoded[name]), np.mean(each, axis=0), atol=1e-6)
        assert not np.array_equal(each[0], each[1])


@pytest.mark.parametrize(
    ("coding", "width", "order"),
    [("pcm", 2, "01"), ("pcm", 2, "10"), ("pcm", 3, "210"), ("pcm", 1, "1"), ("ulaw", 1, "1"), ("alaw", 1, "1")],
)
def test_sphere_files(ffmpeg, tmp_path, coding, width, order):
    content = np.random.default_rng(0).bytes(9000 * 2 * width)
    path = write_sphere(tmp_path / "a.sph", content, 9000, 2, coding, width, order)
    raw = {"ulaw": "mulaw", "alaw": "alaw"}.get(coding) or {"1": "s8", "01": "s16le", "10": "s16be", "210": "s24be"}[
        order
    ]
    (tmp_path / "raw").write_bytes(content)
    theirs = np.frombuffer(ffmpeg("-f", raw, "-i", tmp_path / "raw", "-f", "f32le", "-"), "<f4").reshape(-1, 2)
    assert np.array_equal(load(path, channel=1), theirs[:, 1])
    if width == 2 or coding != "pcm":
        assert np.array_equal(load(path, channel=0), by_ffmpeg(ffmpeg, path))
    check_windows(path, 0, seed=width, trials=2)


def test_timits_sphere_files_are_named_wav_and_state_no_coding(tmp_path):
    samples = voice(0.2)
    path = Path(write_sphere(tmp_path / "SA1.WAV", samples.tobytes(), len(samples), 1, rate=16000))
    path.write_bytes(path.read_bytes().replace(b"sample_coding -s3 pcm", b"speaker_id -s5 fcjf0 "))
    ((data, _, _),) = BioGenerator(None, [str(path)])()
    assert np.array_equal(data * 32768, samples[:, 0])


@pytest.mark.parametrize("format", ["wav", "flac", "w64", "aiff", "caf", "au"])
def test_a_file_that_was_written_to_a_pipe_states_no_length(ffmpeg, encoded, tmp_path, format):
    (path := tmp_path / f"piped.{format}").write_bytes(ffmpeg("-i", encoded["s16.wav"], "-f", format, "-"))
    assert np.array_equal(load(path), load(encoded["s16.wav"]))
    check_windows(str(path), 0, seed=0, trials=2)


def test_chunks_around_a_wav_files_samples_are_no_sound(tmp_path):
    samples = voice(0.1)
    plain = Path(write_wav(tmp_path / "a.wav", samples)).read_bytes()
    before, after = b"junk" + struct.pack("<I", 1001) + bytes(1002), b"LIST" + struct.pack("<I", 4) + b"INFO"
    unfinished = plain[:4] + bytes(4) + plain[8:40] + bytes(4) + plain[44:]
    for content in (plain[:12] + before + plain[12:] + after, unfinished):
        assert np.array_equal(load("any", source=lambda _, content=content: content) * 32768, samples[:, 0])


def test_tags_around_an_mp3_files_frames_are_no_sound(encoded):
    for name in ("cbr.mp3", "low.mp3"):
        plain = Path(encoded[name]).read_bytes()
        for tag in (b"TAG" + bytes(125), b"LYRICSBEGIN" + b"la " * 50 + b"000161LYRICS200"):
            assert np.array_equal(load("any", source=lambda _, tagged=plain + tag: tagged), load(encoded[name]))


def test_a_video_that_was_cut_without_decoding(ffmpeg, encoded, tmp_path, as_if_long):
    ffmpeg("-ss", 0.77, "-i", encoded["aac.mp4"], "-t", 2, "-c", "copy", path := str(tmp_path / "cut.mp4"))
    with av.open(path) as container:
        theirs = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert np.array_equal(load(path, channel=0), theirs)
    check_windows(path, LOSSY_TOLERANCE, seed=0, trials=2)


def test_only_floats_that_were_stored_may_leave_the_range(ffmpeg, tmp_path):
    square = write_wav(tmp_path / "square.wav", np.where(voice(0.3) > 0, 32767, -32768))
    ffmpeg("-i", square, tmp_path / "a.mp3", "-af", "volume=2", "-c:a", "pcm_f32le", tmp_path / "loud.wav")
    assert by_ffmpeg(ffmpeg, tmp_path / "a.mp3").max() > 1 == load(tmp_path / "a.mp3").max()
    assert load(tmp_path / "loud.wav").min() == -2


def test_a_mixed_set_of_formats_shuffles_without_loss(encoded):
    paths = [encoded[name] for name in ("s24.wav", "vbr.mp3", "aac.mp4", "vorbis.ogg", "adpcm.wav")]
    options = {"load_data": LoadAudio(seconds=0.25), "multiple_samples": True, "frame_keys": True}
    in_order = {key: data for data, _, key in BioGenerator(None, paths, **options)()}
    for shuffle in (True, "uniform"):
        shuffled = list(BioGenerator(None, paths, **options, shuffle=shuffle, memory=1 << 20)())
        assert sorted(key for _, _, key in shuffled) == sorted(in_order)
        assert all(np.array_equal(data, in_order[key]) for data, _, key in shuffled)


@pytest.mark.parametrize("archive", ["zip", "tar"])
def test_an_archive_gives_what_its_folder_gives(encoded, tmp_path, archive):
    for speaker, name in enumerate(("s16.wav", "vbr.mp3", "aac.m4a", "vorbis.ogg")):
        (folder := tmp_path / "voices" / str(speaker)).mkdir(parents=True)
        shutil.copy(encoded[name], folder)

    def stream(root, *arguments):
        database = FolderDatabase(root)
        return [(key, data.tobytes()) for data, _, key in BioGenerator(database, database.objects(), *arguments)()]

    packed = shutil.make_archive(str(tmp_path / "voices"), archive, tmp_path / "voices")
    for arguments in ((), (LoadAudio(seconds=0.5, random_windows=2), None, True)):
        assert stream(packed, *arguments) == stream(tmp_path / "voices", *arguments) != []
