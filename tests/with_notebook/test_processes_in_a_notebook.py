"""Worker processes in a real Jupyter kernel, whose code has no file and whose Ctrl-C ends only a cell."""

import sys
import tempfile

import pytest
from in_processes import needs_proc
from jupyter_client import KernelManager
from streams import workers

pytestmark = needs_proc

FIRST_CELL = """
import time
import numpy as np
from bob.bio.generator import BioGenerator

class Noise:
    def __call__(self, data, rng):
        return data * gain + rng.random()

def make(processes, load=lambda database, name: np.full(2, int(name))):
    return BioGenerator(None, list(map(str, range(999))), load, transform=Noise(), shuffle=True, processes=processes)

def epoch(gen):
    return [data.tolist() for data, _, _ in gen.batches(64)]

gain = 1
"""


class Notebook:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, cell, interrupt=False):
        """What the cell has printed, and the name of its error. The interrupt comes once it has printed something."""
        shown = []

        def on_output(message):
            content = message["content"]
            if message["msg_type"] == "stream" and interrupt and not shown:
                assert len(self.workers()) == 2
                self.manager.interrupt_kernel()
            if message["msg_type"] in ("stream", "error"):
                shown.append(content.get("text") or content["ename"])

        self.client.execute_interactive(cell, output_hook=on_output, stop_on_error=False, timeout=120)
        return "".join(shown)

    def workers(self):
        return workers(self.manager.provisioner.pid)


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    # A socket's path must be shorter than that of `tmp_path` can be.
    with tempfile.TemporaryDirectory() as folder:
        manager = KernelManager(transport="ipc", ip=f"{folder}/socket", connection_file=f"{folder}/kernel.json")
        manager.kernel_spec.argv[0] = sys.executable
        manager.start_kernel(cwd=tmp_path)
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(120)
            notebook = Notebook(manager, client)
            assert notebook.run(FIRST_CELL) == ""
            yield notebook
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def test_a_cells_lambda_and_class_and_a_later_cells_changes(notebook):
    compare = "print(epoch(on_processes) == epoch(on_threads))"
    assert notebook.run(f"on_threads, on_processes = make(0), make(2)\n{compare}") == "True\n"
    assert len(pids := notebook.workers()) == 2
    assert notebook.run(f"gain = 3\n{compare}") == "True\n"
    assert notebook.run(f"Noise.__call__ = lambda self, data, rng: -data\n{compare}") == "True\n"
    assert notebook.workers() == pids


@pytest.mark.parametrize(("load_seconds", "step_seconds"), [(1000, 0), (0, 1000)], ids=["waiting", "training"])
def test_an_interrupt_leaves_no_worker_once_the_generator_is_gone(notebook, load_seconds, step_seconds):
    """The kernel keeps the traceback, and with it the frames of the pass."""
    cell = f"""
def load(database, name):
    time.sleep(pause if int(name) >= 64 else 0)
    return np.full(2, int(name))

pause = {load_seconds}
gen = BioGenerator(None, list(map(str, range(999))), load, processes=2)
for batch in gen.batches(64):
    print(flush=True)
    time.sleep({step_seconds})
"""
    assert notebook.run(cell, interrupt=True) == "\nKeyboardInterrupt"
    # To the pass, an interrupt in the loop's body looks like a break, so its workers wait for the next pass.
    assert len(notebook.workers()) == (2 if step_seconds else 0)
    assert notebook.run("pause = 0\nprint([data[0] for data, _, _ in gen()] == list(range(999)))") == "True\n"
    if step_seconds:  # Otherwise the kept traceback refers to the generator, which is then not gone.
        assert notebook.run("del gen") == ""
        assert notebook.workers() == []
