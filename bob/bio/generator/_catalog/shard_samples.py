"""The samples in one WebDataset shard."""

import itertools
import json
import re
from typing import Any

from .._base.columns import narrowed
from .._base.errors import Unreadable
from .._base.kinds import kind_of
from .._storage.column_files import Columns
from .._storage.parts import Source
from .._storage.tars import TarMember, scan_tar, without_links
from .._storage.trees import archive_format
from .entries import TAKEN_NAMES
from .entry_table import pack_rows
from .listing import is_visible

#: The members that WebDataset reads as text. Others, such as its pickles, are never opened.
_TEXT_ENDINGS = ("cls", "cls2", "class", "id", "index", "inx", "label", "text", "transcript", "txt", "json", "jsn")
_LONGEST_TEXT_BYTES = 1 << 20
_KINDS_BY_PREFERENCE = ("video", "image", "audio", "array")


def list_samples(source: Source) -> Columns:
    """The arrays of `pack_rows`, and the `starts` and `lengths` of the samples' files."""
    if archive_format(source) != "tar":
        raise Unreadable("it is a zip, not a tar", "Read it with FolderDatabase or ManifestDatabase.")
    members, texts = [], {}
    with source.open() as file:
        for member in scan_tar(file, source.size()):
            if not (is_visible(member.name) and _key_and_suffix(member)[1]):
                continue
            members.append(member)
            if _is_text(member) and not member.target:
                if member.length > _LONGEST_TEXT_BYTES:
                    raise Unreadable(f"its text member {member.name} is over the limit of 1 MiB", "Leave that out.")
                file.seek(member.start)
                texts[member.start] = file.read(member.length)

    samples: dict[str, list[TarMember]] = {}
    for member in without_links(members)[0]:
        samples.setdefault(_key_and_suffix(member)[0], []).append(member)
    warnings: dict[str, str] = {}
    files = {key: _file_of(key, its_members, source.name, warnings) for key, its_members in samples.items()}
    chosen = {key: file for key, file in files.items() if file is not None}
    cells = [_attributes(samples[key], texts, source.name, warnings) for key in chosen]
    names = list(dict.fromkeys(itertools.chain.from_iterable(cells)))
    extensions = (file.name[len(key) :] for key, file in chosen.items())
    arrays = pack_rows(list(chosen), extensions, (), {name: [one.get(name) for one in cells] for name in names})
    arrays["starts"] = narrowed([file.start for file in chosen.values()])
    arrays["lengths"] = narrowed([file.length for file in chosen.values()])
    return Columns(arrays, {"columns": names, "warnings": warnings})


def _key_and_suffix(member: TarMember) -> tuple[str, str]:
    folder, slash, name = member.name.rpartition("/")
    stem, _, suffix = name.partition(".")
    return folder + slash + stem, suffix


def _is_text(member: TarMember) -> bool:
    return member.name.rpartition(".")[2].lower() in _TEXT_ENDINGS


def _file_of(key: str, members: list[TarMember], shard: str, warnings: dict[str, str]) -> TarMember | None:
    """The member to load. ``jpg`` comes before ``mask.png``, and a video before its thumbnail."""
    if len({member.name for member in members}) < len(members):
        raise Unreadable(f"two of its samples are named {key}", "Write it again, with a key of its own for each.")
    files = [member for member in members if kind_of(member.name)]
    if not files:
        warnings.setdefault("none", f"Samples with no file to load are left out, such as {key} in {shard}.")
        return None
    first = min(
        files, key=lambda file: (file.name[len(key) :].count("."), _KINDS_BY_PREFERENCE.index(kind_of(file.name) or ""))
    )
    if len(files) > 1:
        names = " and ".join(file.name for file in files)
        warnings.setdefault("several", f"Samples have several files, such as {names} in {shard}. {first.name} is read.")
    return first


def _attributes(
    members: list[TarMember], texts: dict[int, bytes], shard: str, warnings: dict[str, str]
) -> dict[str, Any]:
    """A text member wins over a JSON field of its name. A field on which two JSON members disagree has no value."""
    disputed: set[str] = set()
    fields: dict[str, Any] = {}
    named: dict[str, Any] = {}
    for member in filter(_is_text, members):
        suffix = _key_and_suffix(member)[1].lower()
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
    if disputed:
        fields |= dict.fromkeys(disputed)
        warnings.setdefault(
            "disputed",
            f"The JSON members of {_key_and_suffix(members[0])[0]} in {shard} disagree on {min(disputed)!r}, so it has "
            "no value there. Members that share a name up to its first dot are one sample.",
        )
    return {name: value for name, value in (fields | named).items() if name[:1] != "_" and name not in TAKEN_NAMES}
