"""The `pattern` of a `FolderDatabase`, which reads attributes out of file names."""

import re
import string

from .._base.kinds import split_extension
from .entries import TAKEN_NAMES

_EXAMPLE = "'{subject_id}_{session}.png'"


class NamePattern:
    """A pattern such as ``{subject_id}_{number:d}.png``. A field is some characters of one name, or with :d digits."""

    def __init__(self, pattern: str) -> None:
        if not isinstance(pattern, str):
            raise TypeError(f"pattern={pattern!r} is not valid. Use text, such as {_EXAMPLE}.")
        self.text = pattern
        stem, self.extension = split_extension(pattern.replace("\\", "/"))
        if not self.extension and (other := re.search(r"(\.[A-Za-z]\w*)+$", stem)):
            stem, self.extension = stem[: other.start()], other[0]
        self.fields: list[str] = []
        try:
            expression = "".join(self._part(*parsed) for parsed in string.Formatter().parse(stem))
        except ValueError as error:
            raise ValueError(f"pattern={pattern!r} is not valid: {error}. Write it as {_EXAMPLE}.") from None
        # Each field takes as little as it can in one, and as much as it can in the other.
        self._short = re.compile(f"(?:.*/)?{expression}", re.IGNORECASE | re.DOTALL)
        self._long = re.compile(f"(?:.*/)?{expression.replace('+?)', '+)')}", re.IGNORECASE | re.DOTALL)

    def _part(self, literal: str, name: str | None, kind: str | None, conversion: str | None) -> str:
        if "*" in literal:
            raise ValueError("a part that does not matter is {}, not *")
        if name is None:
            return re.escape(literal)
        if kind not in ("", "d") or conversion or name in TAKEN_NAMES or not re.fullmatch(r"([A-Za-z]\w*)?", name):
            raise ValueError(f"a field is {{name}}, {{name:d}} or {{}}, and its name is none of {TAKEN_NAMES}")
        if name in self.fields:
            return f"{re.escape(literal)}(?P={name})"
        self.fields += [name] if name else []
        return f"{re.escape(literal)}(?{f'P<{name}>' if name else ':'}{'[0-9]' if kind else '[^/]'}+?)"

    def cells(self, stem: str, extension: str) -> tuple[str, ...]:
        """The fields of a file, in the order of `fields`."""
        short, long = self._short.fullmatch(stem), self._long.fullmatch(stem)
        if short is None or long is None or self.extension.lower() not in ("", extension.lower()):
            raise ValueError(
                f"{stem}{extension} does not fit pattern={self.text!r}. Correct the pattern or the name, leave such "
                "files out with extensions=, or list the files in a manifest."
            )
        if short.groups() != long.groups():
            raise ValueError(
                f"{stem}{extension} fits pattern={self.text!r} in two ways: {short.groupdict()} and "
                f"{long.groupdict()}. Add the fields that are missing, or mark those of digits as {{name:d}}."
            )
        return short.groups()
