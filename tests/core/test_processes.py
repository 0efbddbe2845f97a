"""Worker processes give the stream, the state and the errors that threads give."""

import collections
import gc
import itertools
import json
import os
import signal
import subprocess
import time
import traceback
import warnings

import numpy as np
import pytest
from media import box, cut_off, damage_frame, make_images, make_videos, write_json, write_numbered
from streams import MODES, arena_bytes, exact, frames_of, python_command, run, unbatched, workers

from bob.bio.generator import (
    AnnotationCrop,
    Augment,
    BioGenerator,
    BioGeneratorError,
    Cache,
    FolderDatabase,
    LoadError,
    LoadImage,
    LoadVideo,
    ShapeError,
    Shard,
)
from bob.bio.generator._stream.executors import choice

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="finds processes through /proc")


@pytest.fixture(autouse=True)
def _no_workers_of_earlier_tests():
    gc.collect()


def numbered(count=40, load=lambda database, name: np.full(3, int(name)), processes=2, **options):
    return BioGenerator(None, list(map(str, range(count))), load, processes=processes, **options)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """Videos and images with annotations. Some are damaged, and one has no index."""
    root = tmp_path_factory.mktemp("faulty")
    make_videos(root / "videos", [23, 5, 40, 1, 17, 9, 30])
    cut_off(root / "videos/id0/v001.mp4")
    damage_frame(root / "videos/id0/v002.mp4", 9)
    write_numbered(root / "videos/id2/v007.wmv", 14, 7, codec="wmv2", options={})
    make_images(root / "images", 70)
    cut_off(root / "images/id0/i003.png")
    for file in FolderDatabase(root / "videos").objects():
        write_json(root / f"notes/{file.path}.json", {str(n): box(n % 5, 3, 30, 40) for n in range(40) if n % 9 != 4})
    return {"videos": FolderDatabase(root / "videos", root / "notes"), "images": FolderDatabase(root / "images")}


def random_options(random):
    loaders = [
        ("videos", LoadVideo(), True),
        ("videos", LoadVideo(size=16, crop=AnnotationCrop(), layout="HWC"), True),
        ("videos", LoadVideo(size=8, clip_length=3, clip_hop=2), True),
        ("videos", LoadVideo(size=8, selection_style="random", max_number_of_frames=4), True),
        ("videos", lambda database, file: iter(LoadVideo(size=8)(database, file)), True),
        ("videos", LoadVideo(size=8), False),
        ("images", LoadImage(), False),
    ]
    transforms = [
        None,
        lambda data, rng: np.bitwise_xor(data, np.uint8(rng.integers(99)), out=data),
        lambda data, rng: data / 255 + rng.random(),
    ]
    kind, loader, multiple = loaders[random.integers(len(loaders))]
    return kind, {
        "load_data": loader,
        "multiple_samples": multiple,
        "transform": transforms[random.integers(len(transforms))],
        "shard": [None, None, Shard(1, 2), Shard(0, 3, "keep")][random.integers(4)],
        "memory": int(random.choice([400_000, 6_000_000, 1 << 30])),
        "frame_keys": True,
        "on_error": "skip",
    }


@pytest.mark.parametrize("seed", range(3 * len(MODES)))
def test_any_number_of_processes_gives_the_same_stream(faulty, tmp_path, seed):
    random = np.random.default_rng(seed)
    kind, options = random_options(random)
    varies = kind == "videos" and not options["multiple_samples"]
    batch_size, is_cached = int(random.choice([1, 5, 16, 100])), random.random() < 0.4

    def observed(processes):
        cache = Cache(tmp_path / str(processes), "1") if is_cached else None
        gen = frames_of(faulty[kind], shuffle=MODES[seed % len(MODES)], processes=processes, cache=cache, **options)
        records, batches, states = exact(gen()), [], []
        for batch in gen() if varies else gen.batches(batch_size):
            batches.append(batch)
            states.append(gen.state_dict())
        assert bool(workers()) == bool(processes)
        done = len(states) // 2
        gen.load_state_dict(json.loads(json.dumps(states[done])))
        rest = exact(gen())
        as_records = list if varies else unbatched
        assert rest == exact(as_records(batches[done + 1 :]))
        return records, exact(as_records(batches)), states, gen.skipped

    assert observed(0) == observed(1 + seed % 3)


@pytest.mark.parametrize(
    "loader", [LoadVideo(), LoadVideo(size=24, clip_length=2), LoadVideo(step_size=2, max_number_of_frames=999)]
)
def test_one_long_video_is_split_among_the_workers(tmp_path, loader):
    options = {"x264-params": "open-gop=1:keyint=40:bframes=3:scenecut=0"}
    path = write_numbered(tmp_path / "v.mp4", 600, options=options)

    def read(processes):
        transform = lambda data, rng: {"data": data, "process": np.array(os.getpid())}  # noqa: E731
        gen = BioGenerator(None, [path], loader, None, True, transform=transform, processes=processes)
        batches = [data for data, _, _ in gen.batches(32)]
        return (np.concatenate([batch[name] for batch in batches]) for name in ("data", "process"))

    (expected, _), (frames, processes) = read(0), read(3)
    assert np.array_equal(frames, expected)
    assert len(set(processes)) == 3


def test_workers_live_across_epochs_and_end_with_their_generator():
    gen = numbered(load=lambda *_: os.getpid())
    epochs = [{int(pid) for data, _, _ in gen.batches(4) for pid in data} | set(workers()) for _ in range(3)]
    assert epochs[0] == epochs[1] == epochs[2] == set(workers())
    del gen
    assert (workers(), arena_bytes()) == ([], 0)


def test_each_pass_sees_the_users_changes():
    settings = {"gain": 1}
    gen = numbered(4, transform=lambda data, rng: data * settings["gain"])
    assert [data[0] for data, _, _ in gen()] == [0, 1, 2, 3]
    settings["gain"] = 10
    gen.biofiles.reverse()
    assert [data[0] for data, _, _ in gen()] == [30, 20, 10, 0]


def test_a_batch_that_is_held_is_never_overwritten():
    gen = numbered(600, lambda database, name: np.full(50_000, int(name), np.int16), memory=10_000_000)
    held = [data[3, 5:] for _ in range(2) for data, _, _ in itertools.islice(gen.batches(8), 0, None, 7)]
    del gen
    assert workers() == []
    assert [(row.min(), row.max()) for row in held] == [(number, number) for number in range(3, 600, 56)] * 2


def test_records_of_any_shape_and_type_arrive_as_they_were_returned():
    Pair = collections.namedtuple("Pair", "pixels name")
    kinds = [np.zeros((2, 2)), np.ones(3, np.uint8), 1.5, [1, 2], {"b": np.ones(1), "a": b"\0"}, Pair(np.ones(2), "é")]
    for first in (0, 4):
        gen = numbered(6, lambda database, name, first=first: kinds[(int(name) + first) % 6])
        assert repr([data for data, _, _ in gen()]) == repr(kinds[first:] + kinds[:first])
    padded, _, _ = next(numbered(3, lambda database, name: np.ones(int(name) + 1)).batches(3, pad=0))
    assert padded["data"].tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    with pytest.raises(ShapeError, match=r"'1'.*\(2,\).*'0'"):
        next(numbered(3, lambda database, name: np.ones(int(name) + 1)).batches(3))


@pytest.mark.parametrize("shuffle", [False, "mixed", "uniform"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_shared_memory_stays_within_memory(shuffle, dtype):
    def load(database, name):
        return (np.ones(50_000, np.uint8) for _ in range(150))

    options = {"shuffle": shuffle, "memory": 16_000_000, "transform": lambda data, rng: data.astype(dtype)}
    most = 0
    for step, _ in enumerate(numbered(6, load, 3, multiple_samples=True, **options).batches(4)):
        if step % 50 == 0:
            time.sleep(0.2)  # This lets the workers run ahead.
        most = max(most, arena_bytes())
    # Only a shuffle counts the files first. Records that were not counted have no rows, and come through the pipe.
    assert (1_000_000 if shuffle else -1) < most < 16_000_000


def test_an_error_reaches_the_caller_in_its_turn_with_its_type_and_traceback():
    class Odd(Exception):
        def __init__(self, number, text):
            super().__init__(f"{text} {number}")

    def fail_at_30(data, rng):
        if data[0] == 30:
            raise Odd(30, "cannot take")
        return data

    taken = []
    with pytest.raises(Odd, match=r"(?s)cannot take 30.*on '30'") as caught:
        taken.extend(numbered(transform=fail_at_30, on_error="skip").batches(4))
    assert (len(taken), caught.traceback[-1].name) == (7, "fail_at_30")
    with pytest.raises(LoadError, match=r"(?s)'30'.*Odd: cannot take 30") as caught:
        taken.extend(numbered(load=lambda database, name: fail_at_30([int(name)], None))())
    assert (len(taken), type(caught.value.__cause__)) == (7 + 30, Odd)
    assert traceback.extract_tb(caught.value.__cause__.__traceback__)[-1].name == "fail_at_30"


def test_a_warning_in_the_workers_is_shown_once():
    gen = numbered(300, transform=lambda data, rng: (data[0] and warnings.warn("Look out", stacklevel=1), data)[1])
    with pytest.warns(UserWarning, match="Look out") as caught:
        list(gen())
    assert len(caught) == 1


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_killed_worker_is_an_error_and_the_state_loses_nothing(tmp_path, on_error):
    (fatal := tmp_path / "fatal").touch()

    def load(database, name):
        if name == "200" and fatal.exists():
            fatal.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return int(name)

    gen, taken = numbered(400, load, on_error=on_error), []
    with pytest.raises(BioGeneratorError, match=r"worker process was killed by SIGKILL.*memory"):
        taken.extend(gen.batches(8))
    assert workers() == []
    gen.load_state_dict(gen.state_dict())
    assert [data for data, _, _ in unbatched([*taken, *gen.batches(8)])] == list(range(400))


def test_code_that_cannot_be_sent_gets_a_clear_error(tmp_path):
    with open(tmp_path / "log", "w") as log, pytest.raises(BioGeneratorError, match=r"cannot be given.*processes=0"):
        list(numbered(load=lambda database, name: log.write(name))())
    assert workers() == []


def test_a_break_leaves_no_process_and_no_shared_memory_once_the_generator_is_gone():
    for _ in numbered(5000).batches(8):
        assert len(workers()) == 2
        break
    del _
    assert (workers(), arena_bytes()) == ([], 0)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_an_interrupted_or_killed_parent(how):
    code = """
        import os, signal, time
        from bob.bio.generator import BioGenerator
        signal.signal(signal.SIGINT, signal.default_int_handler)
        load = lambda database, name: time.sleep(0 if int(name) < 64 else 1000) or 1
        try:
            for _ in BioGenerator(None, list(map(str, range(999))), load, processes=2).batches(64):
                print(flush=True)
        except KeyboardInterrupt:
            print("interrupted", flush=True)
            time.sleep(1000)
    """
    before = set(os.listdir("/dev/shm"))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(python_command(code), **options) as parent:
        parent.stdout.readline()
        assert len(workers(parent.pid)) == 2
        os.killpg(parent.pid, how)
        if how == signal.SIGINT:
            assert (parent.stdout.readline(), workers(parent.pid)) == ("interrupted\n", [])
            parent.kill()
        # The workers have these pipes too, so they end only when the last worker has.
        assert parent.communicate(timeout=60) == ("", "")
    assert not {name for name in set(os.listdir("/dev/shm")) - before if not name.startswith(("sem.", "torch", "pym"))}


SCRIPT = """
import os
import numpy as np
from bob.bio.generator import BioGenerator

print("once")

class Gain:
    def __call__(self, data, rng):
        return data * 2

load = lambda database, name: np.full(1_000_000, int(name), np.uint8)
gen = BioGenerator(None, list(map(str, range(120))), load, transform=Gain(), processes=2)
print([int(data.max()) for data, _, _ in list(gen.batches(40))])
"""


def test_a_script_without_a_main_guard_and_code_that_has_no_file(tmp_path):
    """A notebook's functions are like those of `python -c`: they lie in a __main__ that cannot be imported."""
    (tmp_path / "script.py").write_text(SCRIPT)
    for command in (python_command(SCRIPT), [python_command("")[0], tmp_path / "script.py"]):
        assert run(command) == "once\n[78, 158, 238]\n"


def test_120_mb_of_batches_beside_a_dev_shm_of_64():
    small = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=64m none /dev/shm && exec "$@"', "sh"]
    if subprocess.run([*small, "true"], capture_output=True, check=False).returncode:
        pytest.skip("a mount namespace needs root")
    assert run([*small, *python_command(SCRIPT)]) == "once\n[78, 158, 238]\n"


def test_a_configs_functions_and_relative_paths(tmp_path, monkeypatch):
    make_images(tmp_path / "a", 5)
    (tmp_path / "config.py").write_text(
        "import glob\nbiofiles = sorted(glob.glob('a/*/*'))\nprocesses = 2\n"
        "def first_row(data): return data[:, 0]\ntransform = lambda data, rng: first_row(data)\n"
    )
    monkeypatch.chdir(tmp_path)
    gen = BioGenerator.from_config("config.py")
    assert exact(gen()) == exact(BioGenerator.from_config("config.py", processes=0)())
    assert len(workers()) == 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 4),
        ({"transform": Augment(np.flipud)}, 4),
        ({"transform": Augment(np.flipud), "cache": "cache"}, 4),
        ({"cache": "cache"}, 0),
        ({"threads": 2}, 0),
        ({"processes": 0}, 0),
        ({"transform": lambda data, rng: data}, 0),
        ({"load_data": lambda database, file: np.ones((1, 99_999))}, 0),
        ({"transform": lambda data, rng: data, "processes": "auto"}, 4),
        ({"processes": 64, "memory": 7_500_000}, 3),
    ],
)
def test_by_default_processes_run_only_code_that_is_safe_to_move(videos, tmp_path, monkeypatch, options, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(choice, "cores_of_rank", lambda: 4)
    monkeypatch.setattr(choice, "_LEAST_DECODED_BYTES", 1000)
    list((gen := frames_of(videos, **options))())
    assert len(workers()) == expected
    assert gen.epoch == 1


def test_small_data_stays_on_threads(videos):
    list((gen := frames_of(videos))())
    assert (workers(), gen.epoch) == ([], 1)


@pytest.mark.parametrize(("processes", "hints"), [(None, 1), (0, 0)])
def test_a_slow_transform_gets_one_hint(monkeypatch, caplog, processes, hints):
    monkeypatch.setattr("bob.bio.generator._stream.finishing._SLOW_SECONDS", 0)
    monkeypatch.setattr("bob.bio.generator._stream.finishing._SLOW_SHARE", 0)
    monkeypatch.setattr(choice, "cores_of_rank", lambda: 4)
    gen = numbered(transform=lambda data, rng: data, processes=processes)
    for _ in range(2):
        list(gen())
    assert caplog.text.count("processes='auto'") == hints


@pytest.mark.parametrize("processes", [-1, 1.5, "all", True, 10**6])
def test_a_wrong_number_of_processes(processes):
    with pytest.raises(ValueError, match=f"processes={processes!r} is"):
        numbered(processes=processes)


def test_a_small_array_that_is_kept_does_not_keep_the_rest_of_its_batch():
    def load(database, name):
        return {"image": np.zeros(200_000, np.uint8), "eyes": np.full(4, int(name))}

    gen = numbered(640, load, memory=16_000_000)
    kept = [data["eyes"] for data, _, _ in gen.batches(8)]
    assert np.concatenate(kept)[:, 0].tolist() == list(range(640))
    assert arena_bytes() < 16_000_000


def test_a_forked_child_keeps_its_batch_while_the_pass_goes_on():
    batches = numbered(400, lambda database, name: np.full(100_000, int(name), np.int16), memory=8_000_000).batches(4)
    data = next(batches)[0]
    has_ended, tell = os.pipe()
    if not (child := os.fork()):
        os.read(has_ended, 1)
        os._exit(int(not (data == np.arange(4)[:, None]).all()))
    del data
    assert sum(1 for _ in batches) == 99
    os.write(tell, b".")
    assert os.waitpid(child, 0)[1] == 0
    os.close(has_ended), os.close(tell)


def test_a_limit_on_file_size_is_named_with_its_remedy():
    code = """
        import resource, numpy as np
        from bob.bio.generator import BioGenerator, BioGeneratorError
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        for length in (10, 1 << 20):
            gen = BioGenerator(None, list("abcd"), lambda *_: np.zeros(length, np.uint8), processes=1)
            try:
                print(len(list(gen.batches(2))))
            except BioGeneratorError as error:
                print("ulimit -f" in str(error))
    """
    assert run(python_command(code)) == "2\nTrue\n"


@pytest.mark.parametrize("options", [{"threads": 2}, {"processes": 2}])
def test_reading_ahead_follows_the_records_sizes_and_not_the_first_ones(tmp_path, options):
    def load(database, name):
        (tmp_path / name).touch()
        return np.zeros(1 if name == "0" else 1_000_000, np.uint8)

    gen = numbered(200, load, **{"processes": 0, **options}, shape=(None,), memory=16_000_000)
    for taken, _ in enumerate(gen(), 1):
        time.sleep(0.3 if taken == 2 else 0)  # This lets the workers run ahead.
        assert len(os.listdir(tmp_path)) - taken < 2 * 16
    assert taken == 200
