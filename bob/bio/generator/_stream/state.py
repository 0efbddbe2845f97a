"""A stream's progress as JSON. doc/formats.rst describes the format."""

import hashlib
import json
from typing import Any

import numpy as np

from .._base.errors import StateError
from .._order.plan import Plan
from .._order.progress import Progress, Stage
from .._order.shard import Layout, RankShard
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


def counts_digest(job: Job, progress: Progress, known: dict[Any, str | None], running: Plan | None) -> str | None:
    """Stands for the sizes of the files that a position counts in. Annotations, for one, can change those.

    `known` keeps the results. Where the `running` plan has counted the files, its sizes are taken.
    """
    stages = tuple(stage for stage in progress.stages if stage.has_begun)
    if job.one_record_per_file or not stages:
        return None
    progress = Progress(progress.epoch, stages).under(stages[-1].layout)
    layout, position = progress.stages[-1].layout, progress.stages[-1].position
    if (key := (progress.epoch, len(progress.stages), layout, position.section)) not in known:
        plan = Pipeline(job, RankShard(layout), progress).plan
        known[key] = None
        if _may_count(job) or not plan.counts_nothing:
            inputs = plan.inputs if running is None or plan.counts_nothing else running.inputs
            with job.in_use():
                sizes = inputs.sizes(plan.files_counted_by(position))
            columns = np.array(sizes if job.order.depends_on_memory else sizes.records, "<i8")
            known[key] = hashlib.blake2b(columns.tobytes(), digest_size=8).hexdigest()
    return known[key]


def _may_count(job: Job) -> bool:
    """Counting a user's file would load it once more. A damaged file may have given records, and still counts 0."""
    return job.reader.traits.counts_cheaply and job.options.on_error == "raise"


def save_state(description: dict[str, Any], counts: str | None, shard: RankShard, progress: Progress) -> dict[str, Any]:
    """The rank is left out where all ranks have the same position, so that one rank's state serves all."""
    stages = [stage for stage in progress.stages if stage.has_begun]
    last = stages.pop() if stages else Stage(shard.layout, ())
    state = {
        "version": _VERSION,
        "epoch": progress.epoch,
        "positions": _position_lists(last),
        "counts": counts,
        "stream": {**json.loads(json.dumps(description)), **_split_fields(last)},
        "earlier": [{**_split_fields(stage), "positions": _position_lists(stage)} for stage in stages],
    }
    if last.positions and last.layout.remainder == "keep":
        state["rank"] = shard.rank if last.rank is None else last.rank
    return state


def _split_fields(stage: Stage) -> dict[str, Any]:
    ranks, remainder = stage.layout
    fields = {"world_size": ranks, "remainder": remainder if ranks > 1 else None}
    return fields if stage.batch_size is None else {**fields, "batch_size": stage.batch_size}


def _position_lists(stage: Stage) -> list[list[int] | None]:
    return [None if position is None else list(map(int, position)) for position in stage.positions]


def load_state(job: Job, description: dict[str, Any], shard: RankShard, state: Any) -> Progress:
    try:
        if state["version"] not in _READABLE_VERSIONS:
            raise StateError(f"The state has version {state['version']!r}, and this release reads {_VERSION}. Upgrade.")
        saved = dict(state["stream"])
        stages = [_stage(earlier, earlier["positions"]) for earlier in state.get("earlier", ())]
        if state["positions"]:
            stages.append(_stage(saved, state["positions"])._replace(rank=state.get("rank")))
        progress = Progress(int(state["epoch"]), tuple(stages))
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise StateError(f"This is not what state_dict() returns ({type(error).__name__}: {error}).") from error
    if state["version"] < _VERSION:
        saved = migrated(job, saved, description, progress.has_begun)
    _check_same_stream(description, saved, progress.epoch)
    again = f"Start that epoch again with set_epoch({max(0, progress.epoch)})."
    if progress.epoch < 0 or not _is_possible(job, progress):
        raise StateError(
            f"The state is damaged, or the files have changed: no pass of epoch {progress.epoch} stands at "
            f"{state['positions']}. {again}"
        )
    if state.get("counts") is not None and counts_digest(job, progress, {}, None) not in (None, state["counts"]):
        raise StateError(
            "The files have other numbers or sizes of records than when the state was saved, so resuming would lose "
            f"some and repeat others. Have annotations changed, or does another file fail to load? {again}"
        )
    check_can_move(job, progress, shard.layout)
    return progress


def _stage(fields: dict[str, Any], saved_positions: Any) -> Stage:
    ranks, batch_size = int(fields["world_size"]), fields.get("batch_size")
    positions = tuple(None if position is None else Position(*map(int, position)) for position in saved_positions)
    if ranks < 1 or (batch_size is not None and batch_size < 1):
        raise ValueError("world_size and batch_size start at 1")
    if fields["remainder"] not in (None, "pad", "drop", "keep", "shorten"):
        raise ValueError(f"there is no remainder {fields['remainder']!r}")
    if len(positions) != fields.get("num_workers", len(positions)) or not any(positions):
        raise ValueError("a position is missing")
    return Stage(Layout.of(ranks, fields["remainder"]), positions, batch_size)


def _check_same_stream(description: dict[str, Any], saved: dict[str, Any], epoch: int) -> None:
    for name, present in description.items():
        if saved.get(name) != present:
            raise StateError(
                f"The state was saved with {name}={saved.get(name)!r}, but now {name}={present!r}. "
                f"Resume with the same, or start that epoch again with set_epoch({epoch})."
            )


def _is_possible(job: Job, progress: Progress) -> bool:
    """Whether a pass can stand there."""
    if not progress.has_begun:
        return True
    if any(min(position) < 0 for stage in progress.stages for position in stage.positions if position):
        return False
    layout = progress.stages[-1].layout
    plan = Pipeline(job, RankShard(layout), progress).plan
    with job.in_use():
        position = progress.under(layout).stages[-1].position
        return plan.has_position(position, may_count=_may_count(job) or not job.order.sequential)


def check_can_move(job: Job, progress: Progress, layout: Layout) -> None:
    """Under the remainder "keep" the ranks are unequal, so one rank's position does not always tell the others'."""
    if not progress.has_begun:
        return
    last = progress.stages[-1]
    if last.layout.remainder != "keep" or last.layout == layout:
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
