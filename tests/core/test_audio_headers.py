"""Headers as all kinds of programs write them. What is intact loads, and what is cut off does not."""

import hashlib
import io
import shutil
import struct

import numpy as np
import pytest
import soundfile
from sounds import Pathless, check_windows, load, voice, write_sphere

from bob.bio.generator import BioGenerator, FolderDatabase, LoadAudio, LoadError, decode_video
from bob.bio.generator._media.audio.opening import open_sound
from bob.bio.generator._storage.blob import FileBlob

VOICE = voice(0.3, 8000, channels=2)
LEFT = VOICE[:, 0] / 32768
ID3_TAG = b"ID3\4\0\0\0\0\1\5" + bytes(133)
SUBTYPES = ("PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")


def written(format="WAV", subtype="PCM_16", endian="FILE", samples=VOICE):
    soundfile.write(file := io.BytesIO(), samples / 32768, 8000, subtype, endian, format)
    return file.getvalue()


def left_channel(content, **options):
    return load("any", channel=0, source=lambda _: content, **options)


def assert_cut_off(content):
    with pytest.raises(LoadError, match="cut off"):
        left_channel(content, seconds=0.001, random_windows=1)


def patched(content, at, layout, value):
    return content[:at] + struct.pack(layout, value) + content[at + struct.calcsize(layout) :]


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "AU", "NIST", "FLAC"])
def test_whatever_libsndfile_writes_loads_alike_from_everywhere(tmp_path, format):
    random = np.random.default_rng(list(format.encode()))
    folder, expected = tmp_path / "voices", {}
    for subtype in (subtype for subtype in SUBTYPES if soundfile.check_format(format, subtype)):
        endian = "BIG" if soundfile.check_format(format, subtype, "BIG") and random.integers(2) else "FILE"
        samples = voice(random.uniform(0.9, 1.2), 8000, random.integers(1, 4), seed=random.integers(99))
        content = written(format, subtype, endian, samples)
        expected[f"{subtype}/a"] = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)[0][:, 0]
        content = ID3_TAG * random.integers(3) + content
        (folder / subtype).mkdir(parents=True)
        (path := folder / subtype / "a.wav").write_bytes(content)
        assert np.array_equal(load(path, channel=0), expected[f"{subtype}/a"]), (subtype, endian)
        assert np.array_equal(left_channel(content), expected[f"{subtype}/a"])
        for length in (len(content) - 9, random.integers(300, len(content) - 9)):
            assert_cut_off(content[:length])
    loader = LoadAudio(seconds=0.2, random_windows=3, channel=0)
    roots = [shutil.make_archive(str(folder), archive, folder) for archive in ("zip", "tar")]
    for root, cache in zip((*roots, folder, folder), (None, None, *[tmp_path / "cache"] * 2), strict=True):
        database = FolderDatabase(root)
        options = {"cache": cache, "record_to_target": lambda record: record.start_sample}
        windows = list(BioGenerator(database, database.objects(), loader, None, True, **options)())
        assert len(windows) == 3 * len(expected)
        assert all(np.array_equal(data, expected[key.decode()][start:][:1600]) for data, start, key in windows)


@pytest.mark.parametrize(
    ("format", "subtype", "endian"),
    [
        ("WAV", "PCM_16", "BIG"),
        ("WAV", "PCM_24", "BIG"),
        ("WAV", "IMA_ADPCM", "BIG"),
        ("WAV", "G721_32", "FILE"),
        ("WAV", "NMS_ADPCM_32", "FILE"),
        ("AIFF", "GSM610", "FILE"),
    ],
)
def test_what_ffmpeg_misreads_is_what_libsndfile_gives(tmp_path, format, subtype, endian):
    (path := tmp_path / "a").write_bytes(written(format, subtype, endian, voice(1, 8000)))
    assert np.array_equal(load(path), soundfile.read(path, 10**5, dtype="float32")[0])
    check_windows(str(path), 0, seed=0, trials=2)


@pytest.mark.parametrize("format", ["WAV", "RF64", "W64", "NIST"])
def test_a_window_costs_the_header_and_its_own_bytes(tmp_path, format):
    (path := tmp_path / "a").write_bytes(written(format, samples=voice(9, 8000)) + b"TAG" + bytes(125))
    blob = Pathless(path)
    assert load("any", seconds=0.1, random_windows=1, source=lambda _: blob).shape == (1, 800)
    assert blob.bytes_read <= 512 + 1024 + 2 * 800
    assert len(load(path)) == 9 * 8000


@pytest.mark.parametrize("block_align", [0, 1, 2, 6, 8])
def test_a_wrong_block_align_is_ignored(block_align):
    assert np.array_equal(left_channel(patched(written(), 32, "<H", block_align)), LEFT)


def test_24_bits_in_4_bytes_must_be_the_high_ones():
    header = patched(written(subtype="PCM_32")[:44], 34, "<H", 24)
    values = (VOICE.astype("<i4") << 8) + 77
    values[:2000] = 0  # Silence does not tell where the bits lie.
    assert np.array_equal(left_channel(header + (values << 8).tobytes()), values[:, 0] / 2**23)
    for other in (values, values & 0xFFFFFF, (values / 2**23).astype("<f4")):
        with pytest.raises(LoadError, match="24 bits in 4 bytes"):
            left_channel(header + other.tobytes())


@pytest.mark.parametrize("length", [0, 0x7FFF0000, 0x7FFFEFFC, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_length_that_was_never_filled_in(length):
    content = patched(patched(written(), 40, "<I", length), 4, "<I", min(length + 36, 0xFFFFFFFF))
    assert np.array_equal(left_channel(content), LEFT)


def test_one_of_a_wav_files_two_lengths_may_be_too_long():
    content = written()
    for at in (4, 40):
        too_long = patched(content, at, "<I", len(content))
        assert np.array_equal(left_channel(too_long), LEFT)
        assert_cut_off(too_long[:-4])


def test_a_length_that_has_wrapped_around_at_4_gib(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(content := written())
    with path.open("r+b") as file:
        file.truncate(len(content) + (1 << 32))
    with open_sound(FileBlob(str(path))) as sound:
        assert sound.length == len(VOICE) + (1 << 30)


def test_the_chunks_after_no_samples_are_no_samples():
    content = written(samples=VOICE[:0]) + b"LIST\4\0\0\0INFO"
    with pytest.raises(LoadError, match="it has no samples"):
        left_channel(patched(content, 4, "<I", len(content) - 8), seconds=1)


def test_compressed_wav_behind_a_tag():
    content = written(subtype="IMA_ADPCM")
    assert np.array_equal(left_channel(ID3_TAG + content), left_channel(content))


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (b"sample_count -i 2400", b"sample_count -i 4800"),
        (b"sample_rate -i 8000", b"sample_rate -r 8000.0"),
        (b"-s3 pcm", b"-s3 PCM"),
    ],
)
def test_odd_sphere_headers(tmp_path, usual, odd):
    write_sphere(path := tmp_path / "a.sph", b"", len(VOICE), 2)
    header = path.read_bytes()
    assert usual in header
    content = header.replace(usual, odd)[:1024] + VOICE.tobytes()
    assert np.array_equal(left_channel(content), LEFT)
    assert_cut_off(content[:-400])


def test_a_sphere_file_that_states_no_channels_has_one(tmp_path):
    write_sphere(path := tmp_path / "a.sph", VOICE[:, 0].tobytes(), len(VOICE), 1)
    assert np.array_equal(left_channel(path.read_bytes().replace(b"channel_count", b"session_count")), LEFT)


def checksum(content, bits, polynomial):
    remainder = int.from_bytes(content, "big") << bits
    while (shift := remainder.bit_length() - bits - 1) >= 0:
        remainder ^= polynomial << shift
    return remainder.to_bytes(bits // 8, "big")


def flac_of(values, bits, block=192):
    """Neither library writes these depths. The blocks are stored verbatim, and leave the depth to the file's header."""
    stream = (((8000 << 8) + bits - 1) << 36) + len(values)
    content = struct.pack(">4sIHH6xQ16x", b"fLaC", (1 << 31) + 34, block, block, stream)
    for number, row in enumerate(values.reshape(-1, block)):
        frame = b"\xff\xf8\x10\0" + bytes([number])
        packed = np.packbits(row[:, np.newaxis] >> np.arange(bits)[::-1] & 1)
        frame += checksum(frame, 8, 0x107) + b"\2" + packed.tobytes()
        content += frame + checksum(frame, 16, 0x18005)
    return content


@pytest.mark.parametrize("bits", [12, 20, 32])
def test_flac_of_a_depth_that_libsndfile_lacks(bits):
    values = VOICE[: 12 * 192, 0].astype(np.int64) << bits >> 16
    content = flac_of(values, bits)
    assert np.array_equal(left_channel(content), values / 2 ** (bits - 1))
    assert_cut_off(content[:-5])
    assert_cut_off(content[: len(flac_of(values[: 7 * 192], bits))])


def test_a_flac_file_in_whose_middle_libsndfile_fails(samples):
    content = (samples / "audio" / "asvspoof2021.flac").read_bytes()
    windows = left_channel(content, seconds=0.064)
    assert hashlib.md5((windows * 32768).astype("<i2").tobytes()).digest() == content[26:42]


@pytest.mark.parametrize("read", [left_channel, decode_video])
def test_the_broadcast_flag_voids_the_length_of_an_asf_file(ffmpeg, tmp_path, read):
    inputs = "-f lavfi -i sine=d=2 -f lavfi -i testsrc=d=2:s=64x48:r=10"
    ffmpeg(*inputs.split(), "-c:a", "wmav2", "-c:v", "wmv2", path := tmp_path / "a.asf")
    content = path.read_bytes()
    data_at = int.from_bytes(content[16:24], "little")
    packets_end = data_at + int.from_bytes(content[data_at + 16 : data_at + 24], "little")
    too_long = patched(content[:packets_end], data_at + 16, "<Q", 1 << 33)
    live = patched(too_long, content.index(bytes.fromhex("a1dcab8c47a9")) + 88, "<I", 1)
    assert np.array_equal(read(live), read(content))
    for cut in (too_long, live[:-1000]):
        with pytest.raises(LoadError, match="cut off"):
            read(cut)
