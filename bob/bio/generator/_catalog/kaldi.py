"""A database that is one of Kaldi's data folders."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._base.kinds import split_extension
from .._storage.parts import Refused
from .cells import normal_text
from .entries import Database, DatabaseRoot, Entry, PathLike, existing_folder
from .kaldi_commands import Recording, converted_by
from .manifest_text import is_comment, read_text
from .segments import Segment

_COLUMNS = ("key", "subject_id", "gender", "recording", "start", "end", "channel", "rate")


class KaldiDatabase(Database):
    """The utterances of a Kaldi data folder: ``wav.scp``, ``utt2spk`` and, if present, ``segments``.

    A key is the utterance's name, and the identity is its speaker. An entry also has ``recording``, ``start``,
    ``end``, ``channel``, ``rate`` and, from a ``spk2gender``, ``gender``. They are text, and empty where unknown.

    No command of ``wav.scp`` is ever run. One that only converts a file stands for that file, with the channel and
    the rate that it asks for. Loading an utterance of any other is a :class:`LoadError`.

    :param folder: The local folder that holds those lists.
    :param root: The local folder at which relative paths start. Default: the working directory, as in Kaldi.
    """

    def __init__(self, folder: PathLike, root: PathLike = ".") -> None:
        lists = Path(existing_folder("folder", folder))
        shared = DatabaseRoot.at(existing_folder("root", root), None, _COLUMNS)
        shared.has_own_keys, shared.has_segments = True, (lists / "segments").exists()
        recordings = _List(lists / "wav.scp", "a recording and its file", r"(.+)")
        speakers = _List(lists / "utt2spk", "an utterance and its speaker", r"(\S+)")
        has_genders = (lists / "spk2gender").exists()
        genders = _List(lists / "spk2gender", "a speaker and a gender", r"(\S+)").rows if has_genders else {}
        utterances = recordings
        if shared.has_segments:
            meaning = "an utterance, its recording, and its start and end in seconds"
            utterances = _List(lists / "segments", meaning, r"(\S+)\s+([^\s,]+)\s+([^\s,]+)(?:\s+(\d+))?")
        speakers.check_names_are_in(utterances)
        utterances.check_names_are_in(speakers)
        files = {name: _file_of(recordings, name) for name in recordings.rows}
        entries = []
        for name, (_, cells) in utterances.rows.items():
            recording, start, end, channel = cells if shared.has_segments else (name, "", "", "")
            if recording not in files:
                raise utterances.error(name, f"wav.scp has no recording {recording!r}. Add it, or remove the line.")
            try:
                Segment.of_cells(start, end)
            except ValueError as error:
                raise utterances.error(name, str(error)) from None
            (file, refusal), (speaker,) = files[recording], speakers.rows[name].cells
            gender = genders[speaker].cells[0] if speaker in genders else ""
            row = name, speaker, gender, recording, start, end, file.channel or channel, file.rate
            entries.append(Entry(shared, *split_extension(file.path), speaker, row, refusal))
        super().__init__(shared, entries)


class _Row(NamedTuple):
    """What follows a name."""

    line: int
    cells: tuple[str, ...]


class _List:
    """A file in which each line has a name of its own, and then the groups of `pattern`. `meaning` says it in words."""

    def __init__(self, path: Path, meaning: str, pattern: str) -> None:
        if not path.exists():
            raise FileNotFoundError(f"There is no {path}, in which each line is {meaning}. Give Kaldi's data folder.")
        self.path = path
        self.rows: dict[str, _Row] = {}
        whole_line = re.compile(rf"(\S+)\s+{pattern}")
        for number, line in self._lines():
            if not (found := whole_line.fullmatch(line)):
                raise ValueError(f"{path}, line {number}: it should be {meaning}, separated by spaces.")
            name, *cells = found.groups("")
            # A path must stay as it is spelt, but names are compared with those of the other lists.
            row = _Row(number, tuple(cells if path.name == "wav.scp" else map(normal_text, cells)))
            if self.rows.setdefault(name := normal_text(name), row) is not row:
                raise self.error(name, f"{name!r} comes again in line {number}. Remove one.")
        if not self.rows:
            raise ValueError(f"{path} is empty. Each line should be {meaning}.")

    def _lines(self) -> Iterator[tuple[int, str]]:
        lines = enumerate(map(str.strip, read_text(self.path).split("\n")), 1)
        return ((number, line) for number, line in lines if line and not is_comment(line))

    def error(self, name: str, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.rows[name].line}: {problem}")

    def check_names_are_in(self, other: "_List") -> None:
        if missing := [name for name in self.rows if name not in other.rows]:
            raise self.error(
                missing[0],
                f"{other.path.name} has no {missing[0]!r} ({len(missing):,} of the {len(self.rows):,} are missing). "
                "List the same utterances in both, as Kaldi's fix_data_dir.sh does.",
            )


def _file_of(recordings: _List, name: str) -> tuple[Recording, Refused | None]:
    line, (source,) = recordings.rows[name]
    if source.endswith("|"):
        if file := converted_by(source[:-1]):
            return file, None
        cause = "it comes from a command that does more than convert one file, and no command is ever run"
    elif re.search(r":\d+(\[.*\])?$", source):
        cause = "it lies at an offset in one of Kaldi's archives"
    else:
        return Recording(os.path.expanduser(source)), None
    remedy = "Write its sound to a WAV or FLAC file, and list that in wav.scp."
    return Recording(name), Refused(f"{recordings.path}, line {line}", cause, remedy)
