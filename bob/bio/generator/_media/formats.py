"""Telling what a file is from its first bytes, so that an error can name it and say what would read it."""

import re
from typing import Literal, NamedTuple

#: How much of a file `identify` wants to see.
HEAD_BYTES = 4096

FormatKind = Literal["image", "video", "array", "sound", "archive", "other"]


class Format(NamedTuple):
    """A file format. `name` completes "it is ...", and `remedy` is a sentence that says what would read the file."""

    name: str
    kind: FormatKind
    remedy: str


_LOAD_IMAGE = "Read it with LoadImage."
_LOAD_VIDEO = "Read it with LoadVideo."
LOAD_AUDIO = "Read it with load_data=LoadAudio()."
_LEAVE_OUT = "Leave it out of the database, or pass on_error='skip'."


def _image(name: str) -> Format:
    return Format(name, "image", _LOAD_IMAGE)


def _other_image(name: str, library: str) -> Format:
    return Format(name, "image", f"Convert it to PNG, or read it with {library} in a load_data of your own.")


def _video(name: str) -> Format:
    return Format(name, "video", _LOAD_VIDEO)


def _array(name: str, extension: str) -> Format:
    return Format(name, "array", f"Give it as a path that ends in {extension}.")


def _sound(name: str) -> Format:
    return Format(name, "sound", LOAD_AUDIO)


def _other_sound(name: str) -> Format:
    return Format(name, "sound", "Convert it to WAV with the ffmpeg program, and read that with LoadAudio.")


def _archive(name: str) -> Format:
    return Format(name, "archive", "Unpack it, or give the loader a source= that returns the bytes of one file in it.")


def _listable_archive(name: str) -> Format:
    return Format(name, "archive", "Give it to FolderDatabase or ManifestDatabase as the root.")


def _data(name: str, function: str) -> Format:
    return Format(name, "other", f"Read it with {function} in a load_data of your own.")


JPEG = _image("a JPEG image")
PNG = _image("a PNG image")
GIF = _image("a GIF image")
BMP = _image("a BMP image")
WEBP = _image("a WebP image")
GRAY_FLOAT_MAP = _image("a grey portable float map")
TIFF = _image("a TIFF image")
JPEG_2000 = _image("a JPEG 2000 image")
NETPBM = _image("a PBM, PGM or PPM image")
AVIF = _image("an AVIF image")
HEIC = _image("a HEIC image")
WSQ = _image("a WSQ fingerprint image")
CAMERA_RAW = _other_image("a camera raw image", "rawpy")
HDF5 = _array("an HDF5 file", ".h5 or .hdf5")
NPY = _array("a NumPy array file", ".npy")
PICKLE = Format(
    "a Python pickle",
    "other",
    "Loading a pickle can run any code, so it is not opened. If you trust it, unpickle it in a load_data of your own.",
)
_TEXT = Format("a text file", "other", _LEAVE_OUT)

# Each pattern is matched at the start of the file, and the first match wins.
_SIGNATURES: list[tuple[bytes, Format]] = [
    # A tar file starts with a member's name, and a DICOM file with free bytes. Either could look like anything below.
    (rb".{257}ustar(\x00|  \x00)", _listable_archive("a tar archive")),
    (rb".{128}DICM", _other_image("a DICOM file", "pydicom")),
    (rb"\xff\xd8\xff\xf7", _other_image("a JPEG-LS image", "imagecodecs")),
    (rb"\xff\xd8", JPEG),
    (rb"\x89PNG", PNG),
    (rb"GIF8[79]a", GIF),
    (rb"BM.{12}[\x0c-\x7c]\x00\x00\x00", BMP),
    (rb"RIFF....WEBP", WEBP),
    (rb"II\*\x00....CR\x02|IIR[OS]|MMOR|IIU\x00|FUJIFILMCCD-RAW|FOVb|\x00MRM|....ftypcrx ", CAMERA_RAW),
    (rb"II[*+]\x00|MM\x00[*+]", TIFF),
    (rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51", JPEG_2000),
    (rb"P[1-6]\s+[#\d]", NETPBM),
    (rb"\xff\xa0\xff[\xa2-\xa8]", WSQ),
    (rb"....ftyp(avi[fs]|(mif1|msf1|miaf)(....){1,8}?avi[fs])", AVIF),
    (rb"....ftyp(hei[cxms]|hev[cx]|mif[12]|msf1|miaf)", HEIC),
    (rb"P7\s", _other_image("a PAM image", "OpenCV")),
    (rb"Pf\s+\d", GRAY_FLOAT_MAP),
    (rb"P[FHh]\s+\d", _other_image("a portable float map of colours or half floats", "PyAV")),
    (rb"\xff\x0a|\x00\x00\x00\x0cJXL ", _other_image("a JPEG XL image", "imagecodecs")),
    (rb"\x76\x2f\x31\x01", _other_image("an OpenEXR image", "OpenEXR")),
    (rb"#\?(RADIANCE|RGBE)", _other_image("a Radiance HDR image", "OpenCV")),
    (rb"SDPX|XPDS", _other_image("a DPX image", "PyAV")),
    (rb"8BPS", _other_image("a Photoshop image", "Pillow")),
    (rb"qoif", _other_image("a QOI image", "Pillow")),
    (rb"\x01\xda[\x00\x01][\x01\x02]", _other_image("an SGI image", "Pillow")),
    (rb"\x59\xa6\x6a\x95", _other_image("a Sun raster image", "Pillow")),
    (rb"\x0a[\x02-\x05]\x01[\x01\x02\x04\x08]", _other_image("a PCX image", "Pillow")),
    (rb"SIMPLE  = ", _other_image("a FITS image", "astropy")),
    (rb"(FIR|FAC|IIR|VIR)\x000\d0\x00", _data("an ISO 19794 biometric record", "a parser of that standard")),
    (rb"1\.0?01:\d+\x1d", _data("an ANSI/NIST biometric record", "a parser of that standard")),
    (rb"(RIFF|RIFX|RF64|BW64)....WAVE", _sound("a WAV sound file")),
    (rb"riff\x2e\x91\xcf\x11", _sound("a Wave64 sound file")),
    (rb"ajkg", _other_sound("a Shorten sound file")),
    (rb"fLaC", _sound("a FLAC sound file")),
    (rb"FORM....AIF[FC]", _sound("an AIFF sound file")),
    (rb"NIST_1A", _sound("a NIST SPHERE sound file")),
    (rb"\.snd\x00", _sound("an AU sound file")),
    (rb"caff\x00", _sound("a CAF sound file")),
    (rb"#!AMR", _other_sound("an AMR sound file")),
    (rb"....ftypM4[AB] ", _sound("an M4A sound file")),
    (rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", _sound("an MP3 sound file")),
    (rb"\xff[\xf0\xf1\xf8\xf9]", _sound("an AAC sound file")),
    (rb"OggS.{,512}\x80theora", _video("an Ogg video")),
    (rb"OggS.{24}(\x01vorbis|OpusHead|\x7fFLAC|Speex)", _sound("an Ogg sound file")),
    (rb"OggS", _video("an Ogg file")),
    (rb"....(ftyp|moov|moof|styp)|\x00...(mdat|wide|free)", _video("an MP4 or QuickTime video")),
    (rb"RIFF....AVI ", _video("an AVI video")),
    (rb"\x1a\x45\xdf\xa3", _video("a Matroska or WebM video")),
    (rb"FLV\x01", _video("an FLV video")),
    (rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11", _video("an ASF or WMV video")),
    (rb"\x06\x0e\x2b\x34\x02\x05\x01\x01", _video("an MXF video")),
    (rb"YUV4MPEG2", _video("a y4m video")),
    (rb"nut/multimedia", _video("a NUT video")),
    (rb"DKIF", _video("an IVF video")),
    (rb"\x1f\x07\x00[\x3f\xbf]", _video("a DV video")),
    (rb"\x00\x00\x01[\xb0\xb3\xba]", _video("an MPEG video")),
    (rb"\x00\x00\x00\x01[\x06\x09\x27\x40\x46\x47\x67]", _video("a raw H.264 or HEVC video")),
    (rb"\.RMF", _video("a RealMedia video")),
    (rb"[FC]WS[\x01-\x1f]", _video("a Flash movie")),
    (rb"\x89HDF\r\n\x1a\n", HDF5),
    (rb"\x93NUMPY", NPY),
    (rb"\x0e\x03\x13\x01", _data("an HDF4 file", "pyhdf")),
    (rb"MATLAB \d", _data("a MATLAB file", "scipy.io.loadmat or h5py")),
    (rb"\x80[\x02\x03][c(\]}]|\x80[\x04\x05]\x95", PICKLE),
    (rb"PK\x03\x04.{26}[^\x00]{1,200}\.npy", _data("a NumPy .npz archive", "numpy.load")),
    (rb"PK(\x03\x04|\x05\x06)", _listable_archive("a zip archive")),
    (rb"\x1f\x8b\x08", _archive("a gzip archive")),
    (rb"BZh[1-9]1AY", _archive("a bzip2 archive")),
    (rb"\xfd7zXZ\x00", _archive("an xz archive")),
    (rb"\x28\xb5\x2f\xfd", _archive("a Zstandard archive")),
    (rb"7z\xbc\xaf\x27\x1c", _archive("a 7-Zip archive")),
    (rb"Rar!\x1a\x07", _archive("a RAR archive")),
    (rb"%PDF-", Format("a PDF document", "other", "Extract its images first, for example with pdfimages.")),
    (rb"%!PS|\xc5\xd0\xd3\xc6", Format("a PostScript document", "other", "Convert it to PNG.")),
    (rb"\x00\x05\x16\x07", Format("a macOS metadata file", "other", _LEAVE_OUT)),
    (rb"version https://git-lfs", Format("a Git LFS pointer", "other", "Fetch the file itself with 'git lfs pull'.")),
    (rb"(/|(\.\./)*\.git/)annex/objects/", Format("a git-annex pointer", "other", "Fetch it with 'git annex get'.")),
    (rb"#EXTM3U|ffconcat |.{,200}<MPD\s", Format("a playlist", "other", "Join its parts into one video first.")),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)",
        Format("an HTML page", "other", "A download may have saved an error page. Download the file again."),
    ),
    (rb"\s*(<[?!][^>]*>\s*)*<svg", Format("an SVG drawing", "other", "Convert it to PNG.")),
    # Its only signature is one byte at the start of each packet, so it comes last.
    (rb"(\x47[\x00-\x1f\x40-\x5f].{186}){3}|(.{4}\x47[\x00-\x1f\x40-\x5f].{186}){3}", _video("an MPEG-TS video")),
]
_CONTROL_CHARACTERS = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def identify(head: bytes) -> Format | None:
    """The format that a file's first `HEAD_BYTES` bytes announce, if it is known. The rest may still be damaged."""
    head = head[:HEAD_BYTES]
    for pattern, found in _SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            return found
    return _TEXT if _is_text(head) else None


def _is_text(head: bytes) -> bool:
    # A few bytes prove nothing: they may be the start of any signature.
    return len(head) >= 8 and head[:8].isascii() and not _CONTROL_CHARACTERS.search(head)
