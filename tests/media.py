"""Media made on the spot. Each picture shows its own number, and its file's, as black and white bars."""

import json
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from bob.bio.generator import FolderDatabase
from bob.bio.generator._media.container import _ANY_TAGS

BITS = 12
SHAPE = 48, 96
LENGTHS = 23, 5, 40, 1, 17, 9


def picture(number, file=0, shape=SHAPE):
    height, width = shape
    rows, columns = np.mgrid[:height, :width]
    pixels = np.stack([rows * 3 + number * 5, columns * 2 + number * 3, rows + columns + file * 40], axis=2) % 256
    bit = columns * BITS // width
    for third, value in enumerate((number, file)):
        bars = rows * 3 // height == third
        pixels[bars] = (value >> bit[bars] & 1)[:, None] * 200 + 25
    return pixels.astype(np.uint8)


def shown(data):
    """(file, number) of a picture in either layout, at any size."""
    data = np.asarray(data)
    gray = data if data.ndim == 2 else data.mean(axis=0 if len(data) == 3 else 2)
    columns = ((np.arange(BITS) + 0.5) * gray.shape[1] / BITS).astype(int)
    return tuple(int((gray[len(gray) * sixth // 6, columns] > 125) @ (1 << np.arange(BITS))) for sixth in (3, 1))


def numbers(frames):
    return [shown(frame)[1] for frame in frames]


def write_video(path, frames, codec="libx264", options=None, times=None, pixel_format="yuv420p", setup=None, **opening):
    """`frames` is a count, or RGB pictures. `times` are in 25ths of a second."""
    frames = [picture(number) for number in range(frames)] if isinstance(frames, int) else frames
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", **opening) as container:
        stream = container.add_stream(codec, 25, options=options or {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixel_format
        stream.codec_context.thread_count = 1
        if setup:
            setup(container, stream)
        for number, pixels in enumerate(frames):
            frame = pixels if isinstance(pixels, av.VideoFrame) else av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = number if times is None else times[number], Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_numbered(path, length, file=0, **options):
    options.setdefault("options", {"g": "8", "bf": "2"})
    return write_video(path, [picture(number, file) for number in range(length)], **options)


def reference(path):
    """One plain sequential decode, turned upright: (T, 3, H, W)."""
    with av.open(str(path), **_ANY_TAGS) as container:
        frames = container.decode(container.streams.best("video"))
        turned = [np.rot90(frame.to_ndarray(format="rgb24", threads=1), frame.rotation // 90) for frame in frames]
    return np.stack(turned).transpose(0, 3, 1, 2)


def make_videos(root, lengths=LENGTHS, identities=3):
    """File `i` of the database shows `i`."""
    for file, length in enumerate(lengths):
        write_numbered(root / f"id{file * identities // len(lengths)}" / f"v{file:03}.mp4", length, file)
    return FolderDatabase(root)


def make_images(root, count=11, identities=3, extension="png"):
    for file in range(count):
        path = root / f"id{file * identities // count}" / f"i{file:03}.{extension}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(0, file)).save(path)
    return FolderDatabase(root)


def everything(lengths=LENGTHS):
    return [(file, number) for file, length in enumerate(lengths) for number in range(length)]


def cut_off(path, fraction=0.6):
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[: int(len(content) * fraction)])


def damage_frame(path, number):
    """Spoil one packet of an H.264 MP4, in decoding order, and leave the container whole."""
    with av.open(str(path)) as container:
        packet = [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size][number]
    with open(path, "r+b") as file:
        file.seek(packet[0])
        file.write(b"\x7f" * packet[1])


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def box(top, left, height, width):
    return {"topleft": [top, left], "bottomright": [top + height, left + width]}
