"""Calling any annotator alike, and checking what it returns."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._base.errors import Unreadable, raise_from_users_code
from .._base.nested import Array
from .._catalog.containers import frame_name
from .._catalog.faces import BOX, Annotation, extent_of, is_mistaken, marks_in
from .yunet import YuNet

_EXPECTED = "Return a dict such as {'topleft': (y, x), 'bottomright': (y, x)}, a list of such dicts, or None."


class Detector:
    """An annotator: one of Bob's, a `YuNet` or any callable."""

    def __init__(self, annotator: Any) -> None:
        self._find = _finding_method(annotator)
        #: Of other annotators we know nothing, so they run only on the thread that the user called us on.
        self.thread_safe = type(annotator) is YuNet
        #: Set for the annotators of bob.bio.video, which take all frames in one call.
        self.takes_videos = hasattr(annotator, "frame_ids_and_frames")

    def faces_in(self, image: Array, where: str) -> list[Annotation]:
        """`where` names the picture in an error."""
        try:
            found = next(iter(self._find([image]).values())) if self.takes_videos else self._find(image)
            return _checked(found)
        except Exception as error:
            raise_from_users_code(error, "the annotator", where)

    def faces_in_video(self, images: Iterable[Array]) -> list[Annotation | None]:
        """The face that a video annotator has chosen for each frame."""
        found = {frame_name(frame): _checked(face) for frame, face in self._find(images).items()}
        return [faces[0] if (faces := found[frame]) else None for frame in range(len(found))]


def _finding_method(annotator: Any) -> Callable[[Any], Any]:
    if isinstance(annotator, type):
        raise TypeError(f"annotator is the class {annotator.__name__}. Pass an instance of it.")
    # `annotations` gives all faces, which tracking needs. But a subclass may have overridden only `annotate`.
    for owner in (annotator, *type(annotator).__mro__):
        for name in ("annotations", "annotate"):
            if name in getattr(owner, "__dict__", ()) and callable(method := getattr(annotator, name)):
                return method
    if hasattr(annotator, "fit_transform") and hasattr(annotator, "transform") and not hasattr(annotator, "callable"):
        # This is a scikit-learn transformer, as all of Bob's annotators are. Only Bob's `Callable` takes no batch.
        return lambda image: annotator.transform([image])[0]
    if not callable(annotator):
        raise TypeError(
            f"annotator={annotator!r} is not valid. Use YuNet(model), one of Bob's annotators, or annotator(image)."
        )
    return annotator


def _checked(found: Any) -> list[Annotation]:
    """The faces, as plain JSON values."""
    faces = found if isinstance(found, list | tuple) else [found]
    if not all(face is None or isinstance(face, Mapping) for face in faces):
        raise TypeError(f"The annotator returned {found!r:.80}. {_EXPECTED}")
    plain = json.loads(json.dumps([dict(face) for face in faces if face], default=_plain))
    return [face for face in plain if _shows_a_face(face)]


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy and torch
        return value.tolist()
    if hasattr(value, "numpy"):  # TensorFlow
        return value.numpy().tolist()
    raise TypeError(f"The annotator returned a {type(value).__name__}, which JSON cannot hold. {_EXPECTED}")


def _shows_a_face(face: Annotation) -> bool:
    """Some detectors say "no face" with an empty box, or with points of NaN or None."""
    try:
        if is_mistaken(face, BOX):
            raise ValueError(f"The annotator returned a reversed or infinite box: {face!r:.200}. {_EXPECTED}")
        if face.get("topleft") is not None and face.get("bottomright") is not None:
            return marks_in(face, BOX) is not None
        if extent_of(face) is not None:
            return True
    except Unreadable as error:
        raise ValueError(f"The annotator returned {face!r:.200}: {error}") from None
    if any(value is None or (isinstance(value, list) and len(value) == 2) for value in face.values()):
        return False
    raise ValueError(f"The annotator returned {face!r:.200}, which has no point. {_EXPECTED}")
