"""The commands and their options. The work is imported when a command runs, so that `--help` answers at once."""

import contextlib
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .plumbing import Command, SizeType, say, verbose_option, write_template

_SOURCES_HELP = """

SOURCES is a folder, zip, tar or URL laid out as <identity>/<file>; a manifest; a Kaldi folder; a .rec file; WebDataset
shards, such as 'train-*.tar'; Parquet tables; one image, video or recording; or a chain of Bob config files and entry
points. Configs may also follow the others. Options override them."""


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bob.bio.generator")
@verbose_option
def generator() -> None:
    """Look at, check and cache biometric databases for training."""


def _data_command(function: Callable[..., None]) -> click.Command:
    options = [
        generator.command(cls=Command, help=(function.__doc__ or "") + _SOURCES_HELP),
        click.argument("sources", nargs=-1, required=True),
        click.option("-g", "--groups", multiple=True, help="A Bob database's group: train (the default), dev or eval."),
        click.option(
            "--root",
            type=click.Path(),
            help="Where the listed paths start. Default: a manifest's folder, or for Kaldi the present one.",
        ),
        click.option("--add-extension", metavar="EXT", help="Add this to each path of a manifest, such as .png."),
        click.option("--columns", help="A list's columns (path,subject_id), or a header's renaming (image_id=path)."),
        click.option("--pattern", help="Read attributes from a folder's file names: '{subject_id}_{session}.png'."),
        click.option("--extensions", help="List only the files with these extensions: jpg,png."),
        click.option(
            "--ignore", multiple=True, metavar="NAME", help="Leave out a folder's files or folders of a name."
        ),
        click.option("--allow-repeats", is_flag=True, help="A manifest may list one file several times."),
        click.option("--frame-folders", is_flag=True, help="Each folder of images is one video."),
        click.option("--identity", help="The identity in shards or Parquet, or 'none'. Default: cls, or label."),
        click.option("--column", help="The column of Parquet that holds the files, where several do."),
        click.option("--annotations", type=click.Path(), help="The annotations' folder, unless a config names it."),
        click.option("--size", type=SizeType(), help="Scale images or frames to this, such as 112x112."),
        click.option(
            "--crop",
            type=click.Choice(["face", "arcface"], case_sensitive=False),
            help="Crop by the annotations: the face's box, or ArcFace's five points. The default size is 112x112.",
        ),
        click.option(
            "--multiple-samples/--no-multiple-samples",
            default=None,
            help="Whether each frame is a record. Default for a folder or a manifest: if most files are videos.",
        ),
        click.option("--threads", type=click.IntRange(1), help="How many read files."),
        click.option(
            "-H",
            "--dump-config",
            type=click.Path(dir_okay=False, path_type=Path),
            is_eager=True,
            expose_value=False,
            callback=write_template,
            help="Write a config template to this file, and exit.",
        ),
        verbose_option,
    ]
    return functools.reduce(lambda command, option: option(command), reversed(options), function)  # type: ignore


_preview_option = click.option(
    "--preview", type=click.Path(dir_okay=False, path_type=Path), help="Draw some records into this PNG file."
)


@generator.command(cls=Command)
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@_preview_option
@verbose_option
def demo(folder: Path | None, preview: Path | None) -> None:
    """Draw a small video database, and stream it.

    With a FOLDER, which must be new or empty, the database stays there.
    """
    from .demo import run_demo

    run_demo(folder, preview)


@_data_command
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@_preview_option
def inspect(as_json: bool, preview: Path | None, **data: Any) -> None:
    """Report files, identities, records, types, shapes and labels."""
    from .arguments import arguments_of
    from .inspection import run_inspection

    # What a config or a loader prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        lines = run_inspection(arguments_of(**data).generator, as_json, preview)
    say(*lines)


@_data_command
@click.option("--against", multiple=True, help="A second set, to look for leaks. Repeat it to chain configs.")
@click.option("--against-groups", multiple=True, help="The second set's groups. Alone, they are groups of SOURCES.")
def check(against: tuple[str, ...], against_groups: tuple[str, ...], **data: Any) -> None:
    """Read everything, and list what is wrong. Exits 1 on findings."""
    from .arguments import arguments_of
    from .checking import run_check
    from .databases import OPTIONS

    # An option that is only for the second set is no mistake.
    arguments = arguments_of(**data, strict=not against).generator
    other = None
    if against or against_groups:
        layout = {name: data[name] for name in OPTIONS if name != "annotations"}
        other = arguments_of(against or data["sources"], against_groups, strict=False, **layout).generator
    if run_check(arguments, other):
        raise click.exceptions.Exit(1)


@_data_command
@click.option("--cache", "folder", type=click.Path(file_okay=False), help="The cache's folder. Default: the config's.")
@click.option(
    "-l",
    "--dask-client",
    help="Fill it on Dask: a scheduler's address, a config file that sets dask_client, or a dask.client entry point. "
    "Default: the configs' dask_client, if they set one.",
)
@click.option("--verify", is_flag=True, help="Compare all cached data with its checksums, and rebuild what differs.")
def cache(folder: str | None, dask_client: str | None, verify: bool, **data: Any) -> None:
    """Fill a cache ahead of training. A stopped fill goes on where it was."""
    from .arguments import arguments_of
    from .filling import run_fill

    arguments = arguments_of(**data)
    if not run_fill(arguments.generator, folder, dask_client or arguments.dask_client, verify):
        raise click.exceptions.Exit(1)


@_data_command
@click.option("--output", "-o", required=True, type=click.Path(file_okay=False), help="The folder to write into.")
@click.option("--yunet", type=click.Path(dir_okay=False), help="A YuNet ONNX file. Default: the config's annotator.")
@click.option("--every", type=click.IntRange(1), default=1, help="Detect in each n-th frame, and interpolate between.")
@click.option("-l", "--dask-client", help="Run on Dask, as for the command 'cache'.")
def annotate(output: str, yunet: str | None, every: int, dask_client: str | None, **data: Any) -> None:
    """Find the faces, and write Bob's annotation files. A stopped run goes on where it was."""
    from .annotating import run_annotate
    from .arguments import arguments_of

    Path(output).mkdir(parents=True, exist_ok=True)  # A config may name it as its database's annotations.
    arguments = arguments_of(**data)
    if not run_annotate(arguments, output, yunet, every, dask_client or arguments.dask_client):
        raise click.exceptions.Exit(1)
