"""What `bob-generator check` finds out about a capture of several streams that loads."""

from .._catalog.origin import Item
from .._readers.streams.readers import StreamsReader, TimedReader
from .recordings import is_silent

#: Streams seldom begin and end with the very same frame, so this many are no finding.
USUAL_LOST_FRAMES = 2


def lost_frames(reader: StreamsReader, item: Item) -> dict[str, int]:
    return reader.left_out(item) if isinstance(reader, TimedReader) else {}


def silent_streams(reader: StreamsReader, item: Item) -> list[str]:
    sounds = [part.file_of(item) for part in reader.parts if part.is_sound]
    return [str(file) for file in sounds if is_silent(file.part.reader, file.item, str(file))]
