"""A worker process. It runs one task after another, and ends as soon as its parent does."""

import logging
import os
import pickle
import queue
import socket
import threading
import warnings
from typing import Any

import cloudpickle

from ..._base.workers import become_our_worker
from .arena import SharedFile
from .channel import Channel
from .messages import BeginPass, PackedError, Reply, Written
from .work import Work


def main(socket_descriptor: int, arena_descriptor: int) -> None:
    become_our_worker()
    for descriptor in (socket_descriptor, arena_descriptor):
        os.set_inheritable(descriptor, False)
    channel = Channel(socket.socket(fileno=socket_descriptor))
    tasks: queue.PriorityQueue[tuple[int, int, Any]] = queue.PriorityQueue()
    replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # With a thread for each direction, neither side ever waits for the other to read.
    threading.Thread(target=_receive, args=(channel, tasks), daemon=True).start()
    threading.Thread(target=_send, args=(channel, replies), daemon=True).start()
    work, notices = Work(SharedFile(arena_descriptor)), _Notices()
    while True:
        _, number, task = tasks.get()
        try:
            answer = work.run(task)
            if isinstance(task, BeginPass):
                notices.take()  # These come from importing modules, which the trainer's process has imported before.
            replies.put(_pickled(Reply(number, answer, None, notices.take())))
        except BaseException as error:
            replies.put(_pickled(Reply(number, None, PackedError.of(error), notices.take())))


def _pickled(reply: Reply) -> bytes:
    """Only a user's own types need cloudpickle, which is slower to start."""
    is_plain = isinstance(reply.answer, Written) and not (reply.answer.loose or reply.notices)
    return pickle.dumps(reply) if is_plain else cloudpickle.dumps(reply)


def _receive(channel: Channel, tasks: "queue.PriorityQueue[tuple[int, int, Any]]") -> None:
    parent = os.getppid()
    try:
        while True:
            tasks.put(pickle.loads(channel.receive(lambda: os.getppid() == parent)))
    finally:
        os._exit(0)


def _send(channel: Channel, replies: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            channel.send(replies.get())
    finally:
        os._exit(0)


class _Notices(logging.Handler):
    """Collects warnings and our log messages, so that the trainer's process shows each once and by its own rules."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._collected: list[tuple[Any, str]] = []
        logging.getLogger("bob.bio.generator").addHandler(self)
        logging.getLogger("bob.bio.generator").propagate = False
        warnings.showwarning = lambda message, category, *_, **__: self._collected.append((category, str(message)))

    def emit(self, record: logging.LogRecord) -> None:
        self._collected.append((record.name, record.getMessage()))

    def take(self) -> list[tuple[Any, str]]:
        collected, self._collected = self._collected, []
        return collected
