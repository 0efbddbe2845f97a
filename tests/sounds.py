"""Small files of sound in every format, and what the tests of sound share."""

import wave

import numpy as np

from bob.bio.generator import BioGenerator, LoadAudio

_VIDEO = "-f lavfi -i color=s=32x32:r=5 -shortest -c:v mpeg4 "
# For each file: ffmpeg's options, and how far a window may be from the same samples of the whole file.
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
    "adpcm.wav": "-c:a adpcm_ms",
    "alac.m4a": "-c:a alac",
    "flac.ogg": "-c:a flac",
    "pcm.avi": _VIDEO + "-c:a pcm_s16le",
    "pcm.mov": _VIDEO + "-c:a pcm_s24be",
    "flac.mkv": _VIDEO + "-c:a flac",
    "ac3.mkv": _VIDEO + "-c:a ac3 -ar 32000",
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
    "vorbis.webm": "-c:a libvorbis -ar 44100",
    "opus.webm": "-c:a libopus -ar 48000",
}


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
        maps = "-map 0 -map 1 -c:v mpeg4" if options.startswith(_VIDEO) else "-map 0"
        outputs += [*maps.split(), *options.removeprefix(_VIDEO).split(), folder / name]
    ffmpeg("-i", source, "-f", "lavfi", "-i", f"color=s=32x32:r=5:d={seconds}", *outputs)
    return {name: str(folder / name) for name in formats}


def by_ffmpeg(ffmpeg, path, channel=0):
    return np.frombuffer(ffmpeg("-i", path, "-vn", "-af", f"pan=mono|c0=c{channel}", "-f", "f32le", "-"), "<f4")


def load(path, **options):
    return LoadAudio(**options)(None, path)


def windows_with_starts(path, seed=0, **options):
    """Each window of one file, with the sample at which it starts."""
    gen = BioGenerator(
        None, [path], LoadAudio(**options), None, True, seed=seed, record_to_target=lambda record: record.start_sample
    )
    return [(int(start), data) for data, start, _ in gen()]
