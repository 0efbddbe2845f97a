"""A stream's progress as JSON. doc/formats.rst describes the format."""

import json
from typing import Any

from .._base.errors import StateError
from .._order.progress import Progress, Stage
from .._order.shard import Layout, WorkerShard
from .._order.window import Position
from .job import Job
from .pipeline import Pipeline
from .state_migration import migrated

_VERSION = 3
_READABLE_VERSIONS = (1, 2, 3)


def describe_stream(job: Job) -> dict[str, Any]:
    """All that the order of an epoch depends on. A state fits only a stream with the same description."""
    options = job.options
    description = {
        "files": len(job.catalog),
        "keys": job.catalog.keys_digest,
        "multiple_samples": not job.one_record_per_file,
        "file_bytes": None if job.one_record_per_file else job.catalog.total_bytes,
        "load_data": job.uncached_reader.recipe(),
        "shuffle": job.order.description(job.catalog.classes),
        "seed": options.seed,
        "memory": options.memory if job.order.depends_on_memory else None,
    }
    return json.loads(json.dumps(description))


def save_state(description: dict[str, Any], shard: WorkerShard, progress: Progress) -> dict[str, Any]:
    """The rank is left out where ranks are equally long, so that one rank's state serves all."""
    stages = [stage for stage in progress.stages if stage.has_begun]
    last = stages.pop() if stages else Stage(shard.layout, ())
    layout = _layout_fields(last.layout)
    if not last.positions:
        del layout["num_workers"], layout["batch_size"]
    state = {
        "version": _VERSION,
        "epoch": progress.epoch,
        "positions": _position_lists(last),
        "turn": last.turn,
        "stream": {**json.loads(json.dumps(description)), **layout},
        "earlier": [{**_layout_fields(stage.layout), "positions": _position_lists(stage)} for stage in stages],
    }
    if last.positions and last.layout.remainder == "keep":
        state["rank"] = shard.rank if last.rank is None else last.rank
    return state


def _layout_fields(layout: Layout) -> dict[str, Any]:
    return {
        "world_size": layout.ranks,
        "remainder": layout.remainder if layout.ranks > 1 else None,
        "num_workers": layout.workers,
        "batch_size": layout.batch_size,
    }


def _position_lists(stage: Stage) -> list[list[int]]:
    return [[int(section), int(offset)] for section, offset in stage.positions]


def load_state(job: Job, description: dict[str, Any], shard: WorkerShard, state: Any) -> Progress:
    try:
        if state["version"] not in _READABLE_VERSIONS:
            raise StateError(f"The state has version {state['version']!r}, and this release reads {_VERSION}. Upgrade.")
        saved = dict(state["stream"])
        stages = [_stage(earlier, earlier["positions"]) for earlier in state.get("earlier", ())]
        if state["positions"]:
            last = _stage(saved, state["positions"])
            stages.append(last._replace(turn=int(state["turn"]), rank=state.get("rank")))
        progress = Progress(int(state["epoch"]), tuple(stages))
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise StateError(f"This is not what state_dict() returns ({type(error).__name__}: {error}).") from error
    if state["version"] < _VERSION:
        saved = migrated(job, saved, description, progress.has_begun)
    _check_same_stream(description, saved, progress.epoch)
    if progress.epoch < 0 or not all(_is_possible(job, progress, count, shard.rank) for count in range(len(stages))):
        raise StateError(
            f"The state is damaged, or the files have changed: no pass of epoch {progress.epoch} stands at "
            f"{state['positions']}. Start that epoch again with set_epoch({max(0, progress.epoch)})."
        )
    check_can_move(job, progress, shard.layout)
    return progress


def _stage(fields: dict[str, Any], positions: Any) -> Stage:
    ranks, workers = int(fields["world_size"]), int(fields["num_workers"])
    batch_size = None if fields["batch_size"] is None else int(fields["batch_size"])
    if min(ranks, workers, 1 if batch_size is None else batch_size) < 1:
        raise ValueError("world_size, num_workers and batch_size start at 1")
    if fields["remainder"] not in (None, "pad", "drop", "keep"):
        raise ValueError(f"there is no remainder {fields['remainder']!r}")
    layout = Layout.of(ranks, fields["remainder"], workers, batch_size)
    return Stage(layout, tuple(Position(int(section), int(offset)) for section, offset in positions))


def _check_same_stream(description: dict[str, Any], saved: dict[str, Any], epoch: int) -> None:
    for name, present in description.items():
        if saved.get(name) != present:
            raise StateError(
                f"The state was saved with {name}={saved.get(name)!r}, but now {name}={present!r}. "
                f"Resume with the same, or start that epoch again with set_epoch({epoch})."
            )


def _is_possible(job: Job, progress: Progress, earlier_stages: int, rank: int) -> bool:
    """Whether a pass can stand where the stage after `earlier_stages` does."""
    layout, positions, turn, _ = progress.stages[earlier_stages]
    if len(positions) != layout.workers or not 0 <= turn < layout.workers or min(map(min, positions)) < 0:
        return False
    # Counting a file of the user's would load it once more. A damaged file may have given records, and still counts 0.
    may_count = not job.order.sequential or (job.reader.traits.counts_cheaply and job.options.on_error == "raise")
    so_far = Progress(progress.epoch, progress.stages[: earlier_stages + 1])
    # Unequal ranks split their records differently among their workers, and the state may be any rank's.
    ranks = range(layout.ranks) if layout.remainder == "keep" else [min(rank, layout.ranks - 1)]
    plan = Pipeline(job, WorkerShard(layout), so_far).plan
    with job.in_use():
        return any(
            all(
                plan.of(WorkerShard(layout, rank, worker)).has_position(position, may_count)
                for worker, position in enumerate(positions)
            )
            for rank in ranks
        )


def check_can_move(job: Job, progress: Progress, layout: Layout) -> None:
    """Under the remainder "keep" the ranks are unequal, so one rank's position does not always tell the others'."""
    if not progress.has_begun:
        return
    last = progress.stages[-1]
    if last.layout.remainder != "keep" or (last.layout.ranks, "keep") == (layout.ranks, layout.remainder):
        return
    if job.options.on_error == "skip":
        cause = "with on_error='skip', each rank stood elsewhere"
    elif last.rank != 0:
        cause = "only the state of rank 0, which is the longest, tells where all ranks stood"
    else:
        return
    raise StateError(
        f"The state was saved with world_size={last.layout.ranks} and remainder='keep', and cannot move to other "
        f"ranks: {cause}. Resume with the same, or start that epoch again with set_epoch({progress.epoch})."
    )
