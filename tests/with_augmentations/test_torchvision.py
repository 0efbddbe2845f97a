"""Runs torchvision_cases.py in a process of its own, because no other test may find torchvision."""

import os
import sys
from pathlib import Path

from streams import run

# The real module registers operators that a CPU torch lacks. The transforms do not use them.
PLACEHOLDER = """
import sys, types
sys.modules["torchvision._meta_registrations"] = types.ModuleType("torchvision._meta_registrations")
"""


def test_with_the_real_torchvision(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(PLACEHOLDER)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.prefix, "torchvision"))])
    cases = Path(__file__).with_name("torchvision_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases]
    assert " passed" in run(command, env={**os.environ, "PYTHONPATH": path})
