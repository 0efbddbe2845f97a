"""Passes that a `DataLoader` of someone else's runs. We see only its workers, and never what its consumer has taken."""

from collections.abc import Callable, Generator, Iterator
from typing import Any

from torch.utils.data import get_worker_info

from .._base.errors import StateError
from .._order.progress import Progress
from .._stream.batches import Delivery
from .._stream.passes import Pass
from .._stream.pipeline import Pipeline
from .._stream.stream import Stream


class ForeignPass(Iterator[Any]):
    """One worker's part of such a pass. The epoch ends when the last worker has produced its last item.

    It is a class and not a generator for two reasons. A worker must fix the epoch when its pass starts, not when it is
    first asked. And torchdata's `StatefulDataLoader` saves and loads the state of each worker's iterator.
    """

    def __init__(
        self,
        stream: Stream,
        passes_in_worker: int,
        read: Callable[[Pipeline], Generator[Delivery, None, None]],
        convert: Callable[[Any], Any],
        batch_size: int | None = None,
    ) -> None:
        self._stream, self._read, self._convert = stream, read, convert
        self._serial: int | None = None
        self._is_restored = False
        info = get_worker_info()
        if info is None:
            self.shard, self.mark = stream.shard(), stream.epochs.mark()
        else:
            self.shard = stream.shard(info.num_workers, batch_size)._replace(worker=info.id)
            self.mark, self._serial = stream.epochs.join(info.seed - info.id, passes_in_worker, info.num_workers)
        self._start(Progress(self.mark.epoch))

    def __next__(self) -> Any:
        return self._convert(next(self._items))

    def close(self) -> None:
        self._items.close()

    def state_dict(self) -> dict[str, Any]:
        return {**self._stream.state_of(self._pass.progress()), "ended": self._pass.has_ended}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        progress = self._stream.progress_in(state)
        if progress.has_begun and progress.stages[-1].layout != self.shard.layout:
            raise StateError("This DataLoader resumes only with the same ranks and workers. loader() can change them.")
        self._is_restored = True
        self._stream.set_epoch(progress.epoch)
        self._start(progress)
        if state.get("ended"):
            self._items.close()
            self._ending(self._pass)

    def _start(self, progress: Progress) -> None:
        self._pass = Pass(self.shard, progress, self._stream.epochs, self.mark)
        self._ending = _Ending(self._stream, self._serial, self._is_restored)
        deliveries = self._read(self._stream.pipeline(self.shard, self._pass.start))
        self._items = self._pass.follow(deliveries, self._ending, end_early=True)


class _Ending:
    """Ends the epoch once all workers are through.

    It is no method of `ForeignPass`, because that would make a reference cycle. A pass that is dropped would then keep
    its threads and files until the next garbage collection.
    """

    def __init__(self, stream: Stream, serial: int | None, is_restored: bool) -> None:
        self._stream, self._serial, self._is_restored = stream, serial, is_restored

    def __call__(self, run: Pass) -> None:
        epochs = self._stream.epochs
        if self._serial is None or epochs.is_last_to_finish(self._serial, run.shard.layout.workers):
            if self._is_restored:
                # Each worker has set the epoch when it loaded its state, so the mark of the pass is out of date.
                run.mark = epochs.mark()
            self._stream.finish(run)
        run.has_ended = True
