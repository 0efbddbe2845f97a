"""A position in a stream as JSON. doc/order.rst describes the format."""

import hashlib
import json
from typing import Any, NamedTuple

from .._base.errors import StateError
from .._order.balanced import Balanced
from .._order.shard import Part
from .._order.window import Position
from .job import Job

_VERSION = 1


class Progress(NamedTuple):
    epoch: int
    positions: tuple[tuple[int, int], ...] = ()  # by worker; none at an epoch's start
    turn: int = 0  # the worker whose batch is next

    def position(self, worker: int = 0) -> Position:
        return Position(*self.positions[worker]) if self.positions else Position()


def save_state(job: Job, part: Part, progress: Progress) -> dict[str, Any]:
    positions = [list(map(int, position)) for position in progress.positions]
    stream = _stream(job, part, bool(positions))
    return {
        "version": _VERSION,
        "epoch": progress.epoch,
        "positions": positions,
        "turn": progress.turn,
        "stream": stream,
    }


def load_state(job: Job, part: Part, state: Any) -> Progress:
    try:
        if state["version"] != _VERSION:
            raise StateError(f"The state has version {state['version']!r}, and this release reads {_VERSION}. Upgrade.")
        positions = tuple((int(section), int(offset)) for section, offset in state["positions"])
        progress, saved = Progress(int(state["epoch"]), positions, int(state["turn"])), dict(state["stream"])
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise StateError(f"This is not what state_dict() returns ({type(error).__name__}: {error}).") from error
    for name, present in _stream(job, part, bool(positions)).items():
        if saved.get(name) != present:
            raise StateError(
                f"The state was saved with {name}={saved.get(name)!r}, but now {name}={present!r}. "
                f"Resume with the same, or start that epoch again with set_epoch({progress.epoch})."
            )
    numbers = [progress.epoch, progress.turn, *(number for position in positions for number in position)]
    if min(numbers) < 0 or len(positions) not in (0, part.workers) or progress.turn >= part.workers:
        raise StateError(f"The state is damaged: no pass stands at {progress}.")
    return progress


def _stream(job: Job, part: Part, mid_epoch: bool) -> dict[str, Any]:
    """All that a position depends on. Not the rank: one rank's state serves all."""
    mode, options = job.mode, job.options
    shuffle: Any = mode
    if isinstance(mode, Balanced):
        classes = hashlib.blake2b(job.files.classes(mode.by).astype("<i8").tobytes(), digest_size=8).hexdigest()
        shuffle = {"run_length": mode.run_length, "records": mode.records, "classes": classes}
    stream = {
        "files": len(job.files),
        "keys": job.files.keys_digest,
        "multiple_samples": not job.single,
        "file_bytes": None if job.single else job.files.total_bytes,
        "load_data": job.readers.plain.recipe(),
        "shuffle": shuffle,
        "seed": options.seed,
        "memory": options.memory if mode in ("mixed", "within") else None,
        "world_size": part.ranks,
        "remainder": part.remainder if part.ranks > 1 else None,
    }
    if mid_epoch:
        stream |= {"num_workers": part.workers, "batch_size": part.batch_size if part.workers > 1 else None}
    return json.loads(json.dumps(stream))
