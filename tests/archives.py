"""Writes small archives, and reads streams for comparison."""

import io
import json
import struct
import tarfile
import zipfile

import numpy as np
from PIL import Image

from bob.bio.generator import BioGenerator, LabelMap

MAGIC = struct.pack("<I", 0xCED7230A)


def png(value, side=6):
    file = io.BytesIO()
    Image.fromarray(np.full((side, side), value, np.uint8)).save(file, "PNG")
    return file.getvalue()


def contents_of(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()
    }


def write_folder(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_zip(path, contents, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def write_tar(path, contents, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, content in contents.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def write_parquet(path, contents, columns, class_names=None, **options):
    """As Hugging Face writes images. `class_names` are those of the column ``label``."""
    import pyarrow
    import pyarrow.parquet

    file_type = pyarrow.struct([("bytes", pyarrow.binary()), ("path", pyarrow.string())])
    images = pyarrow.array([{"bytes": content, "path": None} for content in contents], file_type)
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": class_names}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table({"image": images, **columns}, metadata=metadata), path, **options)
    return path


def record(labels, image=b"", ids=(0, 0)):
    """One record as MXNet writes it: cut wherever the magic stands at a multiple of 4 bytes."""
    if isinstance(labels, list):
        payload = struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0, *ids, *labels) + image
    else:
        payload = struct.pack("<IfQQ", 0, labels, *ids) + image
    cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == MAGIC]
    parts = [payload[start + 4 : stop] for start, stop in zip([-4, *cuts], [*cuts, len(payload)], strict=True)]
    flags = [1, *[2] * (len(parts) - 2), 3] if cuts else [0]
    framed = (MAGIC + struct.pack("<I", flag << 29 | len(part)) + part for flag, part in zip(flags, parts, strict=True))
    return b"".join(framed) + bytes(-len(payload) % 4)


def write_recordio(path, records):
    """`records` has the bytes of each record by its number, in the order of the file."""
    starts = np.cumsum([0, *map(len, records.values())])
    path.write_bytes(b"".join(records.values()))
    path.with_suffix(".idx").write_text("".join(f"{n}\t{start}\n" for n, start in zip(records, starts, strict=False)))
    return path


def generator_of(database, load=None, multiple=False, files=None, **options):
    files = database.objects() if files is None else files
    return BioGenerator(database, files, load, LabelMap.fit(files), multiple, **options)


def comparable(records):
    return [(np.shape(data), np.asarray(data).tobytes(), label, key) for data, label, key in records]


def stream_of(database, *arguments, **options):
    return comparable(generator_of(database, *arguments, **options)())
