"""Helpers that compare streams."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
from media import shown

from bob.bio.generator import Balanced, BioGenerator, LabelMap
from bob.bio.generator.generator import stream_of

MODES = [False, "files", "within", "mixed", "uniform", Balanced(), Balanced(run_length=3, records=50)]


def frames_of(database, cls=BioGenerator, **options):
    files = database.objects()
    return cls(database, files, **{"biofile_to_label": LabelMap.fit(files), "multiple_samples": True, **options})


def specs_of(gen):
    return stream_of(gen).job.probe.specs


def counting(lengths, iterate=False, cls=BioGenerator, **options):
    """Record `n` of file `f` is `[f, n]`."""

    def load(database, name):
        rows = [np.array([int(name), number]) for number in range(lengths[int(name)])]
        return iter(rows) if iterate else rows

    load.short = "skip"  # As our loaders do with this option, it means to give some files no record.
    options.setdefault("biofile_to_label", lambda name: int(name) % 3)
    return cls(None, list(map(str, range(len(lengths)))), load, multiple_samples=True, **options)


def pairs(records):
    return [tuple(data.tolist()) for data, _, _ in records]


def seen(records):
    return [shown(record[0]) for record in records]


def exact(records):
    """Records in a form that `==` compares byte for byte."""
    return [(np.asarray(data).shape, np.asarray(data).tobytes(), label, key) for data, label, key in records]


def unbatched(batches):
    return [(np.asarray(data), int(label), key) for batch in batches for data, label, key in zip(*batch, strict=True)]


def check_resumes(make, read=lambda source: source(), view=exact, step=1):
    """A new source, given the state at any position, yields the rest."""
    source = make()
    states, items = [source.state_dict()], []
    for item in read(source):
        items.append(item)
        states.append(source.state_dict())
    assert items
    for position in itertools.chain(range(0, len(items), step), [len(items)]):
        resumed = make()
        resumed.load_state_dict(json.loads(json.dumps(states[position])))
        assert view(list(read(resumed))) == view(items[position:]), f"resumed at {position}"
        assert resumed.state_dict() == source.state_dict()


def resources():
    return sum(thread.name == "bob.bio.generator" for thread in threading.enumerate()), len(os.listdir("/dev/fd"))


def workers(parent=None):
    """The ids of a process's workers. Its threads' own lists of children would not do, as threads come and go."""
    found, line = [], f"\nPPid:\t{parent or os.getpid()}\n".encode()
    for folder in (Path("/proc", name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):  # The process has ended meanwhile.
            if line in (folder / "status").read_bytes() and b"executors.worker" in (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
    return sorted(found)


def arena_bytes():
    """The memory of the shared files that this process has open."""
    descriptors = [path for path in Path("/proc/self/fd").iterdir() if path.exists()]
    arenas = {path.stat().st_ino: path.stat() for path in descriptors if "memfd:bob" in os.readlink(path)}
    return sum(512 * status.st_blocks for status in arenas.values())


def python_command(code, *arguments):
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    return [sys.executable, "-c", prelude + textwrap.dedent(code), *map(str, arguments)]


def run(command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
