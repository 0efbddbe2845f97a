"""What a file's extension promises. Decoders go by content; these only choose a decoder."""

from typing import Literal

Kind = Literal["image", "video", "array", "audio"]

_EXTENSIONS: dict[Kind, str] = {
    "image": "avif bmp gif heic heif hif jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tif tiff webp wsq",
    "video": "3gp asf avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv y4m",
    "array": "h5 hdf hdf5 npy",
    "audio": "aac aif aiff flac m4a mp3 oga ogg opus sph wav",
}
KINDS = {extension: kind for kind, extensions in _EXTENSIONS.items() for extension in extensions.split()}


def kind_of(path: str) -> Kind | None:
    _, dot, extension = path.rpartition(".")
    return KINDS.get(extension.lower()) if dot else None


def split_extension(path: str) -> tuple[str, str]:
    """Split off a known extension. Other dots belong to the name."""
    if kind_of(path) is None:
        return path, ""
    stem, dot, extension = path.rpartition(".")
    return stem, dot + extension
