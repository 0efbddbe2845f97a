"""`bob-generator inspect`."""

import collections
import contextlib
import dataclasses
import json
import time
from pathlib import Path
from typing import Any

import click
import numpy as np

from .._base.nested import map_leaves
from .._base.spec import Spec, describe
from .._catalog.biofiles import identity_of, key_of, key_text
from .._catalog.folder import passed_over
from .._catalog.labels import LabelMap
from .._catalog.listing import counts_text
from .._order.balanced import Balanced
from .._order.shard import Part
from .._readers.protocol import Epoch
from .._stream.batches import as_arrays
from .._stream.census import Census
from ..generator import BioGenerator
from .plumbing import counted, say
from .sheet import draw_sheet

_TIMING_SECONDS = 3.0
_SHEET_RECORDS = 24
_LISTED_LABELS = 12


def whole_data(arguments: dict[str, Any], cls: type[BioGenerator] = BioGenerator, **options: Any) -> BioGenerator:
    """Every record, from the files themselves, whatever the config says of order, ranks and caching."""
    options = {"shuffle": False, "shard": None, "cache": None, "on_error": "skip", **options}
    gen = cls(**{**arguments, **options})
    # Training would still stumble over a mistake in those.
    dataclasses.replace(gen._options, **{name: arguments[name] for name in options if name in arguments})
    return gen


def run_inspection(arguments: dict[str, Any], as_json: bool, preview: Path | None) -> None:
    gen = whole_data(arguments)
    report = _report(gen)
    if preview is not None:
        variety = Balanced(by=key_of, records=min(_SHEET_RECORDS, report["records"]))
        draw_sheet(list(whole_data(arguments, shuffle=variety, frame_keys=True)()), preview)
    if as_json:
        click.echo(json.dumps(report, indent=2))
        return
    say(*_lines(report, gen), *([f"preview     {preview}"] if preview else []))


def _report(gen: BioGenerator) -> dict[str, Any]:
    job, files = gen._job, np.arange(len(gen))
    counts = np.ones_like(files) if job.single else Census(job, Epoch(job.options.seed), Part()).measure(files)[:, 0]
    read, seconds, shapes = _stream_a_while(gen)
    if job.single:
        counts[job.ledger.skipped()] = 0
    labels: collections.Counter[int] = collections.Counter()
    for label, count in zip(gen.labels, counts.tolist(), strict=True):
        labels[label] += count
    return {
        "files": len(gen),
        "identities": len({identity_of(biofile) for biofile in gen.biofiles} - {None}),
        "records": int(counts.sum()),
        "types": map_leaves(lambda spec: str(spec.dtype), job.specs),
        "shapes": map_leaves(lambda spec: list(spec.shape), job.specs),
        "labels": {str(label): labels[label] for label in sorted(labels)},
        "skipped": list(map(key_text, gen.skipped)),
        "passed_over": passed_over(gen.database),
        "records_read": read,
        "shapes_read": dict(shapes),
        "records_per_second": round(read / seconds, 1),
    }


def _stream_a_while(gen: BioGenerator) -> tuple[int, float, collections.Counter[str]]:
    shapes: collections.Counter[str] = collections.Counter()
    start = time.perf_counter()
    with contextlib.closing(gen()) as records:
        for data, _, key in records:
            shapes[describe(map_leaves(Spec.of, as_arrays(data, key_text(key))))] += 1
            if time.perf_counter() - start > _TIMING_SECONDS:
                break
    return shapes.total(), time.perf_counter() - start, shapes


def _lines(report: dict[str, Any], gen: BioGenerator) -> list[str]:
    lines = [f"{name:<12}{report[name]:,}" for name in ("files", "identities", "records")]
    lines += [f"types       {report['types']}", f"shapes      {map_leaves(lambda spec: spec.shape, gen._job.specs)}"]
    if len(report["shapes_read"]) > 1:
        commonest = collections.Counter(report["shapes_read"]).most_common(3)
        examples = ", ".join(f"{count:,} of {shape}" for shape, count in commonest)
        lines.append(f"            {len(report['shapes_read'])} kinds were read: {examples}")
    lines += _label_lines(report["labels"], gen.biofile_to_label)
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
