"""All that decides what workers make of a task, beside the task itself."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from ..._order.shard import WorkerShard
from ..job import Job
from .messages import PassSettings, Surroundings
from .pool import WorkerFailed, import_path
from .rehearsal import has_augment, rehearse
from .shipping import pickled_job

_PASSED_ON = ("BOB_GENERATOR_INDEX",)


class SameObjects:
    """Equal to another that holds the very same objects. A list of files is too long to compare by its items."""

    def __init__(self, *objects: Any) -> None:
        self._objects = objects

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SameObjects) and list(map(id, self._objects)) == list(map(id, other._objects))

    def __hash__(self) -> int:
        return hash(tuple(map(id, self._objects)))


@dataclasses.dataclass(frozen=True)
class PassSetup:
    """Under equal setups, a task gives the same records for as long as its files do not change."""

    #: The pickled job, without its files.
    job: bytes
    files: SameObjects
    #: What an `Augment` makes of some noise in the trainer's process.
    rehearsal: bytes | None
    surroundings: Surroundings
    settings: PassSettings
    shard: WorkerShard
    is_resumed: bool

    @classmethod
    def of(cls, job: Job, settings: PassSettings, shard: WorkerShard, is_resumed: bool) -> "PassSetup":
        # This comes before pickling, because it leaves a transform's own generators in the same state each time.
        rehearsal = rehearse(job) if has_augment(job) else None
        catalog = job.catalog
        files = SameObjects(catalog.biofiles, catalog.database, catalog.keys, job.load_data)
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        with explaining_failure():
            surroundings = Surroundings(os.getcwd(), import_path(), environment)
            return cls(pickled_job(job), files, rehearsal, surroundings, settings, shard, is_resumed)

    def of_next_epoch(self) -> "PassSetup":
        epoch = self.settings.epoch
        settings = self.settings._replace(epoch=epoch._replace(number=epoch.number + 1))
        return dataclasses.replace(self, settings=settings, is_resumed=False)


@contextlib.contextmanager
def explaining_failure() -> Iterator[None]:
    """For the errors of pickling the job here, and of unpickling it in a worker."""
    try:
        yield
    except WorkerFailed:
        raise
    except Exception as error:
        if isinstance(error, ImportError):
            remedy = "Each worker imports your modules anew, so they must be on sys.path. Put them there"
        else:
            remedy = "Open files and connections inside the function that uses them"
        raise WorkerFailed(
            f"The worker processes cannot be given load_data, transform or the files ({type(error).__name__}: "
            f"{error}). {remedy}, or pass processes=0."
        ) from error
