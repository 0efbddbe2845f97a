"""Installs as users make them, in new environments and away from the checkout. These need the package index."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from streams import run

ROOT = Path(__file__).parents[2]
DEMO_RECORDS = "records     1,073"

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def project(tmp_path):
    copy = tmp_path / "project"
    shutil.copytree(ROOT / "bob", copy / "bob", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("LICENSE", "README.md", "buildout.cfg", "pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture
def programs(tmp_path):
    run([sys.executable, "-m", "venv", tmp_path / "venv"])
    return tmp_path / "venv/bin"


def test_the_wheel_and_a_git_url_run_the_demo_with_and_without_bob(project, programs, tmp_path):
    for arguments in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]):
        run(["git", *arguments], cwd=project)
    run([sys.executable, "-m", "build", project, "--outdir", tmp_path])
    (wheel,) = tmp_path.glob("*.whl")
    assert not {"bob/__init__.py", "bob/bio/__init__.py"} & set(zipfile.ZipFile(wheel).namelist())
    git_url = f"git+file://localhost{project}"
    for extra, url, (program, *arguments) in (
        ("", wheel.as_uri(), ["bob-generator"]),
        ("", git_url, ["bob-generator"]),
        ("[bob]", wheel.as_uri(), ["bob", "generator"]),
        ("[bob]", git_url, ["bob-generator"]),
    ):
        run([programs / "pip", "install", "--no-compile", f"bob.bio.generator{extra} @ {url}"])
        assert DEMO_RECORDS in run([programs / program, *arguments, "demo"], cwd=tmp_path)
        run([programs / "pip", "uninstall", "--yes", "bob.bio.generator"])
    run([programs / "python", "-c", "import bob.bio.base"], cwd=tmp_path)


def test_buildout_runs_the_demo_from_its_bin(project, programs, tmp_path):
    run([programs / "pip", "install", "zc.buildout"])
    run([programs / "buildout"], cwd=project)
    assert DEMO_RECORDS in run([project / "bin/bob-generator", "demo"], cwd=tmp_path)
