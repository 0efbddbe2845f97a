import importlib.metadata
import tempfile

project = "bob.bio.generator"
release = importlib.metadata.version(project)
extensions = ["sphinx.ext.autodoc", "sphinx.ext.doctest"]
exclude_patterns = ["_build"]
html_show_copyright = False
html_theme_options = {"page_width": "1100px"}
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"

# Each page's examples run beside a fresh copy of the demo's database. That is drawn once, and its config.py names its
# folder, so all pages get the same path.
_scratch = tempfile.TemporaryDirectory()
doctest_global_setup = f"""
import contextlib, io, os, shutil
from bob.bio.generator._cli.main import generator as _command

_before, _folder = os.getcwd(), os.path.join({_scratch.name!r}, "page")
os.mkdir(_folder)
os.chdir(_folder)
if os.path.exists("../drawn"):
    shutil.copytree("../drawn", "demo")
else:
    with contextlib.redirect_stdout(io.StringIO()):
        _command(["demo", "demo"], standalone_mode=False)
    shutil.copytree("demo", "../drawn")
"""
doctest_global_cleanup = "os.chdir(_before); shutil.rmtree(_folder)"
