import gc
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest
from media import make_videos
from released import make_databases

from bob.bio.generator._base.notices import warn_once

pytest_plugins = ["quick"]

# Each core has a test process already, so the threads of torch and OpenBLAS must not spin while they wait.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# bob.measure would compile for a minute, to save milliseconds on our few scores.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The frameworks' imports leave a million objects, which every full garbage collection would walk through."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _no_index_in_the_home_folder(tmp_path_factory):
    """This covers the fixtures that several tests share, which are made before `index_folder`."""
    os.environ["BOB_GENERATOR_INDEX"] = str(tmp_path_factory.mktemp("index"))


@pytest.fixture(autouse=True)
def index_folder(tmp_path_factory, monkeypatch):
    """Each test starts with an empty index."""
    folder = tmp_path_factory.getbasetemp() / "indexes" / secrets.token_hex(8)
    monkeypatch.setenv("BOB_GENERATOR_INDEX", str(folder))
    return folder


@pytest.fixture(autouse=True)
def _forget_warnings():
    """A warning that comes once in a process must not depend on which tests ran before."""
    warn_once.cache_clear()


@pytest.fixture(scope="session")
def samples():
    """Real files made by others. doc/development.rst says which."""
    folder = os.environ.get("BOB_GENERATOR_SAMPLES")
    if not folder:
        pytest.skip("BOB_GENERATOR_SAMPLES does not name the folder of real samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """A database of uneven videos. Tests must not change it."""
    return make_videos(tmp_path_factory.mktemp("videos"))


@pytest.fixture(scope="session")
def released_databases(tmp_path_factory):
    return make_databases(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def ffmpeg():
    """Runs the ffmpeg program with some arguments, and returns what it wrote to standard output."""
    if shutil.which("ffmpeg") is None:
        pytest.skip("the ffmpeg program is not installed")

    def run(*arguments):
        command = ["ffmpeg", "-nostdin", "-y", "-v", "error", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, check=True).stdout

    return run
