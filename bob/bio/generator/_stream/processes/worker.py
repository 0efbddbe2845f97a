"""A worker process. It runs one task after another, and ends as soon as its parent does."""

import collections
import logging
import os
import pickle
import queue
import socket
import threading
import warnings
from typing import Any

import cloudpickle

from ..._base.buffers import Recycler
from ..._base.notices import warn_once
from ..._base.supervision import Cancelled, current, stop_if_cancelled
from ..._base.workers import become_our_worker
from .arena import SharedFile
from .channel import Channel
from .messages import BeginPass, Cancel, PackedError, Reply, Request, Written
from .work import Work


class _Supervisor:
    """Lets a read notice that its task was cancelled. It counts no memory, because the schedule has planned that."""

    def __init__(self) -> None:
        self.stopped = False
        self.recyclers: dict[str, Recycler] = collections.defaultdict(Recycler)

    def reserve(self, num_bytes: int) -> None:
        pass

    def release(self, num_bytes: int) -> None:
        pass


class _Inbox:
    """The requests that have arrived, and are not done yet."""

    def __init__(self) -> None:
        self.requests: queue.PriorityQueue[Request] = queue.PriorityQueue()
        self.supervisors: dict[int, _Supervisor] = {}

    def add(self, message: Request | Cancel) -> None:
        if isinstance(message, Request):
            self.supervisors[message.number] = _Supervisor()
            self.requests.put(message)
            return
        for number in message.numbers:
            if supervisor := self.supervisors.get(number):
                supervisor.stopped = True


def main(socket_descriptor: int, arena_descriptor: int) -> None:
    become_our_worker()
    for descriptor in (socket_descriptor, arena_descriptor):
        os.set_inheritable(descriptor, False)
    channel, inbox = Channel(socket.socket(fileno=socket_descriptor)), _Inbox()
    replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # With a thread for each direction, neither side ever waits for the other to read.
    threading.Thread(target=_receive, args=(channel, inbox), daemon=True).start()
    threading.Thread(target=_send, args=(channel, replies), daemon=True).start()
    work, notices = Work(SharedFile(arena_descriptor)), _Notices()
    while True:
        request = inbox.requests.get()
        current.supervisor = inbox.supervisors[request.number]
        reply = _run(request, work, notices)
        del inbox.supervisors[request.number]
        if request.wants_reply:
            replies.put(reply)


def _run(request: Request, work: Work, notices: "_Notices") -> bytes:
    try:
        stop_if_cancelled()
        answer = work.run(request.pass_number, request.task)
        if isinstance(request.task, BeginPass):
            notices.take()  # These come from importing modules, which the trainer's process has imported before.
        return _pickled(Reply(request.number, answer, None, notices.take()))
    except Cancelled:
        return _pickled(Reply(request.number, None, None, notices.take()))
    except BaseException as error:
        return _pickled(Reply(request.number, None, PackedError.of(error), notices.take()))


def _pickled(reply: Reply) -> bytes:
    """Only a user's own types need cloudpickle, which is slower to start."""
    is_plain = isinstance(reply.answer, Written) and not (reply.answer.loose or reply.notices)
    return pickle.dumps(reply) if is_plain else cloudpickle.dumps(reply)


def _receive(channel: Channel, inbox: _Inbox) -> None:
    parent = os.getppid()
    try:
        while True:
            inbox.add(pickle.loads(channel.receive(lambda: os.getppid() == parent)))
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
        if collected:
            # The reply may be dropped unread, so a later task must give these warnings again.
            warn_once.cache_clear()
            with warnings.catch_warnings():
                pass  # Any change of the filters makes Python forget which warnings it has shown.
        return collected
