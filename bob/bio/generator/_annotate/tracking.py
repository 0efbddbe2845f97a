"""Staying on one person through a video.

Every face is followed, not only the chosen one. So when the chosen person is hidden, the face in front already belongs
to someone else. Faces are told apart by where they are heading, their size and a thumbnail. This is no recognition.
"""

import math
from collections.abc import Sequence

import numpy as np

from .._base.nested import Array, channels_last
from .._catalog.faces import Annotation, extent_of
from .._media.geometry import Rect
from .._media.picture import ArrayPicture

_THUMBNAIL = 12, 12
#: How many thumbnails a track keeps, at most.
_MOST_LOOKS = 32
#: A track ends when its face has been missed for this many frames. From then on, only its looks can bring it back.
_MOST_MISSED_FRAMES = 25
#: How far a face may be from where it was expected, in its own lengths: at once, more for each frame, and at most.
_REACH, _REACH_A_FRAME, _MOST_REACH = 0.75, 0.1, 2.0
_MOST_SIZE_RATIO = 2.0
#: What a difference in size and one in looks count for, beside a distance of one face's length.
_SIZE_WEIGHT, _LOOK_WEIGHT = 2.0, 4.0
#: By how much a face must fit one track better than another that has lost its own.
_CLEAR_LEAD = 0.5
#: Faces whose centres are nearer than this, in their own lengths, are one.
_SAME_PLACE = 0.1
#: Looks nearer than this are one person's. About one pair in a hundred of the ORL database's strangers is as near.
_ALIKE = 0.15
#: How much of a track's speed, and of its usual look, each new face replaces.
_SPEED_UPDATE, _LOOK_UPDATE = 0.3, 0.1


class Sighting:
    """One face in one frame."""

    def __init__(self, annotation: Annotation, image: Array) -> None:
        self.annotation = annotation
        extent = extent_of(annotation)
        assert extent is not None
        top, left, bottom, right = extent
        self.centre = complex(left + right, top + bottom) / 2
        # A single point has no size, so it gets one in proportion to the picture.
        self.length = (bottom - top + right - left) / 2 or max(image.shape) / 10
        self.look = _look(image, Rect(int(top), int(left), int(bottom) + 1, int(right) + 1))


def largest(faces: Sequence[Annotation]) -> Annotation | None:
    return max(faces, key=_size, default=None)


def _size(face: Annotation) -> tuple[float, float]:
    top, left, bottom, right = extent_of(face) or (0, 0, 0, 0)
    return (bottom - top) * (right - left), right - left  # Two eyes alone may have a width, but no height.


def _distinct(sightings: list[Sighting]) -> list[Sighting]:
    """Without those that a detector has reported twice, which would start a second track of one person."""
    kept: list[Sighting] = []
    for sighting in sightings:
        if all(abs(sighting.centre - other.centre) > _SAME_PLACE * sighting.length for other in kept):
            kept.append(sighting)
    return kept


def _look(image: Array, box: Rect) -> Array:
    """A thumbnail as a vector. Half the squared distance of two is about one less their correlation."""
    picture = ArrayPicture(channels_last(image))
    visible = box.inside(picture.shape)
    if min(visible.shape) <= 0:
        return np.zeros(3 * math.prod(_THUMBNAIL) + 1, np.float32)
    values = picture.scaled(visible, _THUMBNAIL).ravel().astype(np.float32) / 255
    pattern = values - values.mean()
    # The small constant keeps the noise of a flat patch from counting as a pattern.
    return np.append(pattern / (np.linalg.norm(pattern) + 0.1), values.mean())


def _unlikeness(these: Sequence[Array], those: Sequence[Array]) -> float:
    """Of the two looks that are most alike."""
    return min(float(np.square(np.subtract(these, look)).sum(axis=1).min()) for look in those) / 2


class _Track:
    """The faces that are taken for one person's, by frame."""

    def __init__(self, frame: int, sighting: Sighting) -> None:
        self.faces = {frame: sighting.annotation}
        self.last_frame, self._last = frame, sighting
        self._speed = 0j  # in pixels a frame
        self._usual_look = sighting.look
        self.looks, self._look_step = [sighting.look], 1

    def cost(self, frame: int, sighting: Sighting) -> float:
        """How badly the face would continue this track. Infinite if it cannot."""
        last, frames = self._last, frame - self.last_frame
        moved = sighting.centre - last.centre
        off_course = abs(moved - self._speed * frames) / last.length
        size_change = abs(math.log(sighting.length / last.length))
        reach = min(_REACH + _REACH_A_FRAME * frames, _MOST_REACH)
        if min(off_course, abs(moved) / last.length) > reach or size_change > math.log(_MOST_SIZE_RATIO):
            return math.inf
        unlikeness = _unlikeness([self._usual_look], [sighting.look])
        return min(off_course, reach) + _SIZE_WEIGHT * size_change + _LOOK_WEIGHT * unlikeness

    def add(self, frame: int, sighting: Sighting) -> None:
        speed = (sighting.centre - self._last.centre) / (frame - self.last_frame)
        self._speed = speed if len(self.faces) == 1 else self._speed + _SPEED_UPDATE * (speed - self._speed)
        self._usual_look = self._usual_look + _LOOK_UPDATE * (sighting.look - self._usual_look)
        if len(self.faces) % self._look_step == 0:
            self.looks.append(sighting.look)
        if len(self.looks) > _MOST_LOOKS:
            self.looks, self._look_step = self.looks[::2], 2 * self._look_step
        self.faces[frame] = sighting.annotation
        self.last_frame, self._last = frame, sighting


class Tracker:
    """Is shown the faces of frame after frame, and then tells which were the chosen person's."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []  # The first is the chosen person's.
        self._open: list[_Track] = []

    def see(self, frame: int, faces: Sequence[Annotation], image: Array) -> None:
        sightings = _distinct([Sighting(face, image) for face in sorted(faces, key=_size, reverse=True)])
        costs = {(track, one): track.cost(frame, one) for track in self._open for one in sightings}
        matches: dict[_Track, Sighting] = {}
        for (track, sighting), cost in sorted(costs.items(), key=lambda pair: pair[1]):
            if cost < math.inf and track not in matches and sighting in sightings:
                matches[track] = sighting
                sightings.remove(sighting)
        # A face that was seen only once may have been a false alarm.
        unseen = [track for track in self._open if track not in matches and len(track.faces) > 1]
        for track, sighting in matches.items():
            # Where two faces overlap, a detector may give one box for both. If it fits both, neither gets it.
            if all(costs[rival, sighting] > costs[track, sighting] + _CLEAR_LEAD for rival in unseen):
                track.add(frame, sighting)
        new = [_Track(frame, sighting) for sighting in sightings]
        self._tracks += new
        self._open = [track for track in self._open if frame - track.last_frame <= _MOST_MISSED_FRAMES] + new

    def chosen_faces(self) -> dict[int, Annotation]:
        """Those of the first frame's largest face, and of the later tracks in which that person comes back."""
        if not self._tracks:
            return {}
        chosen, *later = self._tracks
        faces = dict(chosen.faces)
        # Whoever was seen beside the chosen person is someone else.
        others = [track for track in later if not track.faces.keys().isdisjoint(chosen.faces.keys())]
        candidates = [track for track in later if track.faces.keys().isdisjoint(chosen.faces.keys())]
        ranked = [(_unlikeness(chosen.looks, track.looks), track) for track in candidates]
        for unlikeness, track in sorted(ranked, key=lambda pair: pair[0]):
            if unlikeness > _ALIKE or not track.faces.keys().isdisjoint(faces.keys()):
                continue
            rivals = (other for other in others if other.faces.keys().isdisjoint(track.faces.keys()))
            if all(unlikeness <= _unlikeness(rival.looks, track.looks) for rival in rivals):
                faces.update(track.faces)
        return faces
