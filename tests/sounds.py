"""Small files of sound in every format, and what the tests of sound share."""

import io
import wave
from pathlib import Path

import numpy as np

from bob.bio.generator import BioGenerator, LoadAudio
from bob.bio.generator._storage.blob import Blob

_VIDEO = "-map 1 -c:v mpeg4 "
# For each file's name, the options with which ffmpeg writes it.
LOSSLESS = {
    "u8.wav": "-c:a pcm_u8",
    "s16.wav": "",
    "s24.wav": "-c:a pcm_s24le",
    "s32.wav": "-c:a pcm_s32le",
    "f32.wav": "-c:a pcm_f32le",
    "f64.wav": "-c:a pcm_f64le",
    "ulaw.wav": "-c:a pcm_mulaw",
    "alaw.wav": "-c:a pcm_alaw",
    "rf64.wav": "-rf64 always",
    "s16.flac": "",
    "s24.flac": "-sample_fmt s32",
    "s16.aiff": "",
    "s24.w64": "-c:a pcm_s24le",
    "s16.caf": "",
    "ulaw.au": "-c:a pcm_mulaw",
    "adpcm.wav": "-c:a adpcm_ms",
    "alac.m4a": "-c:a alac",
    "flac.ogg": "-c:a flac",
    "pcm.avi": _VIDEO + "-c:a pcm_s16le",
    "pcm.mov": _VIDEO + "-c:a pcm_s24be",
    "flac.mkv": _VIDEO + "-c:a flac",
}
LOSSY = {
    "cbr.mp3": "-ar 44100",
    "vbr.mp3": "-q:a 9",
    "low.mp3": "-b:a 8k -write_xing 0",
    "aac.m4a": "-aac_pns 0",
    "raw.aac": "-aac_pns 0",
    "vorbis.ogg": "-c:a libvorbis",
    "celt.opus": "-b:a 96k -frame_duration 10",
    "silk.opus": "-b:a 12k -application voip",
    "aac.mp4": _VIDEO + "-aac_pns 0",
    "aac.mkv": _VIDEO + "-c:a aac -aac_pns 0",
    "mp2.ts": _VIDEO + "-c:a mp2",
    "mp3.avi": _VIDEO + "-c:a mp3",
    "ac3.mkv": _VIDEO + "-c:a ac3 -ar 32000",
    "wma.asf": "-c:a wmav2",
    "vorbis.webm": "-c:a libvorbis -ar 44100",
    "opus.webm": "-c:a libopus -ar 48000",
}
#: What the manual promises of a window, against the same samples of the whole file.
LOSSY_TOLERANCE, RESAMPLED_TOLERANCE = 1e-4, 1e-5


class Pathless(Blob):
    """Stands for an archive's member or a remote object. It counts the bytes that are read, and can fail."""

    def __init__(self, path):
        self.content, self.bytes_read, self.fails_after = Path(path).read_bytes(), 0, None
        self.failure = ConnectionError

    def open(self):
        return _CountingFile(self)

    def size(self):
        return len(self.content)

    def stamp(self):
        return hash(self.content)


class _CountingFile(io.BytesIO):
    def __init__(self, blob):
        super().__init__(blob.content)
        self._blob = blob

    def read(self, size=-1):
        if self._blob.fails_after is not None and self._blob.bytes_read >= self._blob.fails_after:
            raise self._blob.failure("the server has gone")
        self._blob.bytes_read += len(content := super().read(size))
        return content

    def readinto(self, buffer):
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


def voice(seconds, rate=16000, channels=1, seed=0):
    """`(samples, channels)` of int16: gliding overtones in bursts, over noise. No two stretches are alike."""
    random = np.random.default_rng(seed)
    times = np.arange(round(seconds * rate))[:, np.newaxis] / rate
    pitch = random.uniform(110, 220, channels) * (1 + 0.2 * np.sin(times * random.uniform(2, 5, channels)))
    phase = 2 * np.pi * np.cumsum(pitch, axis=0) / rate
    tone = sum(np.sin(overtone * phase) / overtone for overtone in range(1, 9))
    bursts = np.sin(times * random.uniform(9, 14, channels)) > -0.5
    return np.rint(9000 * tone * bursts + random.normal(0, 200, tone.shape)).astype(np.int16)


def write_wav(path, samples, rate=16000):
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return str(path)


def write_sphere(path, content, samples, channels, coding="pcm", width=2, order="01", rate=8000):
    fields = [
        f"sample_count -i {samples}",
        f"channel_count -i {channels}",
        f"sample_rate -i {rate}",
        f"sample_n_bytes -i {width}",
        f"sample_byte_format -s{len(order)} {order}",
        f"sample_coding -s{len(coding)} {coding}",
    ]
    path.write_bytes("\n".join(["NIST_1A", "   1024", *fields, "end_head\n"]).encode().ljust(1024) + content)
    return str(path)


def encode_all(ffmpeg, folder, formats, seconds=3.3):
    """A stereo recording in each of `formats`, by one run of the ffmpeg program."""
    source = write_wav(folder / "source.wav", voice(seconds, channels=2))
    outputs = []
    for name, options in formats.items():
        outputs += ["-map", 0, *options.split(), folder / name]
    ffmpeg("-i", source, "-f", "lavfi", "-i", f"color=s=32x32:r=5:d={seconds}", *outputs)
    return {name: str(folder / name) for name in formats}


def by_ffmpeg(ffmpeg, path, channel=0):
    steady_dither = ["-cons_noisegen", 1] if "ac3" in str(path) else []
    return np.frombuffer(
        ffmpeg(*steady_dither, "-i", path, "-vn", "-af", f"pan=mono|c0=c{channel}", "-f", "f32le", "-"), "<f4"
    )


def load(path, **options):
    return LoadAudio(**options)(None, path)


def windows_with_starts(path, seed=0, **options):
    """Each window of one file, with the sample at which it starts."""
    gen = BioGenerator(
        None, [path], LoadAudio(**options), None, True, seed=seed, record_to_target=lambda record: record.start_sample
    )
    return [(int(start), data) for data, start, _ in gen()]


def check_windows(path, tolerance, seed, trials=3, **options):
    """Windows of random lengths, at random places and by random hops, are slices of the whole file."""
    random = np.random.default_rng(seed)
    for trial in range(trials):
        chosen = {"channel": [None, 0][random.integers(2)], **options}
        whole = load(path, **chosen)
        assert whole.dtype == np.float32 and whole.ndim == 1 and np.abs(whole).max() <= 1
        chosen["seconds"] = random.uniform(0.001, 0.9)
        chosen |= {"random_windows": 5} if trial % 2 else {"hop": random.uniform(0.2, 0.7)}
        windows = windows_with_starts(path, seed + trial, **chosen)
        assert windows
        for start, window in windows:
            assert window.dtype == np.float32 and window.flags.writeable
            np.testing.assert_allclose(window, whole[start : start + len(window)], rtol=0, atol=tolerance)
