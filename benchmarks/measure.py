"""Each contender lives in a process of its own, and they take turns, a whole pass each."""

import contextlib
import multiprocessing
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
        memory = {name: watched(*children[name], True)[1] for name in names}
        passes: dict[str, list[dict[str, float]]] = {name: [] for name in names}
        for _ in range(rounds):
            for name, (connection, _) in children.items():
                connection.send(True)
                passes[name].append(connection.recv())
    results = {}
    for name, timed in passes.items():
        medians = {figure: statistics.median(one[figure] for one in timed) for figure in timed[0]}
        rates = [one["rate"] for one in timed]
        results[name] = {**medians, "slowest": min(rates), "fastest": max(rates), "memory": memory[name]}
        if files_to_mix := WORKLOADS[workload].files_to_mix:
            files = files_to_mix(material)
            uniform = files * (1 - (1 - 1 / files) ** _VARIETY_RECORDS)  # what independent draws meet
            results[name]["variety"] = medians["files"] / uniform
    return results
