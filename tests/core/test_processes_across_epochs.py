"""Workers outlive their pass, also one that is stopped early. They see all that has changed before the next."""

import gc
import itertools
import os
import shutil
import signal
import time

import numpy as np
import pytest
from media import box, make_videos, write_json, write_numbered
from streams import arena_bytes, exact, frames_of, unbatched, workers

from bob.bio.generator import (
    AnnotationCrop,
    Augment,
    BioGenerator,
    FolderDatabase,
    LoadVideo,
)
from bob.bio.generator._stream.executors import processes as executor
from bob.bio.generator._stream.tasks import Read

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="finds processes through /proc")

LENGTHS = [23, 5, 40, 17, 9, 30]


@pytest.fixture(autouse=True)
def _patient_and_alone(monkeypatch):
    gc.collect()
    monkeypatch.setattr(executor, "_SECONDS_TO_STOP", 60)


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


def add_noise(picture):
    return picture ^ np.uint8(np.random.randint(256))


def epoch_of(gen, batch_size=8):
    return exact(unbatched(gen.batches(batch_size)))


def resume_in_the_middle(gen):
    other = frames_of(gen.database, load_data=gen.load_data, shuffle=True, transform=Augment(add_noise))
    other.set_epoch(gen.epoch)
    next(itertools.islice(running := other(), 30, None))
    gen.load_state_dict(other.state_dict())
    running.close()


def test_the_same_workers_serve_any_next_pass(database, tmp_path, monkeypatch):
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
    monkeypatch.chdir(tmp_path / "b")
    assert first != epoch_of(gen) == epoch_of(expected)


def test_files_that_changed_between_two_passes_are_read_as_they_are_now(database, tmp_path):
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
        change()
        assert epoch_of(gen) == epoch_of(expected)
    assert gen.skipped == expected.skipped != []


def test_a_worker_that_dies_between_epochs_is_replaced(database):
    expected, gen = (frames_of(database, processes=processes, shuffle=True) for processes in (0, 2))
    assert epoch_of(gen) == epoch_of(expected)
    os.kill(victim := workers()[0], signal.SIGKILL)
    os.waitid(os.P_PID, victim, os.WEXITED | os.WNOWAIT)
    assert epoch_of(gen) == epoch_of(expected)


@pytest.mark.parametrize("shuffle", [False, "mixed"])
def test_two_epochs_stay_within_memory(database, shuffle):
    memory = 24_000_000
    gen = frames_of(database, load_data=LoadVideo(size=400), shuffle=shuffle, memory=memory, processes=2)
    most = 0
    for _ in range(2):
        most = max(most, *(arena_bytes() for _ in gen.batches(2)))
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
    monkeypatch.setattr(executor, "_SECONDS_TO_STOP", 0)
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
    sizes, submit = [], executor.ProcessExecutor.submit

    def noting(pool, worker, task, *more):
        sizes.append(len(set(task.files)) if isinstance(task, Read) else 0)
        return submit(pool, worker, task, *more)

    monkeypatch.setattr(executor.ProcessExecutor, "submit", noting)
    names, load = list(map(str, range(1000))), lambda database, name: [[int(name), 0], [int(name), 1]]
    expected, gen = (BioGenerator(None, names, load, None, True, shuffle=True, processes=count) for count in (0, 2))
    assert epoch_of(gen) == epoch_of(expected)
    assert sum(sizes) == 1000
    assert len(sizes) < 100
