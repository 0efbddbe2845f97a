"""Workers outlive a pass that is stopped early, and start on the next epoch. Neither changes the stream."""

import gc
import itertools
import os
import shutil
import signal
import time
import warnings

import numpy as np
import pytest
from bob.bio.generator._stream.processes import keeper
from bob.bio.generator._stream.processes.pool import WorkerPool
from media import box, cut_off, make_videos, write_json, write_numbered
from PIL import Image
from streams import arena_bytes, exact, frames_of, unbatched, workers

from bob.bio.generator import (
    AnnotationCrop,
    Augment,
    Balanced,
    BioGenerator,
    FolderDatabase,
    LoadError,
    LoadVideo,
    Shard,
)
from bob.bio.generator.generator import stream_of

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="finds processes through /proc")

LENGTHS = [23, 5, 40, 17, 9, 30]


@pytest.fixture(autouse=True)
def _patient_and_alone(monkeypatch):
    gc.collect()
    monkeypatch.setattr(keeper, "_SECONDS_TO_STOP", 60)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("across_epochs")
    make_videos(root / "videos", LENGTHS)
    for file in FolderDatabase(root / "videos").objects():
        write_json(root / f"notes/{file.path}.json", {str(n): box(n % 5, 3, 30, 40) for n in range(40)})
    return root


@pytest.fixture
def database(originals, tmp_path):
    """A copy that a test may change."""
    shutil.copytree(originals, tmp_path / "data")
    return FolderDatabase(tmp_path / "data/videos", tmp_path / "data/notes")


class Reads:
    """Counts the records that workers were told to read."""

    def __init__(self, monkeypatch):
        self._records = 0
        submit = WorkerPool.submit

        def counting(pool, worker, pass_number, task, *more):
            if type(task).__name__ in ("ReadRecords", "ReadFiles"):
                self._records += len(task.draws)
            return submit(pool, worker, pass_number, task, *more)

        monkeypatch.setattr(WorkerPool, "submit", counting)

    def take(self):
        records, self._records = self._records, 0
        return records


@pytest.fixture
def reads(monkeypatch):
    return Reads(monkeypatch)


def add_noise(picture):
    return picture ^ np.uint8(np.random.randint(256))


def epoch_of(gen, batch_size=8):
    return exact(unbatched(gen.batches(batch_size)))


def wait_for_reading_ahead(gen):
    """Workers do their tasks in order, so the answer to a new one comes after all that they had."""
    ahead = stream_of(gen)._keeper._idle._ahead
    assert ahead.journal
    for worker in range(len(ahead)):
        ahead.pool.answer(ahead.pool.submit(worker, ahead.number, None))


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": False},
        {"shuffle": "uniform"},
        {"shuffle": Balanced(run_length=3, records=50)},
        {"shuffle": True, "memory": 1_500_000, "transform": Augment(add_noise)},
        {"shuffle": True, "shard": Shard(1, 2), "transform": Augment(lambda picture: add_noise(picture) / 255)},
        {"shuffle": True, "multiple_samples": False, "load_data": LoadVideo(max_number_of_frames=3)},
    ],
)
def test_the_next_epoch_is_started_early_and_nothing_is_read_twice(database, reads, options):
    expected, gen = (frames_of(database, processes=processes, **options) for processes in (0, 2))
    delivered = submitted = 0
    for _ in range(3):
        found = epoch_of(gen)
        assert found == epoch_of(expected)
        delivered, submitted = delivered + len(found), submitted + reads.take()
        ahead = stream_of(gen)._keeper._idle._ahead
        assert submitted - delivered == sum(ahead.unanswered.values()) > 0
    assert gen.state_dict() == expected.state_dict()
    del gen, ahead
    assert (workers(), arena_bytes()) == ([], 0)


def test_a_long_video_that_is_split_is_adopted_too(tmp_path, reads):
    path = write_numbered(tmp_path / "v.mp4", 300, options={"x264-params": "keyint=50:scenecut=0"})
    expected, gen = (BioGenerator(None, [path], LoadVideo(size=8), None, True, processes=count) for count in (0, 2))
    assert epoch_of(gen) == epoch_of(expected)
    assert reads.take() > 300
    assert epoch_of(gen) == epoch_of(expected)
    assert reads.take() == 300


def resume_in_the_middle(gen):
    other = frames_of(gen.database, load_data=gen.load_data, shuffle=True, transform=Augment(add_noise))
    other.set_epoch(gen.epoch)
    next(itertools.islice(running := other(), 30, None))
    gen.load_state_dict(other.state_dict())
    running.close()


def test_what_was_read_for_another_pass_is_dropped(database, tmp_path, monkeypatch):
    settings = {"gain": 1}
    strength = tmp_path / "strength"
    strength.write_text("1")

    def augment(picture):
        return add_noise(picture) * np.uint8(settings["gain"]) + np.uint8(int(strength.read_text()))

    options = {"load_data": LoadVideo(size=8), "shuffle": True, "transform": Augment(augment)}
    expected, gen = (frames_of(database, processes=processes, **options) for processes in (0, 2))
    changes = [
        lambda gen: gen.set_epoch(7),
        lambda gen: gen.set_epoch(gen.epoch - 1),
        resume_in_the_middle,
        lambda gen: settings.update(gain=3),
        lambda gen: strength.write_text("2"),
        lambda gen: gen.biofiles.reverse(),
        lambda gen: next(gen.batches(5)),
        lambda gen: list(gen()),
    ]
    assert epoch_of(gen) == epoch_of(expected)
    started = workers()
    for change in changes:
        wait_for_reading_ahead(gen)
        change(gen), change(expected)
        assert epoch_of(gen) == epoch_of(expected)
    assert workers() == started


def test_a_relative_path_is_read_in_the_directory_of_its_pass(tmp_path, monkeypatch):
    for number, folder in enumerate("ab"):
        (tmp_path / folder).mkdir()
        write_numbered(tmp_path / folder / "v.mp4", 5, number)
    monkeypatch.chdir(tmp_path / "a")
    expected, gen = (BioGenerator(None, ["v.mp4"], LoadVideo(), None, True, processes=count) for count in (0, 1))
    first = epoch_of(gen)
    wait_for_reading_ahead(gen)
    monkeypatch.chdir(tmp_path / "b")
    assert first != epoch_of(gen) == epoch_of(expected)


def test_files_that_changed_after_they_were_read_ahead_are_read_again(database, tmp_path):
    options = {"load_data": LoadVideo(size=8, crop=AnnotationCrop()), "shuffle": True, "on_error": "skip"}
    expected, gen = (frames_of(database, processes=processes, **options) for processes in (0, 2))
    files = database.objects()
    path, notes = tmp_path / f"data/videos/{files[0].path}.mp4", tmp_path / f"data/notes/{files[1].path}.json"
    sound = path.read_bytes()

    def overwrite_but_keep_size_and_time():
        status = path.stat()
        at = sound.index(b"mdat") + 4
        path.write_bytes(sound[:at] + bytes(300) + sound[at + 300 :])
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    changes = [
        overwrite_but_keep_size_and_time,
        lambda: write_numbered(path, LENGTHS[0], 9),
        lambda: write_json(notes, {str(n): box(9, 9, 20, 20) for n in range(40)}),
        lambda: write_numbered(path, 11, 8),
        path.unlink,
        lambda: path.write_bytes(sound),
    ]
    assert epoch_of(gen) == epoch_of(expected)
    for change in changes:
        wait_for_reading_ahead(gen)
        change()
        assert epoch_of(gen) == epoch_of(expected)
    assert gen.skipped == expected.skipped != []


def test_an_archive_that_changed_after_it_was_read_ahead_is_noticed(database, tmp_path, reads):
    archive = shutil.make_archive(tmp_path / "videos", "tar", tmp_path / "data/videos")
    expected, gen = (frames_of(FolderDatabase(archive), processes=processes, shuffle=True) for processes in (0, 1))
    assert epoch_of(gen) == epoch_of(expected)
    assert reads.take() > sum(LENGTHS)
    wait_for_reading_ahead(gen)
    with open(archive, "ab") as file:
        file.write(bytes(512))
    for source in (expected, gen):
        with pytest.raises(LoadError, match="has changed since it was listed"):
            next(source.batches(8))


def test_a_folder_of_frames_that_changed_after_it_was_read_ahead_is_read_again(tmp_path):
    (folder := tmp_path / "person/video").mkdir(parents=True)
    for number in range(3):
        Image.new("RGB", (8, 8), number).save(folder / f"{number}.bmp")
    database = FolderDatabase(tmp_path, frame_folders=True)
    expected, gen = (frames_of(database, load_data=LoadVideo(), processes=processes) for processes in (0, 1))
    first = epoch_of(gen)
    wait_for_reading_ahead(gen)
    status = (folder / "1.bmp").stat()
    Image.new("RGB", (8, 8), 99).save(folder / "1.bmp")
    os.utime(folder / "1.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert first != epoch_of(gen) == epoch_of(expected)


def test_a_plan_that_turns_out_otherwise_than_guessed(database):
    """New labels change the order, although the setup and the files are the same."""
    classes = {"count": 2}
    places = {file.path: place for place, file in enumerate(database.objects())}
    options = {
        "biofile_to_label": lambda file: places[file.path] % classes["count"],
        "shuffle": Balanced(run_length=3),
    }
    expected, gen = (frames_of(database, processes=processes, **options) for processes in (0, 2))
    for classes["count"] in (2, 4, 5, 5):
        assert epoch_of(gen) == epoch_of(expected)


def test_a_later_file_with_another_length_ends_the_adoption_midway(database, tmp_path, reads):
    """Only the first files were read ahead. With one more record in the last, this rank gets one more."""
    options = {"load_data": LoadVideo(size=8), "shard": Shard(0, 2)}
    expected, gen = (frames_of(database, processes=processes, **options) for processes in (0, 2))
    assert epoch_of(gen) == epoch_of(expected)
    ahead = reads.take() - sum(LENGTHS) // 2
    last = database.objects()[-1]
    write_numbered(tmp_path / f"data/videos/{last.path}.mp4", 2, 3)
    found = epoch_of(gen)
    assert found == epoch_of(expected)
    dropped = reads.take() + ahead - 2 * len(found)
    assert 0 < dropped < ahead


def test_errors_and_warnings_of_an_epoch_wait_until_it_is_asked_for(database, caplog):
    def first_draws(epoch):
        gen = frames_of(database, transform=Augment(lambda picture: np.array(np.random.random())))
        gen.set_epoch(epoch)
        return [float(data) for data, _, _ in gen()]

    warns_at, fails_at = first_draws(1)[0], first_draws(2)[3]

    def augment(picture):
        draw = np.random.random()
        if draw == warns_at:
            warnings.warn("In epoch 1", stacklevel=1)
        if draw == fails_at:
            raise ValueError("In epoch 2")
        return picture

    gen = frames_of(database, transform=Augment(augment), processes=1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for _ in range(2):
            gen.set_epoch(0)
            list(gen())
            wait_for_reading_ahead(gen)
    with pytest.warns(UserWarning, match="In epoch 1"):
        list(gen())
    taken = []
    with pytest.raises(ValueError, match="In epoch 2"):
        taken.extend(gen())
    assert (len(taken), gen.skipped, caplog.text) == (3, [], "")


def test_a_damaged_file_that_only_the_next_epoch_reads_is_not_reported_before(database, tmp_path):
    options = {"multiple_samples": False, "load_data": LoadVideo(max_number_of_frames=2), "shuffle": True}
    options |= {"shard": Shard(0, 3, "keep")}
    sound = frames_of(database, **options)
    first, second = ({key for _, _, key in sound()} for _ in range(2))
    gen = frames_of(database, processes=1, **options)
    cut_off(tmp_path / f"data/videos/{min(second - first).decode()}.mp4")
    assert {key for _, _, key in gen()} == first
    wait_for_reading_ahead(gen)
    with pytest.raises(LoadError, match=min(second - first).decode()):
        list(gen())


@pytest.mark.parametrize("kind", ["load_data", "transform", "source", "cache"])
def test_the_users_code_and_the_cache_wait_until_their_epoch_is_asked_for(database, tmp_path, reads, kind):
    root = tmp_path / "data/videos"
    value = {
        "load_data": {"load_data": lambda database, file: LoadVideo(size=8)(database, file)},
        "transform": {"transform": lambda data, rng: data},
        "source": {"load_data": LoadVideo(source=lambda file: f"{root}/{file.path}.mp4")},
        "cache": {"cache": tmp_path / "cache", "transform": Augment(add_noise)},
    }
    assert len(epoch_of(frames_of(database, processes=1, shuffle=True, **value[kind]))) == reads.take() == sum(LENGTHS)


def test_a_worker_that_dies_between_epochs_is_replaced(database):
    expected, gen = (frames_of(database, processes=processes, shuffle=True) for processes in (0, 2))
    assert epoch_of(gen) == epoch_of(expected)
    os.kill(victim := workers()[0], signal.SIGKILL)
    os.waitid(os.P_PID, victim, os.WEXITED | os.WNOWAIT)
    assert epoch_of(gen) == epoch_of(expected)


@pytest.mark.parametrize("shuffle", [False, "mixed"])
def test_both_epochs_together_stay_within_memory(database, reads, shuffle):
    memory = 24_000_000
    gen = frames_of(database, load_data=LoadVideo(size=400), shuffle=shuffle, memory=memory, processes=2)
    most = 0
    for _ in range(2):
        most = max(most, *(arena_bytes() for _ in gen.batches(2)))
        wait_for_reading_ahead(gen)
    assert reads.take() > 2 * sum(LENGTHS)
    assert max(most, arena_bytes()) < memory


@pytest.mark.parametrize("multiple_samples", [False, True])
def test_a_pass_that_is_stopped_early_cancels_its_tasks_and_keeps_its_workers(tmp_path, multiple_samples):
    (slow := tmp_path / "slow").touch()
    loaded = tmp_path / "loaded"

    def transform(data, rng):
        if data[0] >= 32 and slow.exists():
            with loaded.open("a") as log:
                log.write(".")
            time.sleep(0.2)
        return data + rng.random()

    def load(database, name):
        return [np.array([50 * int(name) + n]) for n in range(50)] if multiple_samples else np.array([int(name)])

    names = list(map(str, range(8 if multiple_samples else 400)))
    expected, gen = (
        BioGenerator(None, names, load, None, multiple_samples, transform=transform, processes=count)
        for count in (0, 2)
    )
    loaded.touch()
    assert exact(unbatched([next(gen.batches(8))])) == exact(unbatched([next(expected.batches(8))]))
    started, calls = workers(), len(loaded.read_text())
    assert len(started) == 2
    assert calls < 32  # That is less than one of the waiting tasks.
    slow.unlink()
    assert epoch_of(gen) == epoch_of(expected)
    assert (workers(), len(loaded.read_text())) == (started, calls)


def test_workers_that_do_not_stop_are_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "_SECONDS_TO_STOP", 0)
    hanging = tmp_path / "hanging"

    def load(database, name):
        if int(name) >= 64:
            hanging.touch()
            time.sleep(1000)
        return 1

    gen = BioGenerator(None, list(map(str, range(999))), load, processes=2)
    next(running := gen.batches(64))
    while not hanging.exists():
        time.sleep(0.01)
    running.close()
    assert workers() == []


def test_short_files_share_tasks(monkeypatch):
    sizes, submit = [], WorkerPool.submit

    def noting(pool, worker, pass_number, task, *more):
        sizes.append(len(getattr(task, "runs", ())))
        return submit(pool, worker, pass_number, task, *more)

    monkeypatch.setattr(WorkerPool, "submit", noting)
    names, load = list(map(str, range(1000))), lambda database, name: [[int(name), 0], [int(name), 1]]
    expected, gen = (BioGenerator(None, names, load, None, True, shuffle=True, processes=count) for count in (0, 2))
    assert epoch_of(gen) == epoch_of(expected)
    assert sum(sizes) == 1000
    assert len(sizes) < 100
