"""`bob-generator check`: the faults of one set of files."""

import collections
import contextlib
import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from .._base.errors import LoadError, blame
from .._base.locks import ProcessLock
from .._base.nested import map_leaves, nesting
from .._base.progress import progress_bar
from .._base.rows import ListedRows
from .._base.spec import Spec, describe
from .._catalog.biofiles import identity_of
from .._catalog.entries import Entry
from .._catalog.folder import passed_over
from .._catalog.listing import counts_text
from .._catalog.origin import Item
from .._readers.audio import LoadAudio
from .._readers.audio_files import OTHER_RATE
from .._readers.choice import is_ours, reader_for, sound_files_of
from .._readers.crop_annotations import annotations_for
from .._readers.crops import AnnotationCrop
from .._readers.protocol import ENDLESS, Epoch
from .._readers.streams.parts import NO_PATH, OUT_OF_STEP
from .._readers.streams.readers import StreamsReader
from .._readers.video import LoadVideo
from .._stream.batches import as_arrays
from .._stream.executors.threads import in_parallel
from .._stream.finishing import KnownFiles, finish
from .._stream.job import Job
from .._stream.probe import probed
from .._stream.reading import FileReader
from .._stream.records import NoRecords, Records
from .annotation_faults import annotation_mistakes, fails_by_its_annotations
from .jobs import whole_data
from .leaks import find_leaks
from .plumbing import counted, say
from .recordings import is_silent
from .streams import USUAL_LOST_FRAMES, lost_frames, silent_streams
from .twins import under_several_identities

_MISSING_STREAM = rf"{NO_PATH}|there is no file|has no member|video with no sound"


@dataclasses.dataclass
class _Verdict:
    """What reading one file has shown."""

    item: Item
    records: int = 0
    shapes: set[str] = dataclasses.field(default_factory=set)
    error: Exception | None = None
    #: The file itself, or those of its streams that are silent.
    silent: list[str] = dataclasses.field(default_factory=list)
    #: For each stream that follows, how many of the leader's frames it does not cover.
    lost_frames: dict[str, int] = dataclasses.field(default_factory=dict)
    annotated: bool = False
    annotation_fault: str | None = None
    annotation_mistakes: list[str] = dataclasses.field(default_factory=list)

    @property
    def kind_of_error(self) -> str:
        """The title under which the error is listed. Its cause follows the file's name."""
        subject, _, rest = str(self.error).partition(f"{self.item}: ")
        cause = rest.partition(". ")[0]
        if subject.startswith("Cannot load the stream ") and re.search(_MISSING_STREAM, cause):
            return "Missing streams"
        if cause.startswith(OUT_OF_STEP):
            return "Streams out of step"
        if re.search(r"\b(damaged|cut off|empty)\b", cause):
            return "Damaged files"
        return "Other sample rates" if cause.startswith(OTHER_RATE) else "Other files that do not load"


def run_check(arguments: dict[str, Any], other: dict[str, Any] | None) -> bool:
    """Print the findings, and return whether there are any."""
    job = whole_data(arguments)
    with contextlib.suppress(LoadError):  # If no file loads, that is a list of findings and no error.
        job = probed(job)
    files = range(len(job.catalog))
    with contextlib.closing(in_parallel(_Examiner(job).examine, files, job.threads_for_whole_files())) as results:
        verdicts = list(progress_bar("Checking", len(files), iterable=results))
    findings = _findings(job, verdicts) | (find_leaks(arguments, other) if other else {})
    for title, lines in findings.items():
        if lines:
            say(f"{title} ({len(lines):,}):", *(f"  {line}" for line in lines))
    if few := sum(0 < max(one.lost_frames.values(), default=0) <= USUAL_LOST_FRAMES for one in verdicts):
        say(f"In {counted(few, 'file')}, a frame or two that not all streams cover are left out.")
    if others := passed_over(job.catalog.database):
        say(f"Passed over, by extension: {counts_text(others)}.")
    total = sum(map(len, findings.values()))
    read = f"{counted(len(files), 'file')} and {counted(sum(verdict.records for verdict in verdicts), 'record')}"
    say(f"Read {read}: {counted(total, 'finding') if total else 'no findings'}.")
    return bool(total)


def _findings(job: Job, verdicts: list[_Verdict]) -> dict[str, list[str]]:
    crops = isinstance(getattr(job.load_data, "crop", None), AnnotationCrop)
    expected = (
        crops or getattr(job.catalog.database, "annotation_directory", None) or any(one.annotated for one in verdicts)
    )
    tally = collections.Counter(shape for verdict in verdicts for shape in sorted(verdict.shapes))
    usual = max(tally, key=tally.__getitem__, default="")
    clashes = (files for files in job.catalog.by_key.values() if len(files) > 1)
    failed = [one for one in verdicts if one.error and not one.annotation_mistakes]
    failed = [one for one in failed if one.annotated or not crops]
    errors = collections.defaultdict(list)
    for one in failed:
        errors[one.kind_of_error].append(str(one.error))
    gaps = [
        f"the stream {name!r} of {one.item} does not cover {count:,} of the leader's frames, which are left out"
        for one in verdicts
        for name, count in one.lost_frames.items()
        if count > USUAL_LOST_FRAMES
    ]
    return {
        "Damaged files": errors["Damaged files"],
        "Missing streams": errors["Missing streams"],
        "Streams out of step": errors["Streams out of step"] + gaps,
        "Other sample rates": errors["Other sample rates"],
        "Other files that do not load": errors["Other files that do not load"],
        "Silent files": [name for one in verdicts for name in one.silent],
        "Odd shapes": [
            f"{one.item} gives {', '.join(sorted(odd)[:3])}; most files give {usual}"
            for one in verdicts
            if (odd := one.shapes - {usual})
        ],
        "Clashing keys": [" and ".join(str(verdicts[file].item) for file in files) for files in clashes],
        "Files under several identities": under_several_identities(
            job, (one.item.number for one in verdicts if one.records)
        ),
        "Files with no identity": _without_identity([one.item for one in verdicts]),
        "Files that yield no record": [str(one.item) for one in verdicts if not (one.records or one.error)],
        "Missing annotations": [one.annotation_fault for one in verdicts if one.annotation_fault and expected],
        "Wrong annotations": [line for one in verdicts for line in one.annotation_mistakes],
    }


def _without_identity(items: list[Item]) -> list[str]:
    """A set in which no file has an identity is meant so."""
    lacking = [item for item in items if type(item.biofile) is Entry and identity_of(item.biofile) is None]
    return list(map(str, lacking)) if len(lacking) < len(items) else []


class _Examiner:
    """Reads files and their annotations, on any thread."""

    def __init__(self, job: Job) -> None:
        self._job, self._loader = job, job.load_data
        if isinstance(reader := job.uncached_reader, StreamsReader) and reader.parts[0].path is None:
            self._loader = reader.parts[0].loader  # Annotations count in the leader's frames and pixels.
        self._epoch = Epoch(job.options.seed)
        self._users_code = ProcessLock()
        # A user's own code may well read a file that we cannot.
        self._sound_files = sound_files_of(job.uncached_reader, job.catalog.item(0)) if is_ours(self._loader) else None

    def examine(self, file: int) -> _Verdict:
        verdict = _Verdict(self._job.catalog.item(file))
        frames = []
        known: KnownFiles = {}
        with contextlib.closing(FileReader(self._job, self._epoch).read(verdict.item, range(ENDLESS))) as outcomes:
            for frame, data, time, _, error, _ in outcomes:
                if isinstance(error, LoadError):
                    verdict.error = verdict.error or error
                elif error is None:
                    records = Records(
                        [frame], ListedRows([data]), times=[time] if time else (), files=[file], draws=[0]
                    )
                    with self._users_code:
                        data = finish(records, self._job, self._epoch, known).data[0]
                    verdict.records += 1
                    verdict.shapes.add(self._shape(as_arrays(data, verdict.item)))
                    frames.append(frame)
                elif not isinstance(error, NoRecords):
                    raise error
        try:
            if not verdict.error:
                self._examine_sound_and_streams(verdict)
        except LoadError as error:
            verdict.error = error
        self._examine_annotations(verdict, frames)
        return verdict

    def _examine_sound_and_streams(self, verdict: _Verdict) -> None:
        item = verdict.item
        is_read_by_us = isinstance(self._loader, LoadAudio) or (item.origin.direct and item.origin.kind == "audio")
        if self._sound_files is not None and is_read_by_us:
            verdict.silent = [str(item)] if is_silent(self._sound_files, item, str(item)) else []
        if isinstance(reader := self._job.uncached_reader, StreamsReader):
            verdict.silent, verdict.lost_frames = silent_streams(reader, item), lost_frames(reader, item)

    def _shape(self, data: Any) -> str:
        """Without the axes that may vary."""
        specs, declared = map_leaves(Spec.of, data), self._job.probe.specs
        nests_alike = declared is not None and nesting(specs) == nesting(declared)
        return describe(map_leaves(_masked, specs, declared) if nests_alike else specs)

    def _examine_annotations(self, verdict: _Verdict, frames: list[Any]) -> None:
        item = verdict.item
        try:
            with self._users_code:
                annotations = annotations_for(getattr(self._loader, "crop", None), item)
        except Exception as error:
            verdict.annotation_fault = str(blame(error, f"the annotations of {item}"))
            return
        verdict.annotated = bool(annotations)
        with self._users_code:
            if not verdict.error:
                verdict.annotation_mistakes = annotation_mistakes(item, annotations, self._loader)
            elif annotations and fails_by_its_annotations(item, self._loader):
                verdict.annotation_mistakes = [str(verdict.error)]
        if not annotations:
            verdict.annotation_fault = f"{item} has none"
        elif not verdict.error and (lacking := self._unannotated_frames(item, annotations, frames)):
            verdict.annotation_fault = f"{item} has none for {counted(lacking, 'frame')}"

    def _unannotated_frames(self, item: Item, annotations: Any, frames: list[Any]) -> int:
        loader = self._loader
        if isinstance(loader, LoadVideo) and isinstance(crop := loader.crop, AnnotationCrop):
            is_drawn = loader.selection_style == "random" or loader.random_clips
            style = "all" if is_drawn else loader.selection_style
            # Under `fps`, a frame that repeats would be counted twice.
            unset: dict[str, Any] = dict.fromkeys(("clip_length", "clip_step", "clip_hop", "random_clips", "fps"))
            loader = dataclasses.replace(loader, selection_style=style, **unset)
            skipping = dataclasses.replace(crop, missing="skip", per="frame")
            return self._count(item, loader, None) - self._count(item, loader, skipping)
        if item.origin.kind != "video" or not isinstance(annotations, Mapping):
            return 0
        return sum(not annotations.get(str(frame), annotations.get(frame)) for frame in frames if frame is not None)

    def _count(self, item: Item, loader: LoadVideo, crop: AnnotationCrop | None) -> int:
        reader = reader_for(dataclasses.replace(loader, crop=crop), True, item.database, [item.biofile])
        with reader.open(item, self._epoch) as cursor:
            return cursor.size().records


def _masked(spec: Spec, declared: Spec) -> Spec:
    if len(spec.shape) != len(declared.shape):
        return spec
    shape = tuple(None if axis is None else length for length, axis in zip(spec.shape, declared.shape, strict=True))
    return dataclasses.replace(spec, shape=shape)
