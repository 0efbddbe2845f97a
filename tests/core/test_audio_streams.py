"""Windows of sound through all that a stream can do."""

import itertools
import json

import numpy as np
import pytest
from PIL import Image
from sounds import load, voice, windows_with_starts, write_wav

from bob.bio.generator import Balanced, BioGenerator, LabelMap, LoadAudio, LoadError, ManifestDatabase, Shard
from bob.bio.generator._readers import audio_blocks, audio_files

RATE = 8000
SECONDS = (1.3, 0.5, 2.6, 0.9, 1.0, 3.1)
FIXED, RANDOM = LoadAudio(seconds=0.5, hop=0.2), LoadAudio(seconds=0.5, random_windows=3)
SHUFFLES = [False, True, "files", "within", "uniform"]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Stereo recordings of three speakers."""
    folder = tmp_path_factory.mktemp("voices")
    rows = ["path,subject_id"]
    for number, seconds in enumerate(SECONDS):
        write_wav(folder / f"{number}.wav", voice(seconds, RATE, 2, seed=number), RATE)
        rows.append(f"{number}.wav,s{number % 3}")
    (folder / "list.csv").write_text("\n".join(rows))
    return ManifestDatabase(folder / "list.csv")


def generator(database, loader, multiple_samples=True, **options):
    files = database.objects()
    return BioGenerator(database, files, loader, LabelMap.fit(files), multiple_samples, frame_keys=True, **options)


def contents(gen):
    return [(key, data.tobytes()) for data, _, key in gen()]


def path_of(database, number):
    return f"{database.original_directory}/{number}.wav"


def test_a_file_is_one_record_of_varying_length_with_or_without_a_loader(database):
    for loader, multiple_samples in itertools.product((None, LoadAudio()), (False, True)):
        ((batch, _, _),) = generator(database, loader, multiple_samples).batches(6, pad=0)
        data = batch["data"]
        assert batch["length"].tolist() == [round(seconds * RATE) for seconds in SECONDS]
        assert data.dtype == np.float32 and data.shape == (6, round(3.1 * RATE))
        for number, seconds in enumerate(SECONDS):
            stereo = voice(seconds, RATE, 2, seed=number)
            assert np.array_equal(data[number, : len(stereo)], stereo.mean(axis=1) / 32768)
            assert not data[number, len(stereo) :].any()


def test_windows_lie_end_to_end_or_a_hop_apart_and_leave_out_the_tail(database):
    path = path_of(database, 0)
    assert [start for start, _ in windows_with_starts(path, seconds=0.5)] == [0, 4000]
    assert [start for start, _ in windows_with_starts(path, seconds=0.5, hop=0.2)] == [0, 1600, 3200, 4800, 6400]
    assert [start for start, _ in windows_with_starts(path, seconds=0.1, hop=0.6)] == [0, 4800, 9600]


def test_without_multiple_samples_a_files_windows_are_one_record(database):
    for loader in (FIXED, RANDOM):
        single = generator(database, loader)
        by_file = itertools.groupby(single(), lambda record: record[2].partition(b"_")[0])
        for (stack, _, _), (_, windows) in zip(generator(database, loader, False)(), by_file, strict=True):
            assert np.array_equal(stack, [data for data, _, _ in windows])
    stacks, starts, _ = next(generator(database, RANDOM, False, record_to_target=lambda r: r.start_sample).batches(6))
    assert stacks.shape == (6, 3, 4000) and starts.shape == (6, 3)
    assert np.array_equal(stacks[0, 2], load(path_of(database, 0))[starts[0, 2] :][:4000])


def test_a_short_file_is_filled_up_or_on_request_left_out(database):
    def files(**options):
        return {key[:1] for _, _, key in generator(database, LoadAudio(seconds=1, **options))()}

    assert len(files()) == len(files(random_windows=2)) == len(SECONDS)
    skipping = generator(database, LoadAudio(seconds=1, short="skip"))
    assert {key[:1] for _, _, key in skipping()} == {b"0", b"2", b"4", b"5"} and len(skipping.skipped) == 2
    whole = load(path := path_of(database, 1))
    assert np.array_equal(load(path, seconds=1.25, short="pad"), [[*whole, *np.zeros(6000)]])
    assert np.array_equal(load(path, seconds=1.25), [[*whole, *whole, *whole[:2000]]])
    assert load(path, seconds=1.25, short="repeat", random_windows=2).shape == (2, 10000)
    with pytest.raises(LoadError, match=r"1\.wav.*lasts 0\.500 s.*window of 1 s.*short='repeat'"):
        load(path, seconds=1, short="skip")


def test_random_windows_follow_the_seed_and_the_epoch_and_reach_every_place(database):
    gen = generator(database, RANDOM)
    first, second = contents(gen), contents(gen)
    assert len(first) == 3 * len(SECONDS) and first != second
    assert contents(generator(database, RANDOM)) == first != contents(generator(database, RANDOM, seed=1))
    starts = [start for start, _ in windows_with_starts(path_of(database, 1), seconds=3996 / RATE, random_windows=500)]
    assert np.bincount(starts).min() > 70 and max(starts) == 4


def test_one_seed_keeps_its_random_windows_for_one_key(database):
    gen = BioGenerator(database, ["0.wav"], RANDOM, None, True, record_to_target=lambda record: record.start_sample)
    assert [(int(start), key) for _, start, key in gen()] == [(start, b"0.wav") for start in (186, 1929, 5752)]


def test_windows_that_start_at_one_sample_still_differ_in_key_and_rng(database):
    gen = generator(database, RANDOM, transform=lambda data, rng: rng.random(1))
    records = list(gen())
    assert len({key for _, _, key in records}) == len({float(data[0]) for data, _, _ in records}) == 18
    assert gen.lookup(records[5][2]) == (database.objects()[1], 2)


@pytest.mark.parametrize("loader", [FIXED, RANDOM])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_every_order_gives_each_window_once_on_any_threads_and_shards_and_resumes(database, loader, shuffle):
    options = {"shuffle": shuffle, "memory": 1 << 20}
    stream = contents(generator(database, loader, threads=1, **options))
    assert sorted(stream) == sorted(contents(generator(database, loader)))
    assert contents(generator(database, loader, threads=3, **options)) == stream
    shards = [generator(database, loader, shard=Shard(rank, 3, remainder="keep"), **options) for rank in range(3)]
    assert sorted(itertools.chain(*map(contents, shards))) == sorted(stream)
    stopped, resumed = (generator(database, loader, **options) for _ in range(2))
    records = stopped()
    list(itertools.islice(records, 7))
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    assert contents(resumed) == stream[7:]


@pytest.mark.parametrize("loader", [FIXED, RANDOM])
def test_balanced_weighs_the_speakers_equally(database, loader):
    windows = dict(contents(generator(database, loader)))
    records = list(generator(database, loader, shuffle=Balanced(records=30))())
    assert np.bincount([label for _, label, _ in records]).tolist() == [10, 10, 10]
    first_appearances = {key: data.tobytes() for data, _, key in reversed(records)}
    assert first_appearances.items() <= windows.items()


@pytest.mark.parametrize(("loader", "shuffle"), [(FIXED, False), (RANDOM, True)])
def test_worker_processes_give_the_same_stream(database, loader, shuffle):
    def epochs(processes):
        gen = generator(database, loader, shuffle=shuffle, processes=processes, record_to_target=lambda r: r.times)
        return [[part.tolist() for part in batch] for _ in range(2) for batch in gen.batches(4)]

    assert epochs(1) == epochs(0)


@pytest.mark.parametrize("multiple_samples", [True, False])
@pytest.mark.parametrize("loader", [LoadAudio(), FIXED, RANDOM])
def test_a_cache_changes_nothing_and_spares_the_files(database, tmp_path, monkeypatch, loader, multiple_samples):
    def epochs(**options):
        options |= {"shuffle": True, "record_to_target": lambda record: np.max(record.times)}
        gen = generator(database, loader, multiple_samples, **options)
        opened.clear()
        return [(key, target, data.tobytes()) for _ in range(2) for data, target, key in gen()]

    opened, open_sound = [], audio_files.open_sound
    monkeypatch.setattr(audio_files, "open_sound", lambda *args: opened.append(1) or open_sound(*args))
    monkeypatch.setattr(audio_blocks, "_SPAN_SAMPLES", 2 * audio_blocks._BLOCK_SAMPLES)
    expected = epochs()
    assert epochs(cache=tmp_path) == expected and opened
    assert epochs(cache=tmp_path) == expected and not opened


def test_random_windows_of_any_length_share_one_cache(database, tmp_path):
    contents(generator(database, RANDOM, cache=tmp_path))
    stored = sorted(tmp_path.iterdir())
    longer = LoadAudio(seconds=2, random_windows=1, short="repeat")
    assert contents(generator(database, longer, cache=tmp_path)) == contents(generator(database, longer))
    assert sorted(tmp_path.iterdir()) == stored


def test_a_load_data_of_the_users_may_call_the_loader(database):
    own = generator(database, lambda database, biofile: RANDOM(database, biofile))
    ours = generator(database, RANDOM)
    assert [contents(own), contents(own)] == [contents(ours), contents(ours)]


@pytest.mark.parametrize("way", ["threads", "processes", "cache"])
def test_a_manifests_column_names_the_channel(database, tmp_path, way):
    channels = ["1", "A", "b", "telephone"]
    rows = [f"{number}.wav,s,{channel}" for number, channel in enumerate(channels)]
    (tmp_path / "calls.csv").write_text("\n".join(["path,subject_id,channel", *rows, "0.wav,t,0"]))
    calls = ManifestDatabase(tmp_path / "calls.csv", database.original_directory)
    gen = generator(
        calls, None if way == "processes" else LoadAudio(), False, **{way: tmp_path if way == "cache" else 1}
    )
    expected = [load(path_of(database, n), channel=c) for n, c in ((0, 1), (1, 0), (2, 1), (3, None), (0, 0))]
    for _ in range(2):
        assert all(np.array_equal(data, wanted) for (data, _, _), wanted in zip(gen(), expected, strict=True))
    assert np.array_equal(next(generator(calls, LoadAudio(channel=0), False)())[0], expected[-1])


def test_with_no_loader_sound_among_images_is_still_passed_over(database, tmp_path):
    Image.new("RGB", (8, 8)).save(image := str(tmp_path / "a.png"))
    paths = [path_of(database, 0), image]
    assert [key.decode() for _, _, key in BioGenerator(None, paths, on_error="skip")()] == [image]
    with pytest.raises(LoadError, match=r"WAV sound file.*LoadAudio"):
        BioGenerator(None, paths)
