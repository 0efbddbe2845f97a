"""For tools that need a setup script, such as buildout. The metadata is in pyproject.toml."""

from setuptools import setup

setup()
