"""`--quick` runs one case of every test, and skips the tests that start another Python program.

Neither rule needs a list or a mark, so a new test is sorted without anyone's care.
"""

import collections
import subprocess
import sys
import zlib
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="one case of each test that starts no other Python program")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("quick"):
        return
    cases = collections.defaultdict(list)
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    # The first case is mostly the plainest. A checksum picks all kinds, and the same ones in every run.
    chosen = [min(group, key=lambda item: zlib.crc32(item.nodeid.encode())) for group in cases.values()]
    config.hook.pytest_deselected(items=list(set(items) - set(chosen)))
    items[:] = chosen


@pytest.fixture(scope="session", autouse=True)
def _no_other_python_program(pytestconfig):
    """Ranks, examples, Sphinx and pip each spend seconds on imports. Our own workers start quickly, and are let be."""
    start = subprocess.Popen.__init__

    def start_or_skip(self, args, *arguments, **options):
        is_python = isinstance(args, list) and Path(args[0]).parent == Path(sys.executable).parent
        if is_python and "executors.worker" not in str(args):
            pytest.skip("--quick starts no other Python program")
        start(self, args, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            patch.setattr(subprocess.Popen, "__init__", start_or_skip)
        yield
