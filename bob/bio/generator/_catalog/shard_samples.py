"""The samples in one WebDataset shard."""

import itertools
import json
import posixpath
import re
from collections.abc import Callable
from typing import Any

from .._base.columns import narrowed
from .._base.errors import Unreadable
from .._base.kinds import kind_of
from .._storage.column_files import Columns
from .._storage.gzips import GzipSource
from .._storage.parts import Source
from .._storage.tars import TarMember, scan_tar, without_links
from .._storage.trees import archive_format
from .entries import TAKEN_NAMES
from .entry_table import pack_rows
from .listing import is_visible

#: The members that WebDataset or WeSpeaker reads as text. Others, such as its pickles, are never opened.
_TEXT_ENDINGS = (
    "cls",
    "cls2",
    "class",
    "id",
    "index",
    "inx",
    "label",
    "text",
    "transcript",
    "txt",
    "json",
    "jsn",
    "spk",
)
_LONGEST_TEXT_BYTES = 1 << 20


def list_samples(source: Source, extensions: frozenset[str] | None) -> Columns:
    """The arrays of `pack_rows`, and the `starts` and `lengths` of the samples' files."""
    if (archive := archive_format(source)) == "zip":
        raise Unreadable("it is a zip, not a tar", "Read it with FolderDatabase or ManifestDatabase.")
    members, texts = _members_and_texts(GzipSource(source) if archive == "tar.gz" else source)
    samples = _samples(members)
    files = {key: _file_of(key, its_members, extensions) for key, its_members in samples.items()}
    chosen = {key: file for key, file in files.items() if file is not None}
    if extensions is None:
        _refuse_samples_without_file(samples, chosen)
    cells = [_attributes(key, samples[key], texts) for key in chosen]
    names = list(dict.fromkeys(itertools.chain.from_iterable(cells)))
    suffixes = (file.name[len(key) :] for key, file in chosen.items())
    arrays = pack_rows(list(chosen), suffixes, (), {name: [one.get(name) for one in cells] for name in names})
    arrays["starts"] = narrowed([file.start for file in chosen.values()])
    arrays["lengths"] = narrowed([file.length for file in chosen.values()])
    return Columns(arrays, {"columns": names, "is_gzip": archive == "tar.gz"})


def _members_and_texts(source: Source) -> tuple[list[TarMember], dict[int, bytes]]:
    """The texts are found by their members' starts."""
    members, texts = [], {}
    with source.open() as file:
        for member in scan_tar(file, source.size()):
            if not (is_visible(member.name) and "." in posixpath.basename(member.name)):
                continue
            members.append(member)
            if _is_text(member) and not member.target:
                if member.length > _LONGEST_TEXT_BYTES:
                    raise Unreadable(f"its text member {member.name} is over the limit of 1 MiB", "Leave that out.")
                file.seek(member.start)
                texts[member.start] = file.read(member.length)
    members, broken_links = without_links(members)
    if broken_links:
        raise Unreadable(f"its member {broken_links[0]} links to a file outside it", "Pack it again with 'tar -h'.")
    return members, texts


def _samples(members: list[TarMember]) -> dict[str, list[TarMember]]:
    """WebDataset ends a key at the first dot. WeSpeaker ends it at the last, which shows in whole samples."""
    samples: dict[str, list[TarMember]] = {}
    for key, group in _grouped(members, _up_to_first_dot).items():
        smaller = _grouped(group, lambda name: name.rpartition(".")[0])
        is_whole = (any(map(_is_text, one)) and any(kind_of(member.name) for member in one) for one in smaller.values())
        samples |= smaller if all(is_whole) else {key: group}
    return samples


def _grouped(members: list[TarMember], key_of: Callable[[str], str]) -> dict[str, list[TarMember]]:
    groups: dict[str, list[TarMember]] = {}
    for member in members:
        groups.setdefault(key_of(member.name), []).append(member)
    return groups


def _up_to_first_dot(name: str) -> str:
    return name[: name.index(".", name.rfind("/") + 1)]


def _is_text(member: TarMember) -> bool:
    return member.name.rpartition(".")[2].lower() in _TEXT_ENDINGS


def _file_of(key: str, members: list[TarMember], extensions: frozenset[str] | None) -> TarMember | None:
    """The member to load. ``jpg`` comes before ``mask.png``, and a video before its thumbnail and its sound track."""
    if len({member.name for member in members}) < len(members):
        raise Unreadable(f"two of its samples are named {key}", "Write it again, with a key of its own for each.")
    if extensions is not None:
        files = [member for member in members if member.name[len(key) :].lower() in extensions]
    else:
        files = [member for member in members if kind_of(member.name)]
        files = [file for file in files if file.name[len(key) :].count(".") == 1] or files
        files = [file for file in files if kind_of(file.name) == "video"] or files
        files = [file for file in files if kind_of(file.name) != "array"] or files  # An array holds features.
    if len(files) > 1:
        raise Unreadable(
            f"its sample {key} has several files, {' and '.join(file.name for file in files)}",
            f"Say which to read, as with extensions={files[0].name[len(key) :]!r}. If they are samples of their own, "
            "give each a text member, or a name without dots.",
        )
    return files[0] if files else None


def _refuse_samples_without_file(samples: dict[str, list[TarMember]], chosen: dict[str, TarMember]) -> None:
    """A member with a suffix that no sample has, such as ``README.md``, is a note on the shard."""
    usual = {member.name[len(key) :] for key in chosen for member in samples[key]}
    for key, members in samples.items():
        if key not in chosen and any(member.name[len(key) :] in usual for member in members):
            example_key, example = next(iter(chosen.items()))
            raise Unreadable(
                f"its sample {key} has no image, video, sound or array, but only {members[0].name}",
                f"Write it again, or read only the others, with extensions={example.name[len(example_key) :]!r}.",
            )


def _attributes(key: str, members: list[TarMember], texts: dict[int, bytes]) -> dict[str, Any]:
    """A text member wins over a JSON field of its name. A field on which two JSON members disagree has no value."""
    disputed: set[str] = set()
    fields: dict[str, Any] = {}
    named: dict[str, Any] = {}
    for member in filter(_is_text, members):
        suffix = member.name[len(key) + 1 :].lower()
        try:
            value: Any = texts[member.start].decode("utf-8-sig").strip()
            if suffix.endswith(("json", "jsn")):
                value = json.loads(value)
        except (KeyError, ValueError) as error:
            raise Unreadable(f"its member {member.name} is not valid text or JSON ({error})", "Repair it.") from error
        if isinstance(value, dict):
            disputed.update(name for name in value.keys() & fields.keys() if value[name] != fields[name])
            fields |= value
        else:
            named[re.sub(r"\W", "_", suffix)] = value
    fields |= dict.fromkeys(disputed)
    return {name: value for name, value in (fields | named).items() if name[:1] != "_" and name not in TAKEN_NAMES}
