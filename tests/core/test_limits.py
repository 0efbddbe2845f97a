"""Memory, descriptors and cores."""

import os
import threading
import tracemalloc

import numpy as np
import pytest
from media import everything, make_videos, picture, write_video
from streams import counting, frames_of, pairs, python_command, run

from bob.bio.generator import BioGenerator, LoadVideo
from bob.bio.generator._media.video import decoder as video
from bob.bio.generator._media.video import handle
from bob.bio.generator._stream import machine


def wait_until_no_thread_moves(progress):
    """Lets the threads run as far ahead as they may, however busy the machine is."""
    before = None
    while before != len(progress):
        before = len(progress)
        threading.Event().wait(0.1)


@pytest.mark.parametrize("threads", [4, 16])
@pytest.mark.parametrize("shuffle", [False, "within", "mixed", "uniform"])
def test_reading_ahead_stays_within_memory(shuffle, threads):
    made = []

    def load(database, name):
        return (made.append(None) or np.zeros(80_000, np.uint8) for _ in range(100))

    files = list("abcdefghijkl")
    gen = BioGenerator(None, files, load, None, True, threads=threads, memory=8_000_000, shuffle=shuffle)
    tracemalloc.start()
    for taken, _ in enumerate(gen()):
        if taken % 400 == 0:
            wait_until_no_thread_moves(made)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 2_000_000 < peak < 8_000_000


@pytest.mark.parametrize("options", [{}, {"multiple_samples": True}, {"multiple_samples": True, "shuffle": "uniform"}])
def test_fewer_videos_are_open_where_their_decoders_would_not_fit(tmp_path, monkeypatch, options):
    """A decoder of these is counted as 6.6 MB."""
    path = write_video(tmp_path / "v.mp4", [picture(number, shape=(480, 640)) for number in range(3)])
    decoding, most, decode, close = set(), [0], handle.Handle.decode, handle.Handle.close

    def counted_decode(self, *arguments, **keywords):
        decoding.add(self)
        most[0] = max(most[0], len(decoding))
        return decode(self, *arguments, **keywords)

    monkeypatch.setattr(handle.Handle, "decode", counted_decode)
    monkeypatch.setattr(handle.Handle, "close", lambda self: decoding.discard(self) or close(self))
    gen = BioGenerator(None, [path] * 32, LoadVideo(size=8), threads=16, memory=20_000_000, **options)
    assert len(list(gen())) == 32 * (3 if options else 1)
    assert most[0] <= 3


def test_long_overlapping_clips_need_no_table_of_all_their_frames(tmp_path):
    np.save(tmp_path / "v.npy", np.arange(50_000, dtype=np.uint16).reshape(-1, 1, 1))
    loader = LoadVideo(clip_length=1000, clip_hop=1)
    tracemalloc.start()
    records = BioGenerator(None, [tmp_path / "v.npy"], loader, None, True, threads=1, memory=1 << 17)()
    assert [next(records)[0].ravel().tolist() for _ in range(2)] == [list(range(1000)), list(range(1, 1001))]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000, "the table would take 392 MB"


@pytest.mark.parametrize("shuffle", ["uniform", "within"])
def test_a_long_video_is_indexed_once_in_a_pass(tmp_path, monkeypatch, shuffle):
    gen = frames_of(make_videos(tmp_path, [300]), shuffle=shuffle, memory=1_000_000, threads=1)
    gen.num_records()
    scans, scan = [], video.scan
    monkeypatch.setattr(video, "scan", lambda *arguments: scans.append(1) or scan(*arguments))
    assert len(list(gen())) == 300
    assert len(scans) == 1


def test_a_memory_of_a_few_bytes_is_refused_and_the_least_gives_every_record():
    def load(database, name):
        return [np.full(1_000_000, number, np.uint8) for number in range(40)]

    with pytest.raises(ValueError, match="memory=8 is in bytes"):
        BioGenerator(None, ["a", "b"], load, None, True, shuffle=True, memory=8)
    gen = BioGenerator(None, ["a", "b"], load, None, True, shuffle=True, memory=1 << 14)
    assert sorted(data[0] for data, _, _ in gen()) == sorted([*range(40)] * 2)
    assert sorted(pairs(counting([9, 3], shuffle=True, memory=1 << 14)())) == everything([9, 3])


def test_two_shuffled_passes_and_a_cache_of_many_segments_fit_in_256_descriptors(tmp_path):
    make_videos(tmp_path / "one", [12])
    code = """
        import os, resource, shutil
        import numpy as np
        from bob.bio.generator import *

        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        os.chdir(sys.argv[1])
        videos = [shutil.copy("one/id0/v000.mp4", f"{number}.mp4") for number in range(140)]
        options = {"shuffle": True, "frame_keys": True, "threads": 4, "memory": 400_000_000}
        passes = [BioGenerator(None, videos, LoadVideo(size=256), None, True, **options)() for _ in range(2)]
        keys = [(one[2], other[2]) for one, other in zip(*passes, strict=True)]
        assert len(set(keys)) == 140 * 12 and all(one == other for one, other in keys)

        arrays = [f"{number}.npy" for number in range(400)]
        for number, name in enumerate(arrays):
            np.save(name, np.full((2, 3), number))
            list(BioGenerator(None, [name], None, None, True, cache="own", threads=1)())
            for part in os.listdir("own"):
                os.renames(f"own/{part}", f"cache/{part}")
        gen = BioGenerator(None, arrays, None, None, True, cache="cache", shuffle="uniform")
        print(sorted(int(row[0]) for data, _, _ in gen.batches(64) for row in data) == sorted([*range(400)] * 2))
        print(len(os.listdir("cache")))
    """
    assert run(python_command(code, tmp_path)) == "True\n800\n"


@pytest.mark.parametrize(
    ("groups", "files", "variables", "cores"),
    [
        ("0::/", {}, {}, 32),
        ("0::/", {"cpu.max": "250000 100000"}, {}, 3),
        ("0::/job/step", {"job/cpu.max": "800000 100000", "job/step/cpu.max": "max 100000"}, {}, 8),
        ("4:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"}, {}, 4),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, {}, 32),
        ("0::/", {}, {"LOCAL_WORLD_SIZE": "4", "WORLD_SIZE": "8"}, 8),
        ("0::/", {}, {"WORLD_SIZE": "4", "MASTER_ADDR": "127.0.0.1"}, 8),
        ("0::/", {}, {"SLURM_STEP_TASKS_PER_NODE": "4(x2)", "SLURM_CPUS_ON_NODE": "32"}, 8),
        ("0::/", {}, {"SLURM_STEP_TASKS_PER_NODE": "4", "SLURM_CPUS_PER_TASK": "6"}, 6),
        ("0::/", {}, {"SLURM_STEP_TASKS_PER_NODE": "4", "SLURM_CPUS_ON_NODE": "128"}, 32),
    ],
)
def test_a_rank_takes_its_own_part_of_the_cores(tmp_path, monkeypatch, groups, files, variables, cores):
    for name, content in {**files, "own": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
    monkeypatch.setattr(os, "environ", variables)
    assert machine.auto_threads() == cores
