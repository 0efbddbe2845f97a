"""Starts a worker process, as a new interpreter or as a fork."""

import json
import os
import random
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from ..job import Job
from .shared_memory import SharedMemory
from .worker import serve

# Unlike a fork, a new interpreter is safe after CUDA or TensorFlow has started. Unlike `multiprocessing`'s spawn, this
# program does not run the user's script again.
_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    f"from {__package__}.worker import main; main(*json.loads(sys.argv[2]))"
)
# Each worker has one core, so the libraries that a transform calls must not start threads for all.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


def import_path() -> list[str]:
    return list(map(os.fspath, sys.path))


def start_interpreter(channel: Any, memory: SharedMemory) -> "subprocess.Popen[bytes]":
    """It is in a group of its own, because Ctrl-C is for the trainer's process, which then stops the workers."""
    handle = channel.fileno()
    options: dict[str, Any]
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        options = {"startupinfo": inherited, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    else:
        options = {"pass_fds": (handle, memory.descriptor), "start_new_session": True}
    arguments = json.dumps(import_path()), json.dumps([handle, memory.descriptor, memory.name])
    command = [sys.executable, "-c", _PROGRAM, *arguments]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, env={**os.environ, **_ONE_THREAD}, **options)


class Fork:
    """A forked worker, with those members of `subprocess.Popen` that we use.

    `multiprocessing` would refuse to start one inside a `DataLoader`'s worker.
    """

    returncode: int | None = None

    def __init__(self, channel: Any, memory: SharedMemory, job: Job, initialize: Callable[[], None] | None) -> None:
        self.pid = os.fork()
        if self.pid:
            return
        try:
            os.setsid()
            # The generators were copied with the process. Each worker would draw the same numbers from them.
            random.seed()
            np.random.seed()
            if torch := sys.modules.get("torch"):
                torch.default_generator.seed()
                torch.set_num_threads(1)
            job.leave_parents_archives()
            if initialize is not None:
                initialize()
            serve(channel, SharedMemory(memory.descriptor), job)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def poll(self) -> int | None:
        if self.returncode is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:  # The program has its children collected by the system.
                pid, status = self.pid, 0
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def wait(self, timeout: float = float("inf")) -> None:
        deadline = time.monotonic() + timeout
        while self.poll() is None and time.monotonic() < deadline:
            time.sleep(0.001)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
