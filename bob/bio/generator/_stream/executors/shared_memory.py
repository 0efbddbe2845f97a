"""The memory that worker processes write batches into."""

import contextlib
import errno
import mmap
import os
import sys
import tempfile
import weakref

import numpy as np

from ..._base.errors import BioGeneratorError
from ..._base.nested import Array
from ..blocks import BlockAddress, BlockPool, Memory

_FIRST_BYTES = 64 << 20
_MADV_POPULATE_READ = 22  # Python's mmap does not name it.


class SharedMemory(Memory):
    """A file that all workers map. An address is an offset in it.

    The file has no name, or on Windows one that goes with its last user. So it does not count against the size of
    /dev/shm, and it vanishes with the last process that has it, however that ends.
    """

    def __init__(self, descriptor: int, name: str = "") -> None:
        self.descriptor, self.name = descriptor, name
        self._map: mmap.mmap | None = None
        self._bytes: Array = np.zeros(0, np.uint8)
        self._prepared: set[int] = set()
        self._used = 0

    @classmethod
    def create(cls) -> "SharedMemory":
        if hasattr(os, "memfd_create"):
            return cls(os.memfd_create("bob.bio.generator"))
        with tempfile.TemporaryFile() as file:
            return cls(os.dup(file.fileno()), file.name if sys.platform == "win32" else "")

    @classmethod
    def joined(cls, descriptor: int, name: str) -> "SharedMemory":
        """In a worker, the memory that its parent has created."""
        if sys.platform == "win32":
            return cls(os.open(name, os.O_RDWR | os.O_BINARY | os.O_TEMPORARY))
        os.set_inheritable(descriptor, False)
        return cls(descriptor)

    def allocate(self, length: int) -> int:
        start, self._used = self._used, self._used + _in_whole_pages(length)
        if self._used > len(self._bytes):
            # The file takes no memory until it is written to. It doubles, so that there are few maps.
            for size in (max(_FIRST_BYTES, 2 * self._used), self._used):
                if self._grow_to(size):
                    return start
            raise BioGeneratorError(
                f"Worker processes need {self._used >> 20} MiB of shared memory, which the limit on file size does not "
                "allow. Raise it with 'ulimit -f', lower memory=, or pass processes=0."
            )
        return start

    def bytes_at(self, address: int, length: int) -> Array:
        if address + length > len(self._bytes):
            self._map_file(0)
        return self._bytes[address : address + length]

    def prepare(self, row: Array) -> None:
        """Map all pages of a row at once, before it is first filled. A fault for each page costs more."""
        address = row.ctypes.data
        start = address - self._bytes.ctypes.data
        # A row of an older map is left alone.
        if sys.platform == "linux" and address not in self._prepared and 0 <= start < len(self._bytes):
            self._prepared.add(address)
            self._advise(_MADV_POPULATE_READ, start - start % mmap.PAGESIZE, row.nbytes)

    def release(self, address: int, length: int) -> None:
        if hasattr(mmap, "MADV_REMOVE"):
            self._advise(mmap.MADV_REMOVE, address, _in_whole_pages(length))

    def _advise(self, advice: int, start: int, length: int) -> None:
        with contextlib.suppress(OSError):  # An older system does not know it.
            if self._map is not None:
                self._map.madvise(advice, start, length)

    def _grow_to(self, size: int) -> bool:
        try:
            if sys.platform != "win32":  # There, the map itself makes the file longer.
                os.ftruncate(self.descriptor, size)
        except OSError as error:
            if error.errno == errno.EFBIG:
                return False
            raise
        self._map_file(size)
        return True

    def _map_file(self, size: int) -> None:
        """Arrays that point into the old map keep it alive."""
        self._map = mmap.mmap(self.descriptor, size)
        self._bytes = np.frombuffer(self._map, np.uint8)


def _in_whole_pages(length: int) -> int:
    return -(-length // mmap.PAGESIZE) * mmap.PAGESIZE


class SharedPool(BlockPool):
    """A pool that outlives its pass, as its workers do.

    A process that is forked, for instance to save a batch, shares this memory too. So the blocks that the consumer
    held at a fork are not used again while that process lives.
    """

    memory: SharedMemory

    def __init__(self) -> None:
        super().__init__(SharedMemory.create())
        self._delivered: set[int] = set()
        self._forks: list[_Fork] = []
        self._waiting_for_forks: list[tuple[int, int]] = []
        self._is_closed, self._pid = False, os.getpid()
        _POOLS.add(self)

    def take(self, length: int) -> tuple[int, Array]:
        if self._forks and any(fork.has_ended() for fork in self._forks):
            self._forks = [fork for fork in self._forks if not fork.has_ended()]
            waiting, self._waiting_for_forks = self._waiting_for_forks, []
            for part in waiting:
                self.give_back(*part)
        return super().take(length)

    def note_delivered(self, block: BlockAddress) -> None:
        self._delivered.update(block)

    def give_back(self, address: int, length: int) -> None:
        self._delivered.discard(address)
        if self._pid != os.getpid():
            return  # A forked child that drops its copy of a batch must not empty the parent's.
        if any(address in fork.addresses for fork in self._forks):
            self._waiting_for_forks.append((address, length))
        elif self._is_closed:
            self.memory.release(address, length)
        else:
            super().give_back(address, length)

    def release_free_parts(self) -> None:
        """Return their memory to the system. They can still be taken again."""
        for length, addresses in list(self._free.items()):
            for address in list(addresses):
                self.memory.release(address, length)

    def close(self) -> None:
        self._is_closed = True
        self.release_free_parts()
        os.close(self.memory.descriptor)

    def before_fork(self) -> None:
        if self._delivered and self._pid == os.getpid():
            self._forks.append(_Fork(frozenset(self._delivered)))

    def after_fork_in_parent(self) -> None:
        for fork in self._forks:
            fork.leave_to_child()


class _Fork:
    """Tells when a forked process has ended, by a pipe whose other end only that process holds."""

    def __init__(self, addresses: frozenset[int]) -> None:
        self.addresses = addresses
        ours, theirs = os.pipe()
        os.set_blocking(ours, False)
        self._ours, self._theirs = open(ours, "rb", buffering=0), open(theirs, "wb", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._ours.close)

    def leave_to_child(self) -> None:
        self._theirs.close()

    def has_ended(self) -> bool:
        return self._ours.read(1) == b""


_POOLS: "weakref.WeakSet[SharedPool]" = weakref.WeakSet()


def _before_fork() -> None:
    for pool in list(_POOLS):
        pool.before_fork()


def _after_fork_in_parent() -> None:
    for pool in list(_POOLS):
        pool.after_fork_in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent)
