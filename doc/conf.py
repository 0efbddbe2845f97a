import importlib.metadata

project = "bob.bio.generator"
release = importlib.metadata.version(project)
extensions = ["sphinx.ext.autodoc", "sphinx.ext.doctest"]
exclude_patterns = ["_build"]
html_show_copyright = False
html_theme_options = {"page_width": "1100px"}
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"

# Each page's examples run beside a fresh copy of the demo's database.
doctest_global_setup = """
import contextlib, io, os, tempfile
from bob.bio.generator._cli.main import generator as _command

_before, _folder = os.getcwd(), tempfile.TemporaryDirectory()
os.chdir(_folder.name)
with contextlib.redirect_stdout(io.StringIO()):
    _command(["demo", "demo"], standalone_mode=False)
"""
doctest_global_cleanup = "os.chdir(_before); _folder.cleanup()"
