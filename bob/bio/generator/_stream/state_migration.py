"""Decides whether a state of version 1 or 2 describes this stream.

Those versions had other keys for some rows of manifests, and other defaults for some options of our loaders. A position
counts records, so it holds wherever the files have the same records under both.
"""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from .._base.errors import LoadError, StateError, blame
from .._base.kinds import kind_of
from .._catalog.biofiles import as_key, attributes, key_of
from .._catalog.domains import DomainFile, unwrapped
from .._catalog.entries import Entry
from .._catalog.origin import Item
from .._readers.audio import LoadAudio
from .._readers.choice import load_default, reader_for
from .._readers.crops import AnnotationCrop
from .._readers.protocol import Epoch
from .._readers.video import LoadVideo
from .job import Job

# A manifest's key kept these extensions, and those of sound.
_KEPT_EXTENSIONS = (".avif", ".heic", ".heif", ".hif", ".wsq")


def migrated(job: Job, saved: dict[str, Any], present: dict[str, Any], has_begun: bool) -> dict[str, Any]:
    """`saved` with the present values for what differs only by the version. Raises if the records differ."""
    saved, recipe = dict(saved), saved.get("load_data")
    if saved.get("files") == present["files"] and saved.get("keys") != present["keys"] and job.catalog.keys is None:
        keys = b"".join(_earlier_key(biofile) + b"\0" for biofile in job.catalog.biofiles)
        if saved.get("keys") == hashlib.blake2b(keys, digest_size=8).hexdigest():
            saved["keys"] = present["keys"]
            if has_begun:
                _refuse_segments(job)
    if isinstance(recipe, dict) and present["load_data"]:
        # The recipe left out the defaults of a user's subclass.
        recipe = {name: value for name, value in present["load_data"].items() if _is_default(job, name)} | recipe
    if isinstance(recipe, dict) and present["load_data"] and _unchanged(recipe) == _unchanged(present["load_data"]):
        saved["load_data"] = present["load_data"]
        if has_begun and not job.one_record_per_file and saved.get("keys") == present["keys"]:
            _check_same_records(job, recipe)
    return saved


def _is_default(job: Job, option: str) -> bool:
    loader = job.load_data
    return hasattr(type(loader), option) and getattr(loader, option) == getattr(type(loader), option)


def _refuse_segments(job: Job) -> None:
    for item in map(job.catalog.item, range(len(job.catalog))):
        if item.segment:
            raise StateError(
                f"The state is from release 1.0, which read all of {item}, and not only from its start to its end. To "
                "resume it, rename those two columns. To go on with the parts, start that epoch again with set_epoch."
            )


def of_one_worker(state: Any, worker: int, workers: int) -> Any:
    """Under torchdata, each worker had a share, and a state that knew only its own position. It now finishes that."""
    if workers == 1 or state["version"] > 2:
        return state
    positions: list[Any] = [None] * workers
    positions[worker] = state["positions"][worker] if state["positions"] else [0, 0]
    return {**state, "positions": positions}


def _earlier_key(biofile: Any) -> bytes:
    if type(entry := unwrapped(biofile)) is not Entry:
        return key_of(biofile)
    extension, cells = entry.make_path()[len(entry.path) :], attributes(entry)
    is_listed_with_it = str(cells.get("path") or cells.get("filename")).endswith(extension)
    is_kept = is_listed_with_it and (kind_of(extension) == "audio" or extension.lower() in _KEPT_EXTENSIONS)
    domain = f"{biofile.domain}/" if type(biofile) is DomainFile else ""
    return as_key(domain + entry.path + (extension if is_kept else ""))


def _unchanged(recipe: dict[str, Any]) -> dict[str, Any]:
    """The options whose meaning is the same in all versions."""
    options = {name: value for name, value in recipe.items() if name not in ("short", "bits", "strict")}
    if "step_size" in options and options.get("selection_style") == "step":
        del options["selection_style"]
    if isinstance(crop := options.get("crop"), dict) and crop.get("per") == "clip":
        options["crop"] = {name: value for name, value in crop.items() if name != "missing"}
    return {"class": "LoadVideo"} if options == {"class": "default"} else options


def _earlier_options(loader: LoadAudio | LoadVideo, recipe: dict[str, Any]) -> dict[str, Any]:
    if isinstance(loader, LoadAudio):
        return {"short": recipe.get("short", "skip")} if loader.seconds else {}
    options = {"bits": recipe.get("bits", 8), "strict": False}
    if loader.clip_length or loader.step_size:
        options["short"] = "skip"
    return options | ({"selection_style": recipe.get("selection_style", "step")} if loader.step_size else {})


def _check_same_records(job: Job, recipe: dict[str, Any]) -> None:
    if job.load_data is not load_default and not isinstance(job.load_data, LoadAudio | LoadVideo):
        return
    loader: Any = LoadVideo() if job.load_data is load_default else job.load_data
    options = _earlier_options(loader, recipe)
    earlier, crop = dataclasses.replace(loader, **options), getattr(loader, "crop", None)
    left_out_frames = isinstance(crop, AnnotationCrop) and recipe["crop"].get("missing", "skip") == "skip"
    if earlier == loader and not left_out_frames:
        return
    if left_out_frames and (loader.random_clips or loader.selection_style == "random"):
        # The draws differ by epoch, so all that they are drawn from is compared.
        style = "all" if loader.selection_style in (None, "random") else loader.selection_style
        undrawn = {"random_clips": None, "selection_style": style}
        loader, earlier = (dataclasses.replace(one, **undrawn) for one in (loader, earlier))
    now, before = _Records(job, loader), (_RecordsWithFaces if left_out_frames else _Records)(job, earlier)
    for file in range(len(job.catalog)):
        item = job.catalog.item(file)
        if (job.load_data is not load_default or item.origin.kind == "video") and now.of(item) != before.of(item):
            given = ", ".join(f"{name}={value!r}" for name, value in options.items())
            way_back = "" if left_out_frames else f" To resume it, give {type(loader).__name__} {given}."
            raise StateError(
                f"The state is from release 1.0, in which {item} had other records.{way_back} The changelog says why. "
                "To go on with the present records, start that epoch again with set_epoch."
            )


class _Records:
    """Tells a file's records under one loader, without decoding them."""

    def __init__(self, job: Job, loader: Any) -> None:
        self._job, self._loader = job, loader
        self._reader = reader_for(loader, True, job.catalog.database, job.catalog.biofiles)

    def of(self, item: Item) -> Any:
        """The frame numbers of each record, and their size where the order depends on that. `None` if it fails."""
        try:
            return self.frames_and_size(item)
        except Exception as error:
            if not isinstance(blame(error, str(item)), LoadError):
                raise
            return None

    def frames_and_size(self, item: Item) -> tuple[list[Any], int]:
        with self._reader.open(item, Epoch()) as cursor:
            count, record_bytes, _ = cursor.size()
            frames = [np.ravel(time.frames).tolist() for time in cursor.times(range(count)) or ()]
        return frames, record_bytes if count and self._job.order.depends_on_memory else 0


class _RecordsWithFaces(_Records):
    """Frames and clips were chosen among all frames. Those that lacked a face were left out afterwards."""

    def __init__(self, job: Job, loader: LoadVideo) -> None:
        super().__init__(job, dataclasses.replace(loader, crop=None))
        assert isinstance(loader.crop, AnnotationCrop)
        self._crop, self._cropped = loader.crop, _Records(job, loader)
        each_face = dataclasses.replace(loader.crop, missing="skip", per="frame")
        as_stored: dict[str, Any] = {name: getattr(loader, name) for name in ("size", "source", "upright", "strict")}
        self._faces = _Records(job, LoadVideo(crop=each_face, selection_style="all", **as_stored))

    def frames_and_size(self, item: Item) -> tuple[list[Any], int]:
        records, (with_face, _) = super().frames_and_size(item)[0], self._faces.frames_and_size(item)
        faces = {frame for (frame,) in with_face}
        if self._crop.per == "frame":
            records = [frames for frames in records if faces.issuperset(frames)]
        elif self._loader.clip_length:
            records = [frames for frames in records if not faces.isdisjoint(frames)]
        elif not any(frame in faces for (frame,) in records):
            records = []
        return records, self._cropped.frames_and_size(item)[1]
