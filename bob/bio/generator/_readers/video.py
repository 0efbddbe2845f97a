"""The loader of videos."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable
from typing import Any

from .._base.checks import one_of, optional_number
from .._base.errors import Unreadable, closed_on_failure
from .._base.kinds import kind_of
from .._base.notices import warn_once
from .._catalog.containers import is_video_as_array
from .._catalog.origin import Item
from .._order.seeds import stable_random
from .._order.selection import BOB_FRAMES, STYLES, Clipping, Selection
from .crop_annotations import annotations_for
from .cursors import Picked, Whole
from .footage import ArrayFootage, BobFootage, DecodedFootage, Footage
from .frames import in_clips, records_of
from .loader import Loader, LoaderReader, options_of, own_data
from .protocol import Cursor, Epoch, Reader

_SELECTING = ("selection_style", "max_number_of_frames", "step_size")
_CLIPPING = ("clip_length", "clip_step", "clip_hop")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadVideo(Loader):
    """A ``load_data`` for videos. With ``multiple_samples`` each frame or clip is a record; without, all are one.

    It takes :class:`LoadImage`'s ``size``, ``crop``, ``color``, ``layout``, ``upright`` and ``source``. Frames are
    8-bit RGB and upright by default, as Bob reads them. A selection left unset follows the Bob sample; without one,
    all frames are taken.

    :param selection_style: ``"all"``, ``"first"``, ``"spread"`` or ``"step"``, as in Bob; or ``"random"``, which
        draws other frames in each epoch, and keeps them in time order.
    :param max_number_of_frames: How many those styles take. Default: 20. Given alone, it means ``"spread"``.
    :param step_size: The distance between the frames of ``"step"``. Default: 10. Given alone, it means ``"step"``.
    :param clip_length: Cut the selected frames into clips of this many. A tail too short for a clip is left out.
    :param clip_step: The distance between a clip's frames. Default: 1.
    :param clip_hop: The distance between clips' starts. Default: ``clip_length * clip_step``.
    """

    selection_style: str | None = None
    max_number_of_frames: int | None = None
    step_size: int | None = None
    clip_length: int | None = None
    clip_step: int | None = None
    clip_hop: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("selection_style", self.selection_style, (None, *STYLES))
        for name in (*_SELECTING[1:], *_CLIPPING):
            value = getattr(self, name)
            no_limit = name == "max_number_of_frames" and isinstance(value, int) and value < 0  # as in Bob
            object.__setattr__(self, name, optional_number(name, value, None if no_limit else 1))
        if self.clip_length is None and (self.clip_step or self.clip_hop):
            raise ValueError("clip_step and clip_hop need a clip_length.")

    def _reader(self, multiple_samples: bool) -> Reader:
        if self.selection_style != "random":
            return VideoReader(self, one_record_per_file=not multiple_samples)
        unset: dict[str, Any] = dict.fromkeys((*_SELECTING[1:], *_CLIPPING))
        every_frame = dataclasses.replace(self, selection_style="all", **unset)
        return RandomReader(
            VideoReader(every_frame, one_record_per_file=False), self, one_record_per_file=not multiple_samples
        )


def selection_of(loader: LoadVideo, item: Item | None = None) -> Selection:
    sample = item and item.origin.video
    own = Selection(*(getattr(loader, name) for name in _SELECTING))
    return own.over(Selection(*sample.selection) if sample else Selection())


def clipping_of(loader: LoadVideo) -> Clipping | None:
    if loader.clip_length is None:
        return None
    step = loader.clip_step or 1
    return Clipping(loader.clip_length, step, loader.clip_hop or loader.clip_length * step)


def selected_places(selection: Selection, footage: Footage) -> list[int] | None:
    if selection.style == "all":
        return None
    if selection.stops_early(footage.count()):
        warn_once(
            f"The selection style 'step' stops after {BOB_FRAMES} frames, as in Bob, so the rest of a video is left "
            f"out. Set max_number_of_frames: to a large number for whole videos, or to {BOB_FRAMES} to keep this."
        )
    return selection.frames(footage.count()).tolist()


class VideoReader(LoaderReader):
    """Opens a file as its selected frames or clips, by the decoder that gives Bob's own pixels."""

    _loader: LoadVideo
    reads_videos = True

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        loader = self._loader
        with closed_on_failure(footage := self.footage_of(item)):
            places = selected_places(selection_of(loader, item), footage)
            if places is None and loader.selection_style is None and isinstance(footage, BobFootage):
                places = footage.own_places
            cursor = records_of(
                footage, places, loader, lambda: annotations_for(loader.crop, item), clipping_of(loader)
            )
        return Whole(cursor) if self.one_record_per_file else cursor

    def varies_in_length(self, item: Item) -> bool:
        return self.one_record_per_file

    def footage_of(self, item: Item) -> Footage:
        loader, sample, blob = self._loader, item.origin.video, self.blob_of(item)
        if blob is None:
            data = own_data(item)
            if is_video_as_array(data):
                return BobFootage(item.own_data, loader.color, data)
            return ArrayFootage.of_data(data, loader.color)
        if blob.path is not None and kind_of(blob.path) == "array":
            return ArrayFootage.of_file(blob.path, loader.color)
        footage = DecodedFootage(blob, loader, sample.transform if sample else None, item.memo)
        if sample is None or footage.equals_bobs():
            return footage
        with contextlib.closing(footage):
            footage.count()  # Bob's reader passes over damage
        if loader.source is not None or loader.upright is False:
            raise Unreadable(
                "only Bob's own reader gives this video's frames under the numbers that its annotations use",
                "Leave source and upright unset.",
            )
        return BobFootage(item.own_data, loader.color)


@dataclasses.dataclass
class RandomReader(Reader):
    """Draws from a reader of all frames, so that a cache around that one does not freeze the draw."""

    frames: Reader
    loader: LoadVideo
    one_record_per_file: bool
    draws_at_random = True

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        with closed_on_failure(frames := self.frames.open(item, epoch)):
            random = stable_random(*epoch, "frames", item.key)
            picks = selection_of(self.loader, item).frames(frames.size().records, random)
            cursor = in_clips(Picked(frames, picks), clipping_of(self.loader))
        return Whole(cursor) if self.one_record_per_file else cursor

    def recipe(self) -> Any:
        return options_of(self.loader)

    def fingerprint(self, item: Item) -> bytes:
        return self.frames.fingerprint(item)

    def decodes_itself(self, item: Item) -> bool:
        return self.frames.decodes_itself(item)

    def input_paths(self, item: Item) -> list[str]:
        return self.frames.input_paths(item)

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return self.frames.in_use()

    def varies_in_length(self, item: Item) -> bool:
        return self.one_record_per_file

    def through(self, wrap: Callable[[Reader], Reader]) -> Reader:
        wrapped = copy.copy(self)
        wrapped.frames = wrap(self.frames)
        return wrapped
