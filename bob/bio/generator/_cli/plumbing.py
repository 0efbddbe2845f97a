"""What all commands share: one-line errors, logging, output and the config template."""

import contextlib
import logging
import re
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

_VERBOSE = "bob.bio.generator.verbose"
_TEMPLATE = '''\
"""A config for bob-generator, BioGenerator.from_config and BioIterableDataset.from_config.

Set database, or biofiles, or both. The other lines show the defaults.
"""

from bob.bio.generator import *

# database = FolderDatabase("faces")  # or a ManifestDatabase, or one of Bob's
# groups = None  # of a Bob database: "train" (the default), "dev", "eval", or a list
# biofiles = None  # default: the database's files in these groups
# load_data = None  # LoadImage(size=112), LoadVideo(...), LoadAudio(seconds=2), or a load_data(database, biofile)
# biofile_to_label = None  # LabelMap.fit(biofiles), or a biofile_to_label(biofile)
# multiple_samples = False  # True makes each frame a record

# shuffle = False  # True, "files", "within", "mixed", "uniform", or Balanced(...)
# seed = 0
# transform = None  # transform(data, rng)
# record_to_target = None  # record_to_target(record) gives what takes the label's place
# shape = None  # one record's, with None for axes that vary
# frame_keys = False  # True makes keys <key>_<frame number>
# shard = None  # Shard(rank, world_size)
# threads = None  # automatic
# processes = None  # where they pay and are safe; or "auto", or a number
# memory = 2**30  # bytes
# on_error = "raise"  # or "skip"
# cache = None  # a folder, or Cache(folder, version="1")

# dask_client = None  # for bob-generator cache and annotate: a distributed.Client, or a scheduler's address
# annotator = None  # for bob-generator annotate: YuNet("model.onnx"), one of Bob's, or annotator(image)
'''


class Mistake(click.ClickException):
    """A mistake in a config, a path or an option, shown as one line."""

    exit_code = 2  # The status 1 means that the data has faults.

    def __init__(self, message: str) -> None:
        super().__init__(printable(" ".join(message.split())))


def printable(text: str) -> str:
    """A file's name may hold codes that a terminal would obey."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _note_verbose(context: click.Context, _: click.Parameter, count: int) -> None:
    context.meta[_VERBOSE] = context.meta.get(_VERBOSE) or count


verbose_option = click.option(
    "-v", "--verbose", count=True, expose_value=False, callback=_note_verbose, help="Log more, and show tracebacks."
)


def write_template(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(_TEMPLATE)
    except OSError as error:
        raise Mistake(f"Cannot write {path}: {error.strerror}.") from error
    say(f"Wrote {path}.")
    context.exit()


class SizeType(click.ParamType):
    """The value of --size: 112x96, or 112 for a square."""

    name = "HEIGHTxWIDTH"

    def convert(self, value: Any, parameter: click.Parameter | None, context: click.Context | None) -> tuple[int, int]:
        match = re.fullmatch(r"([0-9]+)(?:[xX,]([0-9]+))?", value)
        if match is None:
            self.fail(f"{value!r} is not a size such as 112x112.", parameter, context)
        return int(match[1]), int(match[2] or match[1])


class _Echo(logging.Handler):
    """Prints log records to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(f"{record.levelname.capitalize()}: {record.getMessage()}"), err=True)


@contextlib.contextmanager
def _logging_to_terminal(verbose: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("bob.bio.generator"), _Echo()
    before = logger.level, logger.propagate
    logger.setLevel(logging.INFO if verbose else logging.WARNING)
    logger.propagate = False
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]


class Command(click.Command):
    """A command that turns every error into a `Mistake`, and logs to the terminal."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        try:
            return super().parse_args(context, arguments)
        except click.UsageError as error:
            raise Mistake(f"{error.format_message()} See '{context.command_path} --help'.") from error

    def invoke(self, context: click.Context) -> Any:
        verbose = bool(context.meta.get(_VERBOSE))
        try:
            with _logging_to_terminal(verbose):
                return super().invoke(context)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if verbose:
                traceback.print_exc()
            notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
            raise Mistake(_explained(error) + notes) from error


def _explained(error: Exception) -> str:
    """Our own messages stand alone. Others need their type, and the place in the config that raised them."""
    frames = traceback.extract_tb(error.__traceback__)
    is_ours = Path(frames[-1].filename).is_relative_to(Path(__file__).parents[1])
    place = next((f"{frame.filename}, line {frame.lineno}: " for frame in frames if frame.name == "<module>"), "")
    return place + (str(error) if is_ours else f"{type(error).__name__}: {error}")
