import importlib
import os
import re
import shlex
import sys
import zlib
from pathlib import Path

import click
import pytest
from sphinx.cmd.build import build_main
from streams import run

from bob.bio.generator._base.kinds import KINDS
from bob.bio.generator._cli.main import generator

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page.read_text() for page in (ROOT / "doc").glob("*.rst")}
README = (ROOT / "README.md").read_text()
PROGRAM = Path(sys.executable).with_name("bob-generator")


def sphinx_arguments(builder, folder):
    return ["--fail-on-warning", "--builder", builder, str(ROOT / "doc"), str(folder)]


@pytest.fixture(scope="module")
def beside_demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    run([PROGRAM, "demo", folder / "demo"])
    return folder


def test_it_builds_without_warnings_and_has_every_public_name(tmp_path):
    assert build_main(sphinx_arguments("html", tmp_path)) == 0  # Here, torch and TensorFlow are imported already.
    inventory = zlib.decompress((tmp_path / "objects.inv").read_bytes().split(b"\n", 4)[-1]).decode().split()
    for module in (f"bob.bio.generator{part}" for part in ("", ".evaluation", ".torch", ".tensorflow")):
        assert {f"{module}.{name}" for name in importlib.import_module(module).__all__} <= set(inventory)


def test_its_examples_run(tmp_path):
    examples = sum(page.count(".. testcode::") for page in PAGES.values())
    output = run([sys.executable, "-m", "sphinx", *sphinx_arguments("doctest", tmp_path)])
    assert re.search(rf"summary\s+=+\s+{examples} tests\s+0 failures in tests", output)


@pytest.mark.parametrize("arguments", re.findall(r"\$ bob-generator (.*)", PAGES["commands"]))
def test_its_commands_run(beside_demo, arguments):
    assert run([PROGRAM, *shlex.split(arguments)], cwd=beside_demo)


def test_it_has_every_option_and_extension():
    options = [one for command in generator.commands.values() for one in command.params if type(one) is click.Option]
    text = PAGES["commands"] + PAGES["cache"]
    assert [option.name for option in options if not any(flag in text for flag in option.opts)] == []
    assert set(KINDS) <= set(PAGES["databases"].split())


def test_the_readme_reaches_a_training_loop_in_ten_lines(beside_demo):
    code = re.findall(r"```python\n(.*?)```", README, re.DOTALL)[0]
    assert len(code.splitlines()) <= 10
    lines = run([sys.executable, "-c", code], cwd=beside_demo).splitlines()
    assert len(lines) == 3 * 17
    assert len({line.partition("tensor")[2] for line in lines[::17]}) == 3, "each epoch has its own order"


def test_the_readme_links_every_page():
    links = [link for link in re.findall(r"\]\((.*?)\)", README) if "://" not in link]
    assert all(os.path.exists(ROOT / link) for link in links)
    assert {Path(link).stem for link in links} >= set(PAGES) - {"index"}
