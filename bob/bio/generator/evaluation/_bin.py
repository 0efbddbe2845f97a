"""InsightFace's `.bin`: a pickle of encoded images, and of a label for each two.

Unpickling runs whatever code the file names. So its instructions are followed here, on plain values alone.
"""

import dataclasses
import pickletools
import posixpath
import re
from typing import Any

import numpy as np

from .._base.columns import Coded
from .._base.nested import Array
from .._catalog.entries import Database, DatabaseRoot, Entry, PathLike
from .._storage.blob import BytesBlob
from .._storage.trees import named_errors, source_at
from .._storage.urls import place_of

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(UNICODE|BYTES|STRING|INT|LONG)\d?|BYTEARRAY8")
_GLOBALS = re.compile(r"_codecs\.encode|numpy\.(ndarray|dtype|_?core\.\w+\.(_reconstruct|_frombuffer|scalar))")


def read_bin(path: PathLike) -> tuple[Database, Array, Array]:
    """A database of the distinct images, their numbers as ``(trials, 2)``, and whether each trial is genuine."""
    source = source_at(place_of(path))
    with named_errors(source.name):
        content = source.read(0, source.size())
    try:
        images, labels = _Interpreter().result_of(content)
        encoded, codes = Coded.of(map(_encoded_image, images))
        truths = np.array([_plain(label) for label in _plain(labels)]).reshape(-1)
        if len(codes) != 2 * len(truths) or not len(truths) or not np.isin(truths, [0, 1]).all():
            raise ValueError(f"it has {len(codes):,} images and {len(truths):,} labels, not a boolean for each two")
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"{source.name} is not a whole .bin of InsightFace's: {error}. Download it again.") from error
    # The key has the file's name, so that the outputs for one set never pass for those of another.
    stem = posixpath.splitext(posixpath.basename(source.name.replace("\\", "/")))[0]
    root, firsts = DatabaseRoot.at(source.name, None), Coded(encoded, codes).first_rows()
    entries = [
        Entry(root, f"{stem}/{first}", "", None, (), BytesBlob(image, f"image {first} of {source.name}"))
        for first, image in zip(firsts.tolist(), encoded, strict=True)
    ]
    return Database(root, entries), codes.reshape(-1, 2), truths == 1


@dataclasses.dataclass
class _Object:
    """One of NumPy's. Its value may come later than the object itself, which the memo holds by then."""

    value: Any = None


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, _Object) else value


def _as_bytes(value: Any) -> bytes:
    """Python 2's strings arrive as Latin-1 text."""
    if not isinstance(value, str | bytes | bytearray):
        raise ValueError(f"it has a {type(value).__name__} in place of bytes")
    return value.encode("latin-1") if isinstance(value, str) else bytes(value)


def _encoded_image(image: Any) -> bytes:
    image = _plain(image)
    return image.tobytes() if isinstance(image, np.ndarray) and image.dtype == np.uint8 else _as_bytes(image)


class _Interpreter:
    """The part of pickle's stack machine that makes lists, tuples, numbers, bytes and plain arrays."""

    def __init__(self) -> None:
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def result_of(self, content: bytes) -> Any:
        for opcode, argument, _ in pickletools.genops(content):
            if _LITERAL.fullmatch(opcode.name):
                self._stack.append(argument)
            elif opcode.name in _CONSTANTS:
                self._stack.append(_CONSTANTS[opcode.name])
            else:
                self._follow(opcode.name, argument)
        return self._stack.pop()

    def _follow(self, instruction: str, argument: Any) -> None:
        stack = self._stack
        match instruction:
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "PUT" | "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "EMPTY_LIST" | "LIST":
                stack.append(self._take(self._marks.pop()) if instruction == "LIST" else [])
            case "APPEND" | "APPENDS":
                members = self._take(-1 if instruction == "APPEND" else self._marks.pop())
                stack[-1].extend(members)
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._take(self._marks.pop() if instruction == "TUPLE" else -int(instruction[-1]))))
            case "GLOBAL" | "STACK_GLOBAL":
                name = ".".join(self._take(-2) if argument is None else argument.split(" "))
                if not _GLOBALS.fullmatch(name):
                    raise ValueError(f"it would run {name}, which no list of images needs")
                stack.append(name.rpartition(".")[2])
            case "REDUCE":
                stack.append(_call(*self._take(-2)))
            case "BUILD":
                state = stack.pop()
                if stack[-1].value is None:  # It is an array, and not a type, whose state is of no use here.
                    _, _, dtype, _, data = state
                    stack[-1].value = np.frombuffer(_as_bytes(data), dtype.value)
            case _:
                raise ValueError(f"it has the instruction {instruction}, which no list of images needs")

    def _take(self, start: int) -> list[Any]:
        taken = self._stack[start:]
        del self._stack[start:]
        return taken


def _call(function: str, arguments: tuple[Any, ...]) -> Any:
    match function:
        case "encode":
            return _as_bytes(arguments[0])
        case "dtype" if re.fullmatch(r"[biuf]\d", arguments[0]):
            return _Object(np.dtype(arguments[0]))
        case "_reconstruct":
            return _Object()
        case "_frombuffer":
            return np.frombuffer(_as_bytes(arguments[0]), arguments[1].value)
        case "scalar":
            return np.frombuffer(_as_bytes(arguments[1]), arguments[0].value)[0]
    raise ValueError(f"it holds something other than numbers, bytes and arrays of numbers, made by {function}")
