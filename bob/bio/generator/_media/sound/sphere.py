"""The header of a NIST SPHERE file: lines of text, each with a name, a type and a value."""

from ..._base.errors import Unreadable
from .base import cut_off
from .pcm import File, PcmLayout

SIGNATURE = b"NIST_1A"
_MOST_HEADER_BYTES = 1 << 20
_G711 = {"ulaw": "ulaw", "mu-law": "ulaw", "alaw": "alaw"}
# The field sample_byte_format lists a value's bytes as they are stored. 0 is the least significant.
_BYTE_ORDERS = {"01": "<", "012": "<", "0123": "<", "10": ">", "210": ">", "3210": ">"}
_DECOMPRESS = "Convert it with the LDC's program sph2pipe: sph2pipe -f wav in.sph out.wav."


def sphere_layout(file: File, size: int, head: bytes) -> PcmLayout:
    """`head` is the start of the file."""
    try:
        header_bytes = int(head[8:16])
        if header_bytes > size:
            raise cut_off(size, header_bytes)
        file.seek(0)
        return _layout(_fields(file.read(max(0, min(header_bytes, _MOST_HEADER_BYTES))) or b""), header_bytes)
    except KeyError as error:
        raise Unreadable(f"its SPHERE header is damaged: it lacks {error.args[0]}") from error
    except (ValueError, OverflowError) as error:
        raise Unreadable(f"its SPHERE header is damaged or cut off ({error})") from error


def _fields(header: bytes) -> dict[str, str]:
    lines = header.partition(b"\nend_head")[0].decode("latin-1").splitlines()
    parts = (line.split(maxsplit=2) for line in lines)
    return {words[0]: words[2].strip() for words in parts if len(words) == 3}


def _layout(fields: dict[str, str], header_bytes: int) -> PcmLayout:
    name, byte_format = fields.get("sample_coding", "pcm").lower(), fields.get("sample_byte_format", "01")
    for compression in ("shorten", "wavpack", "shortpack"):
        if compression in name or compression in byte_format:
            raise Unreadable(f"it is a SPHERE file compressed with {compression}, which is not supported", _DECOMPRESS)
    if g711 := _G711.get(name) or _G711.get(byte_format):
        coding, width = g711, 1
    else:
        width = int(fields["sample_n_bytes"])
        order = "<" if width == 1 else _BYTE_ORDERS.get(byte_format)
        if name != "pcm" or order is None or not 1 <= width <= 4:
            what = f"{name} of {width} bytes, in the order {byte_format}"
            raise Unreadable(f"it is a SPHERE file whose samples are {what}, which is not supported", _DECOMPRESS)
        coding = f"{order}i{width}"
    channels = int(fields.get("channel_count", 1))
    num_bytes = max(0, int(fields["sample_count"])) * channels * width if "sample_count" in fields else None
    return PcmLayout(round(float(fields["sample_rate"])), channels, coding, width, header_bytes, num_bytes)
