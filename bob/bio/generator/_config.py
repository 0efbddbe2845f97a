"""Bob's experiment configs as a generator's arguments."""

import difflib
import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ._base.checks import known_options
from ._catalog.queries import samples_of
from ._stream.options import OPTION_NAMES

logger = logging.getLogger(__name__)

VARIABLES = ["database", "biofiles", "groups", "load_data", "biofile_to_label", "multiple_samples", *OPTION_NAMES]
_GROUPS = ("bob.bio.config", "bob.pad.config", "bob.bio.database", "bob.pad.database")


def load_chain(
    configs: Iterable[Any], variables: dict[str, Any] | None = None, groups: tuple[str, ...] = _GROUPS
) -> dict[str, Any]:
    """Run files, entry points or modules in turn. Each sees, and may override, the variables of those before."""
    import importlib.metadata

    import clapper.config

    variables = variables or {}
    for config in map(os.fsdecode, configs):
        group = next((group for group in groups if config in importlib.metadata.entry_points(group=group).names), None)
        if not (group or os.path.isfile(config) or _is_module(config)):
            raise FileNotFoundError(f"There is no file, module or entry point named {config}. Check its spelling.")
        module = clapper.config.load([config], context=variables, entry_point_group=group)
        variables = clapper.config.mod_to_context(module)
    return variables


def _is_module(name: str) -> bool:
    import importlib.util

    try:
        return not name.endswith(".py") and importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False


def arguments_from(variables: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    known_options(overrides, VARIABLES)
    arguments = {name: variables[name] for name in VARIABLES if name in variables}
    _warn_of_typing_errors(variables)
    if overrides.get("groups") is not None:
        arguments.pop("biofiles", None)
    arguments.update(overrides)
    groups = arguments.pop("groups", None)
    if arguments.get("biofiles") is None:
        if arguments.get("database") is None:
            raise ValueError("The configs set neither database nor biofiles. Set at least one.")
        arguments["biofiles"] = samples_of(arguments["database"], groups)
    return {"database": None, **arguments}


def _warn_of_typing_errors(variables: Mapping[str, Any]) -> None:
    """A config may hold any other variable, so a misspelt one would be passed over in silence."""
    unset = [name for name in VARIABLES if name not in variables]
    for name, value in variables.items():
        meant = difflib.get_close_matches(name, unset, 1, 0.88)
        if meant and not isinstance(value, type | type(os)):
            logger.warning("The config sets %s, which is not used. Did you mean %s?", name, meant[0])


def config_arguments(configs: Iterable[Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    return arguments_from(load_chain(configs), overrides)
