"""Tells which file a command of a ``wav.scp`` converts. No command is ever run."""

import posixpath
import re
import shlex
from typing import NamedTuple

# For each program, all that may follow its name. What is not here may change the sound, and is refused.
_FILE = r"(?P<path>[^-\s]\S*)"
_SOX_OUTPUT = r"-t ?wav|-b ?(?:16|24|32)|-e ?signed\S*|-c ?1|-r ?(?P<rate>\d+k?)"
_FFMPEG_QUIET = r"-y|-nostdin|-hide_banner|-(?:v|loglevel) \S+"
_FFMPEG_OUTPUT = r"-vn|-f wav|-(?:acodec|c:a) pcm_s16le|-ac 1|-ar (?P<rate>\d+k?)"
_ARGUMENTS = {
    "cat": _FILE,
    "flac": rf"(?:(?:-[cdsf]+|--(?:decode|stdout|silent|totally-silent)) )+{_FILE}",
    "sph2pipe": rf"(?:(?:-f ?(?:wav|rif)|-p|-c ?(?P<channel>[12])) )*{_FILE}",
    "sox": rf"(?:(?:-[qRD]|-V\d|-t ?(?:wav|flac|sph|mp3|ogg)) )*{_FILE}(?: (?:{_SOX_OUTPUT}))* -"
    r"(?: remix (?P<channel>[1-9]\d*))?",
    "ffmpeg": rf"(?:(?:{_FFMPEG_QUIET}) )*-i {_FILE}(?: (?:{_FFMPEG_QUIET}|{_FFMPEG_OUTPUT}))* (?:-|pipe:1?)",
}
# A shell would give these a meaning: variables, further commands, redirections and patterns.
_SHELL_SYNTAX = re.compile(r"[|;&<>$`*?\0]")


class Recording(NamedTuple):
    """A file, with the channel and the rate that a command takes from it, as a table's cells."""

    path: str
    #: Counted from 0.
    channel: str = ""
    rate: str = ""


def converted_by(command: str) -> Recording | None:
    """`command` is without its last ``|``. `None` if it does anything but convert one file."""
    if _SHELL_SYNTAX.search(command):
        return None
    try:
        program, *arguments = shlex.split(command) if re.search(r"""['"\\]""", command) else command.split()
    except ValueError:  # A quote is left open, or there is no word.
        return None
    pattern = _ARGUMENTS.get(posixpath.basename(program))
    # A NUL stands in for each space inside an argument, so that spaces only separate them.
    found = pattern and re.fullmatch(pattern, " ".join(argument.replace(" ", "\0") for argument in arguments))
    if not found:
        return None
    parts = found.groupdict("")
    channel = str(int(parts["channel"]) - 1) if parts.get("channel") else ""
    return Recording(parts["path"].replace("\0", " "), channel, parts.get("rate", "").replace("k", "000"))
