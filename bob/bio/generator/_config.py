"""Bob's experiment configs as a generator's arguments."""

import ast
import difflib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._base.checks import known_options
from ._catalog.queries import samples_of
from ._stream.options import OPTION_NAMES

VARIABLES = ["database", "biofiles", "groups", "load_data", "biofile_to_label", "multiple_samples", *OPTION_NAMES]
_GROUPS = ("bob.bio.config", "bob.pad.config", "bob.bio.database", "bob.pad.database")
#: Variables that Bob's own commands read from a config, and that look like one of ours.
_BOBS_VARIABLES = {"transformer"}


def load_chain(
    configs: Iterable[Any],
    variables: dict[str, Any] | None = None,
    groups: tuple[str, ...] = _GROUPS,
    options: Sequence[str] = VARIABLES,
) -> dict[str, Any]:
    """Run files, entry points or modules in turn. Each sees, and may override, the variables of those before."""
    import importlib.metadata

    import clapper.config

    variables = variables or {}
    unread: dict[str, str] = {}
    for config in map(os.fsdecode, configs):
        entries = (entry for group in groups for entry in importlib.metadata.entry_points(group=group, name=config))
        entry = next(entries, None)
        path = config if os.path.isfile(config) else _file_of_module(entry.module if entry else config)
        if not (entry or path):
            raise FileNotFoundError(f"There is no file, module or entry point named {config}. Check its spelling.")
        # clapper takes what follows the last colon for a variable's name, and a path on Windows has one.
        name = f"{config}:" if path == config else config
        module = clapper.config.load([name], context=variables, entry_point_group=entry.group if entry else None)
        variables = clapper.config.mod_to_context(module)
        if path:
            tree = ast.parse(Path(path).read_bytes())
            unread |= dict.fromkeys(_names_set(tree), config)
            for name in _names_read(tree):
                unread.pop(name, None)
    _refuse_typing_errors({name: config for name, config in unread.items() if name in variables}, options)
    return variables


def _file_of_module(name: str) -> str | None:
    import importlib.util

    try:
        spec = None if name.endswith(".py") else importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    return spec.origin if spec else None


def _names_set(tree: ast.AST) -> Iterator[str]:
    """A name that is imported as it is was not chosen by the config's author."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.ImportFrom):
            yield from (alias.asname for alias in node.names if alias.asname)


def _names_read(tree: ast.AST) -> Iterator[str]:
    return (node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))


def _refuse_typing_errors(unread: Mapping[str, str], options: Sequence[str]) -> None:
    """`unread` has each variable that no config uses, with the config that sets it. Most are for other programs."""
    for name, config in unread.items():
        if name in options or name in _BOBS_VARIABLES or name.startswith("_") or name.isupper():
            continue
        if meant := next((option for option in options if _is_close(name.lower(), option)), None):
            raise ValueError(
                f"{config} sets {name}, which is no option, and no config uses it. Did you mean {meant}? If it is "
                f"for another program, put 'del {name}' in a last config. Otherwise you may call it _{name}."
            )


def _is_close(name: str, option: str) -> bool:
    """Two letters that have changed places make a short name less alike than one letter more or less does."""
    likeness = difflib.SequenceMatcher(None, name, option).ratio()
    return likeness >= (0.75 if sorted(name) == sorted(option) else 0.85)


def arguments_from(variables: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    known_options(overrides, VARIABLES)
    arguments = {name: variables[name] for name in VARIABLES if name in variables}
    if overrides.get("groups") is not None:
        arguments.pop("biofiles", None)
    arguments.update(overrides)
    groups = arguments.pop("groups", None)
    if arguments.get("biofiles") is None:
        if arguments.get("database") is None:
            raise ValueError("The configs set neither database nor biofiles. Set at least one.")
        arguments["biofiles"] = samples_of(arguments["database"], groups)
    return {"database": None, **arguments}


def config_arguments(configs: Iterable[Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    return arguments_from(load_chain(configs), overrides)
