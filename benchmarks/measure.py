"""Each contender lives in a process of its own, and they take turns, a whole pass each."""

import contextlib
import multiprocessing
import signal
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import psutil
from material import Material
from workloads import WORKLOADS

_VARIETY_RECORDS = 64


@contextlib.contextmanager
def child(serve: Callable, *arguments: Any) -> Iterator[tuple[Connection, psutil.Process]]:
    """Runs `serve(connection, *arguments)`, which sends one message when it is ready."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs, *arguments))
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield ours, psutil.Process(process.pid)
    finally:
        ours.close()
        process.join()


def watched(connection: Connection, process: psutil.Process, message: Any) -> tuple[Any, int]:
    """The answer to `message`, and by how much the process and its workers grew meanwhile, mapped files aside."""
    idle = peak = _memory(process)
    connection.send(message)
    while not connection.poll(0.02):
        peak = max(peak, _memory(process))
    return connection.recv(), peak - idle


def _memory(process: psutil.Process) -> int:
    total = 0
    for one in (process, *process.children(recursive=True)):
        with contextlib.suppress(OSError), open(f"/proc/{one.pid}/smaps_rollup") as lines:
            total += sum(int(line.split()[1]) << 10 for line in lines if line.startswith(("Pss_Anon", "Pss_Shmem")))
    return total


def _cpu_seconds(process: psutil.Process) -> tuple[float, float]:
    """Of the process with all its threads, and of it with all its workers, whether they still run or have ended."""
    total = 0.0
    for one in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = one.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    own = process.cpu_times()
    return own.user + own.system, total


def _signal_all(process: psutil.Process, number: signal.Signals) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        for one in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                one.send_signal(number)


def _take_turn(connection: Connection, process: psutil.Process) -> dict[str, float]:
    """A contender is stopped between its turns. Else it could read ahead off the clock, and slow the next one down."""
    own_before, total_before = _cpu_seconds(process)
    _signal_all(process, signal.SIGCONT)
    connection.send(True)
    figures = connection.recv()
    _signal_all(process, signal.SIGSTOP)
    own, total = _cpu_seconds(process)
    return {**figures, "own_cpu": own - own_before, "total_cpu": total - total_before}


def _serve(connection: Connection, workload: str, name: str, material: Material) -> None:
    warnings.simplefilter("ignore")
    multiprocessing.set_start_method("fork", force=True)  # a DataLoader's default on Linux
    start_pass = WORKLOADS[workload].contenders(material)[name]()
    keeps_keys = WORKLOADS[workload].files_to_mix is not None
    connection.send(None)
    with contextlib.suppress(EOFError):
        while connection.recv():
            connection.send(_timed(start_pass, keeps_keys))


def _timed(start_pass: Callable, keeps_keys: bool) -> dict[str, float]:
    records, first, keys = 0, 0.0, []
    start = time.perf_counter()
    for batch in start_pass():
        first = first or time.perf_counter() - start
        records += batch.shape[0] if hasattr(batch, "shape") else len(batch)
        if keeps_keys:
            keys += batch
    rate = records / (time.perf_counter() - start)
    groups = list(zip(*[iter(keys)] * _VARIETY_RECORDS, strict=False))
    return {"rate": rate, "first_batch": first, "files": statistics.mean([len(set(group)) for group in groups] or [0])}


def measure(workload: str, material: Material, rounds: int, only: str = "") -> dict[str, dict[str, float]]:
    """Medians by contender. Memory is watched in a first pass, which is not timed and fills any cache."""
    names = [name for name in WORKLOADS[workload].contenders(material) if any(part in name for part in only.split("|"))]
    with contextlib.ExitStack() as stack:
        children = {name: stack.enter_context(child(_serve, workload, name, material)) for name in names}
        memory = {}
        for name, (connection, process) in children.items():
            memory[name] = watched(connection, process, True)[1]
            stack.callback(_signal_all, process, signal.SIGCONT)
            _signal_all(process, signal.SIGSTOP)
        passes: dict[str, list[dict[str, float]]] = {name: [] for name in names}
        for _ in range(rounds):
            for name in names:
                passes[name].append(_take_turn(*children[name]))
    results = {}
    for name, timed in passes.items():
        medians = {
            figure: statistics.median(one[figure] for one in timed) for figure in ("rate", "first_batch", "files")
        }
        rates = [one["rate"] for one in timed]
        results[name] = {**medians, "slowest": min(rates), "fastest": max(rates), "memory": memory[name]}
        # The system counts CPU time in hundredths of a second, so a tiny pass may show none.
        if total_cpu := sum(one["total_cpu"] for one in timed):
            results[name]["serial_share"] = sum(one["own_cpu"] for one in timed) / total_cpu
        if files_to_mix := WORKLOADS[workload].files_to_mix:
            files = files_to_mix(material)
            uniform = files * (1 - (1 - 1 / files) ** _VARIETY_RECORDS)  # what independent draws meet
            results[name]["variety"] = medians["files"] / uniform
    return results
