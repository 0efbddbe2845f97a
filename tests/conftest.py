import os
import shutil
import subprocess
from pathlib import Path

import pytest
from media import make_videos
from released import make_databases

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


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
