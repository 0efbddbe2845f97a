"""HEIC and AVIF photos in tiles, as phones write them. The ffmpeg program writes neither tiles nor HEIC."""

import struct

import numpy as np

_ENCODERS = {
    "heic": (b"hvc1", b"hvcC", ["-c:v", "libx265", "-x265-params", "lossless=1:log-level=none:info=0"]),
    "avif": (b"av01", b"av1C", ["-c:v", "libaom-av1", "-crf", "0", "-cpu-used", "8"]),
}
TILE = 64


def box(name, *parts):
    content = b"".join(parts)
    return struct.pack(">I4s", len(content) + 8, name) + content


def full_box(name, *parts, version=0, flags=0):
    return box(name, struct.pack(">I", version << 24 | flags), *parts)


def _content_of(name, file):
    start = file.index(name) - 4
    return file[start + 8 : start + int.from_bytes(file[start : start + 4])]


def _encode_tile(ffmpeg, folder, pixels, brand, layout):
    """The decoder's settings and the coded picture, taken from a one-frame MP4."""
    _, settings_name, options = _ENCODERS[brand]
    planes = "gbrp" if pixels.dtype == np.uint8 else "gbrp10le"
    (folder / "tile.raw").write_bytes(pixels.transpose(2, 0, 1)[[1, 2, 0]].tobytes())
    source = ["-f", "rawvideo", "-pix_fmt", planes, "-s", f"{TILE}x{TILE}", "-i", folder / "tile.raw"]
    conversion = ["-vf", "scale=out_range=pc:out_color_matrix=bt709", "-pix_fmt", layout] if layout else []
    ffmpeg(*source, *conversion, *options, folder / "tile.mp4")
    file = (folder / "tile.mp4").read_bytes()
    return box(settings_name, _content_of(settings_name, file)), _content_of(b"mdat", file)


def tiled_photo(ffmpeg, folder, pixels, brand, layout=None):
    """Encode RGB of 8 or 10 bits: exactly, or in the YUV `layout`. Returns a function that makes the file's bytes."""
    height, width, _ = pixels.shape
    padded = np.pad(pixels, [(0, -height % TILE), (0, -width % TILE), (0, 0)], mode="edge")
    rows, columns = padded.shape[0] // TILE, padded.shape[1] // TILE
    parts = [part for row in np.vsplit(padded, rows) for part in np.hsplit(row, columns)]
    settings, tiles = zip(*(_encode_tile(ffmpeg, folder, part, brand, layout) for part in parts), strict=True)
    # Only the container says how the tiles' colours are coded: in full range, and as BT.709 or RGB.
    colors = box(b"colr", b"nclx", struct.pack(">HHHB", 1, 13, 1 if layout else 0, 0x80))
    tile_ids = range(2, 2 + len(tiles))

    def file(*transforms, size=(height, width)):
        grid = struct.pack(">BBBBII", 0, 1, rows - 1, columns - 1, *size[::-1])
        sizes = [full_box(b"ispe", struct.pack(">II", *shape)) for shape in ((TILE, TILE), size[::-1])]
        properties = [settings[0], sizes[0], colors, sizes[1], *transforms]
        of_grid = bytes([3, 4, *range(0x85, 0x85 + len(transforms))])
        assignments = [struct.pack(">HB", 1, len(of_grid)) + of_grid]
        assignments += [struct.pack(">HB", tile, 3) + bytes([0x81, 2, 3]) for tile in tile_ids]
        entries = [full_box(b"infe", struct.pack(">HH4sB", 1, 0, b"grid", 0), version=2)]
        entries += [
            full_box(b"infe", struct.pack(">HH4sB", tile, 0, _ENCODERS[brand][0], 0), version=2, flags=1)
            for tile in tile_ids
        ]

        def head(offset):
            places = [struct.pack(">HHHHII", 1, 1, 0, 1, 0, len(grid))]
            for tile, data in zip(tile_ids, tiles, strict=True):
                places.append(struct.pack(">HHHHII", tile, 0, 0, 1, offset, len(data)))
                offset += len(data)
            return box(b"ftyp", brand.encode(), bytes(4), b"mif1miaf", brand.encode()) + full_box(
                b"meta",
                full_box(b"hdlr", bytes(4), b"pict", bytes(13)),
                full_box(b"pitm", struct.pack(">H", 1)),
                full_box(b"iloc", struct.pack(">BBH", 0x44, 0, len(places)), *places, version=1),
                full_box(b"iinf", struct.pack(">H", len(entries)), *entries),
                full_box(b"iref", box(b"dimg", struct.pack(f">HH{len(tiles)}H", 1, len(tiles), *tile_ids))),
                box(
                    b"iprp",
                    box(b"ipco", *properties),
                    full_box(b"ipma", struct.pack(">I", len(assignments)), *assignments),
                ),
                box(b"idat", grid),
            )

        return head(len(head(0)) + 8) + box(b"mdat", *tiles)

    return file
