"""A file's sound counts time from its first frame, and follows its timestamps."""

import numpy as np
import pytest
from captures import RATE, heard_at, packets, steady, without, write_capture

from bob.bio.generator import BioGenerator, KaldiDatabase, LoadAudio, LoadStreams, LoadVideo, ManifestDatabase

CODECS = {
    "aac.mp4": ("libx264", "aac"),
    "pcm.mov": ("mpeg4", "pcm_s16le"),
    "aac.mkv": ("libx264", "aac"),
    "flac.mkv": ("ffv1", "flac"),
    "opus.webm": ("libvpx", "libopus"),
    "vorbis.webm": ("libvpx", "libvorbis"),
    "mp2.ts": ("mpeg2video", "mp2"),
    "aac.flv": ("libx264", "aac"),
    "wma.wmv": ("wmv2", "wmav2"),
}


def windows(database, load, **options):
    gen = BioGenerator(database, database.objects(), load, None, True, record_to_target=where, **options)
    return [(heard_at(data[0]), *target) for data, target, _ in gen()]


def where(record):
    return np.float64(record.times), record.start_sample


def row_of(root, sound, **cells):
    write_capture(root / "a.mkv", steady(25, 4000, 200), sound)
    return ManifestDatabase.from_rows([{"path": "a.mkv", "subject_id": "s", **cells}], root)


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize(("picture_start", "sound_start"), [(0, 0), (0, 0.6), (0.4, 0)])
def test_a_flash_meets_its_beep(ffmpeg, tmp_path, name, picture_start, sound_start):
    flash = (
        f"color=black:s=32x32:r=25:d={2 - picture_start},drawbox=c=white:t=fill:enable='gte(t,{1.19 - picture_start})'"
    )
    beep = f"aevalsrc='0.8*gte(t,{1.2 - sound_start})*cos(2*PI*1000*t)':s=48000:d={2 - sound_start}"
    inputs = (
        "-itsoffset",
        picture_start,
        "-f",
        "lavfi",
        "-i",
        flash,
        "-itsoffset",
        sound_start,
        "-f",
        "lavfi",
        "-i",
        beep,
    )
    ffmpeg(*inputs, "-vsync", "passthrough", "-c:v", CODECS[name][0], "-c:a", CODECS[name][1], tmp_path / name)
    load = LoadStreams({"picture": LoadVideo(), "sound": LoadAudio()})
    records = [data for data, _, _ in BioGenerator(None, [tmp_path / name], load, None, True)()]
    flash_at = 0.04 * np.argmax([data["picture"].mean() > 128 for data in records])
    beep_at = np.argmax(np.concatenate([data["sound"] for data in records]) > 0.3) / 48000
    assert flash_at > 0.5 and abs(flash_at - beep_at) < 0.02


@pytest.mark.parametrize("start", [0, 200, 700])
@pytest.mark.parametrize("options", [{"hop": 0.13}, {"random_windows": 40}], ids=str)
@pytest.mark.parametrize("cells", [{}, {"start": "0.9", "end": "3.5"}], ids=len)
def test_a_windows_time_is_when_it_was_heard_also_from_a_cache(tmp_path, start, options, cells):
    sound = without(without(packets(4000, start), 1400, 1900), 2000, 2100)
    database, load = row_of(tmp_path, sound, **cells), LoadAudio(seconds=0.1, **options)
    found = windows(database, load)
    heard, times, samples = np.transpose(found)
    assert np.allclose(heard, 200 + 1000 * times, atol=0.01) and times.min() < 1.2 and times.max() > 2
    assert np.allclose(heard, sound[(samples // 160).astype(int)] + samples % 160 * 1000 / RATE, atol=0.01)
    assert [windows(database, load, cache=tmp_path / "cache") for _ in range(2)] == [found] * 2


def test_a_rows_start_and_end_count_from_the_first_frame(tmp_path):
    database = row_of(tmp_path, without(packets(4000, 700), 1400, 1900), start="1", end="2")
    heard = heard_at(LoadAudio()(database, database.objects()[0]))
    assert np.allclose(heard, without(np.arange(1200, 2200, 1000 / RATE), 1400, 1900), atol=0.01)


def test_kaldis_segments_count_in_the_converted_sound(tmp_path):
    row_of(tmp_path, packets(4000, 700))
    (tmp_path / "wav.scp").write_text(f"a ffmpeg -i {tmp_path / 'a.mkv'} -f wav - |\n")
    (tmp_path / "utt2spk").write_text("u s\n")
    (tmp_path / "segments").write_text("u a 1 2\n")
    database = KaldiDatabase(tmp_path)
    assert np.allclose(heard_at(LoadAudio()(database, database.objects()[0]))[[0, -1]], [1700, 2700], atol=0.2)
