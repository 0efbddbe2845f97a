"""`bob-generator annotate`."""

import functools
from collections.abc import Generator
from typing import Any

from .._annotate.files import AnnotationJob, Outcome
from .._annotate.run import AnnotationReport, job_of, run_job
from .._annotate.yunet import YuNet
from .._catalog.origin import Item
from .._stream.machine import auto_threads
from .arguments import Arguments
from .plumbing import counted, say

_LEAST_TASKS = 1024
_MOST_FILES_A_TASK = 64


def run_annotate(arguments: Arguments, output: str, yunet: str | None, every: int, dask_client: Any) -> bool:
    """Returns whether all files have annotations now, or those that have none may be skipped."""
    annotator = arguments.annotator if yunet is None else YuNet(yunet)
    if annotator is None:
        raise ValueError("Say what finds the faces: pass --yunet MODEL.onnx, or set annotator in a config.")
    variables = arguments.generator
    job = job_of(variables["database"], variables["biofiles"], annotator, output, every, variables.get("load_data"))
    if dask_client in (None, "single-threaded", "sync"):
        report = run_job(job, functools.partial(job.annotate_here, threads=variables.get("threads") or auto_threads()))
    else:
        report = run_job(job, functools.partial(_on_dask, job, dask_client))
    _print_report(report, variables["database"], output)
    return not report.failed or variables.get("on_error") == "skip"


def _on_dask(job: AnnotationJob, dask_client: Any, files: list[int]) -> Generator[Outcome, None, None]:
    from .cluster import annotate_on_dask

    step = max(1, min(_MOST_FILES_A_TASK, len(files) // _LEAST_TASKS))
    groups = (files[first : first + step] for first in range(0, len(files), step))
    unseen = 0
    for outcomes in annotate_on_dask(job, groups, dask_client):
        unseen += sum(not outcome.error and job.earlier_outcome(outcome.file) is None for outcome in outcomes)
        yield from outcomes
    if unseen:
        raise ValueError(
            f"The annotations of {counted(unseen, 'file')} were written, but are not in {job.folder.path}. "
            "Choose a folder that this machine and all workers see under the same path."
        )


def _print_report(report: AnnotationReport, database: Any, output: str) -> None:
    findings = {
        "No face": [str(Item(database, biofile)) for biofile in report.no_face],
        "Frames with no face": [f"{Item(database, one)}: {counted(frames, 'frame')}" for one, frames in report.gaps],
        "Not annotated": [message for _, message in report.failed],
    }
    for title, lines in findings.items():
        if lines:
            say(f"{title} ({counted(len(lines), 'file')}):", *(f"  {line}" for line in lines))
    if report.replaced:
        say(f"Discarded the annotations of {counted(report.replaced, 'file')} whose content has changed.")
    say(
        f"Annotated {counted(report.written, 'file')} in {output}; {report.kept:,} were there already, "
        f"{len(report.no_face):,} show no face, and {len(report.failed):,} failed."
    )
