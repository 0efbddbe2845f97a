"""`bob-generator inspect`."""

import collections
import contextlib
import itertools
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._augment import axes_of_records
from .._augment.layouts import WHOLE
from .._base.nested import map_leaves
from .._base.spec import Spec, describe
from .._catalog.biofiles import attributes, identity_of, is_attack_sample, key_of, key_text
from .._catalog.bonafide import truth_of
from .._catalog.folder import passed_over
from .._catalog.labels import LabelMap, classes_in_column
from .._catalog.listing import counts_text
from .._catalog.tables import LazyFiles
from .._order.balanced import Balanced
from .._order.progress import Progress
from .._readers.choice import sound_files_of
from .._stream.batches import as_arrays
from .._stream.job import Job
from .._stream.pipeline import Pipeline
from .._stream.probe import probed
from .._stream.stream import Stream
from .jobs import whole_data
from .plumbing import counted
from .recordings import survey, survey_lines
from .sheet import draw_sheet

_TIMING_SECONDS = 3.0
_SHEET_RECORDS = 24
_LISTED_LABELS = 12


def run_inspection(arguments: dict[str, Any], as_json: bool, preview: Path | None) -> list[str]:
    """The lines of the report."""
    stream = Stream(probed(whole_data(arguments)))
    sound_files = sound_files_of(stream.job.uncached_reader, stream.job.catalog.item(0))
    report = _report(stream)
    if presentations := _count_presentations(stream.job.catalog.biofiles):
        report["presentations"] = presentations
    if sound_files is not None and (sound := survey(stream.job, sound_files)):
        report["sound"] = sound
    if preview is not None:
        count = min(_SHEET_RECORDS, report["records"])
        # Each file is to be shown equally often. Where a file is one record, a plain shuffle does that far quicker.
        variety = True if stream.job.one_record_per_file else Balanced(by=key_of, records=count)
        shuffled = Stream(probed(whole_data(arguments, shuffle=variety, frame_keys=True)))
        with contextlib.closing(shuffled.records()) as arriving:
            records = list(itertools.islice(arriving, count))
        job = shuffled.job
        axes = axes_of_records(job.load_data, not job.one_record_per_file, job.catalog.database, job.catalog.biofiles)
        draw_sheet(records, preview, (WHOLE,) if sound_files is not None else axes)
    if as_json:
        return json.dumps(report, indent=2).splitlines()
    return _lines(report, stream.job) + ([f"preview     {preview}"] if preview else [])


def _report(stream: Stream) -> dict[str, Any]:
    job, catalog = stream.job, stream.job.catalog
    counts = Pipeline(job, stream.shard(), Progress(0)).plan.inputs.counts()
    read, seconds, shapes = _stream_a_while(stream)
    if job.one_record_per_file:
        counts[catalog.stats.skipped()] = 0
    labels, label_of_file = np.unique(catalog.labels_of(range(len(catalog))), return_inverse=True)
    records_of_label = np.bincount(label_of_file, counts)
    return {
        "files": len(catalog),
        "identities": _count_identities(catalog.biofiles),
        "records": int(counts.sum()),
        "types": map_leaves(lambda spec: str(spec.dtype), job.probe.specs),
        "shapes": map_leaves(lambda spec: list(spec.shape), job.probe.specs),
        "labels": {str(label): int(count) for label, count in zip(labels.tolist(), records_of_label, strict=True)},
        "skipped": list(map(key_text, catalog.skipped_keys())),
        "passed_over": passed_over(catalog.database),
        "records_read": read,
        "shapes_read": dict(shapes),
        "records_per_second": round(read / seconds, 1),
    }


def _count_identities(biofiles: Sequence[Any]) -> int:
    if (column := classes_in_column(biofiles, None)) is not None:
        return len({column.values[code] for code in np.unique(column.codes).tolist()})
    return len({identity_of(biofile) for biofile in biofiles} - {None})


def _count_presentations(biofiles: Sequence[Any]) -> dict[str, int] | None:
    """`None` if no file says whether it is bona fide."""
    if (column := classes_in_column(biofiles, "is_bonafide")) is not None:
        tally: collections.Counter[bool | None] = collections.Counter()
        for value, count in zip(column.values, np.bincount(column.codes).tolist(), strict=False):
            tally[truth_of(value)] += count
    elif isinstance(biofiles, LazyFiles) and "is_bonafide" not in attributes(biofiles[0]):
        return None
    else:
        tally = collections.Counter(map(_is_bona_fide, biofiles))
    if not (tally[True] or tally[False]):
        return None
    return {"bona_fide": tally[True], "attack": tally[False], "unknown": tally[None]}


def _is_bona_fide(biofile: Any) -> bool | None:
    if (value := getattr(biofile, "is_bonafide", None)) is not None:
        return truth_of(value)
    known = attributes(biofile)
    # bob.pad.base calls a file bona fide if it has no type of attack.
    return known["attack_type"] is None if is_attack_sample(biofile) and "attack_type" in known else None


def _stream_a_while(stream: Stream) -> tuple[int, float, collections.Counter[str]]:
    shapes: collections.Counter[str] = collections.Counter()
    start = time.perf_counter()
    with contextlib.closing(stream.records()) as records:
        for data, _, key in records:
            shapes[describe(map_leaves(Spec.of, as_arrays(data, key_text(key))))] += 1
            if time.perf_counter() - start > _TIMING_SECONDS:
                break
    return shapes.total(), time.perf_counter() - start, shapes


def _lines(report: dict[str, Any], job: Job) -> list[str]:
    lines = [f"{name:<12}{report[name]:,}" for name in ("files", "identities", "records")]
    if counts := report.get("presentations"):
        lines += [f"{name.replace('_', ' '):<12}{counted(count, 'file')}" for name, count in counts.items() if count]
    lines += [f"types       {report['types']}", f"shapes      {map_leaves(lambda spec: spec.shape, job.probe.specs)}"]
    if len(report["shapes_read"]) > 1:
        commonest = collections.Counter(report["shapes_read"]).most_common(3)
        examples = ", ".join(f"{count:,} of {shape}" for shape, count in commonest)
        lines.append(f"            {len(report['shapes_read'])} kinds were read: {examples}")
    lines += survey_lines(report["sound"]) if "sound" in report else []
    lines += _label_lines(report["labels"], job.catalog.biofile_to_label)
    lines.append(f"rate        {report['records_per_second']:,.0f} records/s, over {report['records_read']:,} records")
    if report["skipped"]:
        lines.append(f"skipped     {counted(len(report['skipped']), 'file')}; 'bob-generator check' lists all faults")
    if report["passed_over"]:
        lines.append(f"passed over {counts_text(report['passed_over'])}")
    return lines


def _label_lines(labels: dict[str, int], to_label: Any) -> list[str]:
    if list(labels) == ["-1"]:
        return ["labels      none"]
    least, most = min(labels.values()), max(labels.values())
    each = f"{least:,}" if least == most else f"{least:,} to {most:,}"
    lines = [f"labels      {len(labels):,}, with {each} records each"]
    classes = dict(enumerate(to_label.classes)) if isinstance(to_label, LabelMap) else {}
    for label, count in labels.items() if len(labels) <= _LISTED_LABELS else ():
        name = f" ({classes[int(label)]})" if int(label) in classes else ""
        lines.append(f"            {label}{name}: {count:,}")
    return lines
