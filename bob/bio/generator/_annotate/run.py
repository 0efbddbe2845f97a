"""`annotate`: running a face detector once over a database."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Generator, Iterable
from typing import Any

from .._base.checks import whole_number
from .._base.progress import progress_bar
from .._catalog.biofiles import flatten, key_of, key_text
from .._stream.machine import auto_threads
from .files import AnnotationJob, Outcome

logger = logging.getLogger(__name__)


@dataclasses.dataclass
class AnnotationReport:
    """What `annotate` did. The files that had annotations already count in `no_face` and `gaps` too."""

    written: int = 0
    #: How many files had annotations already.
    kept: int = 0
    #: The files in which no face was found.
    no_face: list[Any] = dataclasses.field(default_factory=list)
    #: Each video that has a face in only some frames, with the number of the others.
    gaps: list[tuple[Any, int]] = dataclasses.field(default_factory=list)
    #: Each file that got no annotations, with the cause and the remedy.
    failed: list[tuple[Any, str]] = dataclasses.field(default_factory=list)
    #: How many files had been replaced since they were annotated. They count in `written` or `failed` too.
    replaced: int = 0


def annotate(
    database: Any, biofiles: Iterable[Any], annotator: Any, folder: str | os.PathLike[str], *, every: int = 1
) -> AnnotationReport:
    """Find the face in each image and video, and write Bob's JSON annotations into ``folder``.

    An image gets its largest face. A video starts with the largest face, and stays on that person. A file that has
    annotations in ``folder`` is left alone, so a stopped run goes on where it was. Annotations that this function wrote
    are made again if their file has been replaced. No others are ever overwritten.

    :param annotator: A :class:`YuNet`, one of Bob's annotators, or any ``annotator(image)`` that takes ``(3, H, W)``
        RGB of ``uint8``, and returns a dict of ``(y, x)`` points, a list with such a dict for each face, or ``None``.
    :param every: Detect in each n-th frame and in the last, and interpolate between them.
    :return: A report. ``written``, ``kept`` and ``replaced`` count files. ``no_face`` lists the biofiles with no face.
        ``gaps`` has ``(biofile, frames without a face)`` for videos that lack some, and ``failed`` has
        ``(biofile, message)`` for files that could not be annotated.
    """
    job = job_of(database, biofiles, annotator, folder, every)
    report = run_job(job, lambda files: job.annotate_here(files, auto_threads()))
    if report.no_face:
        first = key_text(key_of(report.no_face[0]))
        logger.warning("No face was found in %d of the files. The first is '%s'.", len(report.no_face), first)
    if report.failed:
        logger.warning("%d of the files could not be annotated. The first: %s", len(report.failed), report.failed[0][1])
    return report


def job_of(
    database: Any, biofiles: Iterable[Any], annotator: Any, folder: Any, every: int, load_data: Any = None
) -> AnnotationJob:
    every, listed = whole_number("every", every), flatten(biofiles)
    if not len(listed):
        raise ValueError("biofiles is empty, so there is nothing to annotate. Check the query.")
    job = AnnotationJob(database, listed, annotator, folder, every, load_data)
    os.makedirs(job.folder.path, exist_ok=True)
    return job


def run_job(job: AnnotationJob, run: Callable[[list[int]], Generator[Outcome, None, None]]) -> AnnotationReport:
    """`run` annotates the files that are still to do, here or on a cluster."""
    report = AnnotationReport()
    notable: list[Outcome] = []

    def note(outcome: Outcome) -> None:
        if outcome.was_written:
            report.written += 1
        elif outcome.error is None:
            report.kept += 1
        if outcome.error or outcome.frames_without_face or not outcome.has_face:
            notable.append(outcome)

    missing = []
    for file in job.folder.files:
        discarded = job.discard_if_stale(file)
        report.replaced += discarded is True
        if (earlier := discarded if isinstance(discarded, Outcome) else job.earlier_outcome(file)) is None:
            missing.append(file)
        else:
            note(earlier)
    total = len(job.folder.files)
    with contextlib.closing(run(missing)) as outcomes:
        for outcome in progress_bar("Annotating", total, initial=total - len(missing), iterable=outcomes):
            note(outcome)
    for outcome in sorted(notable, key=lambda outcome: outcome.file):
        biofile = job.biofiles[outcome.file]
        if outcome.error:
            report.failed.append((biofile, outcome.error))
        elif outcome.has_face:
            report.gaps.append((biofile, outcome.frames_without_face))
        else:
            report.no_face.append(biofile)
    return report
