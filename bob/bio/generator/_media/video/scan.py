"""What one walk through a video's packets tells. It is the costly part of opening a video."""

import dataclasses

import av

from ..._base.errors import Unreadable
from ..._storage.blob import Blob
from ..container import format_name
from ..geometry import Orientation
from .bitstream import starts_without_idr, states_orientation
from .frame import read_orientation
from .handle import Handle
from .index import Index, build_index
from .late_start import doubt_about_start
from .packet_loss import doubt_about_losses
from .packet_table import read_packets
from .sequence import first_frame, hidden_start_is_sound
from .truncation import check_complete, check_last_packet


@dataclasses.dataclass(frozen=True)
class Scan:
    """What is known of a video after that walk. It holds no open file, so later openings can use it again."""

    #: `None` if only decoding in sequence tells which frame is which.
    index: Index | None
    #: Set if the stream states it in its first frame alone.
    orientation: Orientation | None = None
    #: Whether a strict decoder would refuse this video, although it is sound.
    needs_lenient_decoder: bool = False
    #: Why frames may be missing or made up, where a sound file could look the same.
    doubt: str | None = None


def scan(blob: Blob, handle: Handle) -> Scan:
    """Read all packets, check that none is missing, and index them if they allow it."""
    container, stream = handle.container, handle.stream
    check_complete(blob, format_name(container))
    try:
        table = read_packets(container, stream)
    except av.InvalidDataError as error:
        raise Unreadable("it is damaged or cut off between two frames") from error
    check_last_packet(blob, format_name(container), table.end)
    about_losses = doubt_about_losses(blob, container, stream, table)
    found = Scan(build_index(container, stream, table), doubt=doubt_about_start(blob, handle, table) or about_losses)
    if states_orientation(table.first, stream.codec_context) and (frame := first_frame(blob)) is not None:
        found = dataclasses.replace(found, orientation=read_orientation(frame))
    if found.index is not None and starts_without_idr(table.first, stream.codec_context):
        return _adapted_to_cut(blob, found, found.index)
    return found


def _adapted_to_cut(blob: Blob, found: Scan, index: Index) -> Scan:
    """After a cut, H.264 frames mention ones that are gone. That is harmless, but a strict decoder refuses it."""
    frame = first_frame(blob)
    if frame is not None and frame.pts != index.frame_times[0]:
        # With intra refresh, the first packets only build up the picture and give no frame.
        return dataclasses.replace(found, index=None)
    if not hidden_start_is_sound(blob):
        return found  # The strict decoder reports the damage.
    return dataclasses.replace(found, index=dataclasses.replace(index, can_skip=False), needs_lenient_decoder=True)
