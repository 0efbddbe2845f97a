"""Kaldi's data folders."""

import numpy as np
import pytest
from click.testing import CliRunner
from sounds import load, voice, write_wav

from bob.bio.generator import BioGenerator, CombinedDatabase, KaldiDatabase, LoadAudio, LoadError
from bob.bio.generator._catalog.kaldi_commands import converted_by
from bob.bio.generator._cli.main import generator
from bob.bio.generator.evaluation import Trials

LISTS = {
    "wav.scp": "call sph2pipe -f wav -p -c 2 call.wav |\ntalk\tmy talk.wav\n",
    "segments": "ann-1 talk 0 1.5\nann-2 call 0.5 -1\nbob-1 talk 1.5 3.2\n",
    "utt2spk": "bob-1 bob\nann-1 ann\nann-2 ann\n",
    "spk2gender": "ann f\n",
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "my talk.wav", voice(3, 8000), 8000)
    write_wav(tmp_path / "call.wav", voice(2, 8000, channels=2, seed=1), 8000)
    (tmp_path / "data").mkdir()

    def write(changes=None):
        for name, text in (LISTS | (changes or {})).items():
            if text is not None:
                (tmp_path / "data" / name).write_bytes(text.encode())
        return KaldiDatabase("data")

    return write


def sounds(database, **options):
    return {key.decode(): data for data, _, key in BioGenerator(database, database.objects(), **options)()}


@pytest.mark.parametrize("options", [{}, {"processes": 1}])
def test_an_utterance_is_its_segment_and_channel(write, options):
    database = write({"utt2spk": "\ufeff" + LISTS["utt2spk"].replace("\n", " \r\n\r\n")})
    listed = [(file.key, file.client_id, file.gender, file.recording) for file in database.objects()]
    assert listed == [("ann-1", "ann", "f", "talk"), ("ann-2", "ann", "f", "call"), ("bob-1", "bob", "", "talk")]
    talk, call = load("my talk.wav"), load("call.wav", channel=1)
    np.testing.assert_equal(
        sounds(database, **options), {"ann-1": talk[:12000], "ann-2": call[4000:], "bob-1": talk[12000:]}
    )


def test_the_cache_notices_other_bounds_under_one_key(write):
    sounds(write(), cache="cache")
    database = write({"segments": LISTS["segments"].replace("0 1.5", "1 2")})
    np.testing.assert_equal(sounds(database, cache="cache")["ann-1"], load("my talk.wav")[8000:16000])


def test_without_segments_recordings_are_utterances(write):
    database = write({"segments": None, "utt2spk": "call ann\ntalk bob"})
    combined = sounds(CombinedDatabase({"a": database}), load_data=LoadAudio())
    np.testing.assert_equal(combined, {"a/call": load("call.wav", channel=1), "a/talk": load("my talk.wav")})


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("flac -c -d -s /data/a.flac", ("/data/a.flac", "", "")),
        ("/kaldi/tools/sph2pipe -f wav -p -c 1 a.sph", ("a.sph", "0", "")),
        ("ffmpeg -v 8 -i a.m4a -f wav -acodec pcm_s16le -", ("a.m4a", "", "")),
        ("ffmpeg -i 'a b.mp3' -f wav -ar 16000 -ac 1 pipe:1", ("a b.mp3", "", "16000")),
        ("sox a.wav -r 8k -t wav - remix 2", ("a.wav", "1", "8000")),
        ("cat a.wav", ("a.wav", "", "")),
        ("sox -t wav a.wav -t wav - speed 0.9", None),
        ("sox -r 8000 a.wav -t wav -", None),
        ("sox a.wav b.wav -t wav -", None),
        ("sph2pipe -f wav -t 1:2 a.sph", None),
        ("ffmpeg -ss 3 -i a.m4a -f wav -", None),
        ("flac -cd a.flac | sox - -t wav - vol 2", None),
        ("cat $DATA/a.wav", None),
        ("cat 'a.wav", None),
        ("wav-reverberate a.wav -", None),
        ("", None),
    ],
)
def test_only_a_conversion_stands_for_its_file(command, expected):
    assert converted_by(command) == expected


@pytest.mark.parametrize("loader", [None, LoadAudio()])
@pytest.mark.parametrize(("source", "cause"), [("touch ran |", "no command is ever run"), ("a.ark:12", "an offset")])
def test_other_sources_are_listed_and_refused(write, tmp_path, source, cause, loader):
    database = write({"wav.scp": f"call {source}\ntalk my talk.wav"})
    with pytest.raises(LoadError, match=rf"'ann-2'.*wav.scp, line 1.*{cause}"):
        sounds(database, load_data=loader)
    assert list(sounds(database, load_data=loader, on_error="skip")) == ["ann-1", "bob-1"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"utt2spk": None}, "There is no .*utt2spk"),
        ({"utt2spk": "ann-1 ann"}, "segments, line 2: utt2spk has no 'ann-2'"),
        ({"utt2spk": LISTS["utt2spk"] + "eve-1 eve"}, "utt2spk, line 4: segments has no 'eve-1'"),
        ({"utt2spk": LISTS["utt2spk"] + "ann-1 bob"}, "line 2: 'ann-1' comes again in line 4"),
        ({"utt2spk": "ann ann-1 ann-2"}, "line 1: it should be an utterance and its speaker"),
        ({"wav.scp": "talk a.wav"}, "line 2: wav.scp has no recording 'call'"),
        ({"segments": LISTS["segments"].replace("3.2", "1")}, "line 3: its end, 1, is not after"),
    ],
)
def test_faults_name_their_line(write, changes, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        write(changes)


def test_trials_and_commands_take_it(write, tmp_path):
    (tmp_path / "trials").write_text("ann-1 ann-2 target\nann-1 bob-1 nontarget\n")
    assert [file.key for file in Trials.from_list("trials", write()).files] == ["ann-1", "ann-2", "bob-1"]
    assert "4.5 s in 3 files" in CliRunner().invoke(generator, ["inspect", "data"]).stdout
    assert "3 records: no findings" in CliRunner().invoke(generator, ["check", "data", "--root", "."]).stdout


@pytest.mark.parametrize(
    ("name", "count", "seconds"), [("mini_librispeech", 38, 299.01), ("mini_librispeech2", 3, 36.55)]
)
def test_real_folders(samples, name, count, seconds):
    database = KaldiDatabase(samples / "protocols/kaldi" / name)
    files = database.objects()
    assert len({file.key for file in files}) == count
    assert sum(float(file.end) - float(file.start) for file in files) == pytest.approx(seconds, abs=0.005)
    with pytest.raises(LoadError, match="no command is ever run"):
        sounds(database)
