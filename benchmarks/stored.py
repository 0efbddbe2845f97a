"""The small JPEGs in archives and on a server, and `webdataset` as their peer."""

import functools
import os
import struct
import subprocess
import sys
import tarfile
import weakref
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import ours
from feeding import cores
from material import Material
from simplejpeg import decode_jpeg
from targets import OURS

from bob.bio.generator import (
    FolderDatabase,
    LabelMap,
    LoadImage,
    ManifestDatabase,
    ParquetDatabase,
    RecordIODatabase,
    TarDatabase,
)

RECORDIO, ZIP, SHARDS = "ours, RecordIO", "ours, zip", "ours, tar shards"
TAR_GZ, PARQUET, SNAPPY = "ours, tar.gz", "ours, Parquet", "ours, Parquet with Snappy"
IN_ORDER = ", in order"
S3_OBJECTS, WEB_OBJECTS = "ours, S3, an object each", "ours, HTTP, an object each"
S3_RECORDIO, S3_IN_ORDER = "ours, S3, RecordIO", "ours, S3, shards in order"
RECORDIO_RECIPE = "ours, RecordIO with labels"
_JPEGS = 19200
_SHARDS = 16
_LATENCY_SECONDS = 0.02


def record(label: float, image: bytes) -> bytes:
    payload = struct.pack("<If16x", 0, label) + image
    return struct.pack("<II", 0xCED7230A, len(payload)) + payload + bytes(-len(payload) % 4)


def _archives(material: Material) -> Path:
    """The folder that holds the same JPEGs in each form."""
    paths = list(map(Path, material.jpegs(_JPEGS)))
    folder = material.folder / f"archives-{len(paths)}"
    if (folder / "train.idx").exists():
        return folder
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / "faces.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number, path in enumerate(paths):
            archive.write(path, f"{number % 100}/{path.name}")
    for shard in range(min(_SHARDS, len(paths))):
        with tarfile.open(folder / f"shard-{shard:02}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for path in paths[shard::_SHARDS]:
                archive.add(path, path.name)
    records = [record(number % 100, path.read_bytes()) for number, path in enumerate(paths)]
    (folder / "train.rec").write_bytes(b"".join(records))
    starts = np.cumsum([0, *map(len, records[:-1])])
    (folder / "train.idx").write_text("".join(f"{number}\t{start}\n" for number, start in enumerate(starts)))
    return folder


def _tar_gz(folder: Path, paths: list[str]) -> FolderDatabase:
    """It lies beside the folder, because in there it would count as a shard."""
    if not (packed := folder.with_suffix(".tgz")).exists():
        with tarfile.open(draft := packed.with_suffix(".draft"), "w:gz", compresslevel=6) as archive:
            for number, path in enumerate(paths):
                archive.add(path, f"{number * 100 // len(paths):02}/{number:06}.jpg")
        draft.replace(packed)
    return FolderDatabase(packed)


def _parquet(folder: Path, paths: list[str], compression: str) -> ParquetDatabase:
    """With Hugging Face's row groups of 100 images."""
    import pyarrow.parquet

    if not (table := folder / f"{compression}.parquet").exists():
        images = pyarrow.table({"image": [{"bytes": Path(path).read_bytes(), "path": path} for path in paths]})
        draft = table.with_suffix(".draft")
        pyarrow.parquet.write_table(images, draft, 100, compression=compression, use_dictionary=False)
        draft.replace(table)
    return ParquetDatabase(table, identity=None)


def _from(make_database: Callable, shuffle: bool = True, **options) -> Callable:
    database = make_database()
    return ours.to_torch(database.objects(), LoadImage(), 64, False, database, shuffle=shuffle, **options)


def by_recordio_recipe(material: Material) -> Callable:
    from bob.bio.generator.torch import BioIterableDataset

    database = RecordIODatabase(_archives(material))
    files = database.objects()
    loader = BioIterableDataset(database, files, None, LabelMap.fit(files), shuffle=True).loader(64)
    return lambda: (keys for _, _, keys in loader)


def _webdataset(folder: Path) -> Callable:
    """With the fastest decoder, and with batches made in the workers. It shuffles shards, and a buffer of 1,000."""
    import webdataset
    from torch.utils.data import DataLoader

    shards = sorted(map(str, folder.glob("shard-*.tar")))
    samples = webdataset.WebDataset(shards, shardshuffle=len(shards)).shuffle(1000)
    batches = samples.map(lambda sample: (decode_jpeg(sample["jpg"], "RGB"), 0)).batched(64)
    loader = DataLoader(batches, None, num_workers=cores(), persistent_workers=True)
    return lambda: (labels for _, labels in loader)


def in_archives(material: Material) -> dict:
    folder, paths = _archives(material), material.jpegs(_JPEGS)
    containers = {
        TAR_GZ: lambda: _tar_gz(folder, paths),
        PARQUET: lambda: _parquet(folder, paths, "none"),
        SNAPPY: lambda: _parquet(folder, paths, "snappy"),
    }
    return {
        OURS: functools.partial(ours.jpegs, paths),
        RECORDIO: functools.partial(_from, lambda: RecordIODatabase(folder)),
        ZIP: functools.partial(_from, lambda: FolderDatabase(folder / "faces.zip")),
        SHARDS: functools.partial(_from, lambda: TarDatabase(folder, identity=None)),
        **{name: functools.partial(_from, make) for name, make in containers.items()},
        **{name + IN_ORDER: functools.partial(_from, make, shuffle=False) for name, make in containers.items()},
        "webdataset, workers": functools.partial(_webdataset, folder),
    }


def _served(material: Material, make_database: Callable[[str], object], **options) -> Callable:
    """`make_database` gets the web address of the material. As a bucket, that is s3://bucket."""
    program = Path(__file__).with_name("slow_server.py")
    command = [sys.executable, program, material.folder, str(_LATENCY_SECONDS)]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    url = server.stdout.readline().strip()
    os.environ.update(
        AWS_ENDPOINT_URL=url,
        AWS_ACCESS_KEY_ID="benchmark",
        AWS_SECRET_ACCESS_KEY="benchmark",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )
    start_pass = _from(lambda: make_database(f"{url}/bucket"), **options)
    weakref.finalize(start_pass, server.kill)
    return start_pass


def on_a_server(material: Material) -> dict:
    folder, paths = _archives(material), material.jpegs(_JPEGS)
    rows = [{"path": Path(path).name} for path in paths]
    bucket = f"s3://bucket/{folder.name}"
    shards = [f"{bucket}/{path.name}" for path in sorted(folder.glob("shard-*.tar"))]
    served = functools.partial(functools.partial, _served, material)
    return {
        OURS: functools.partial(ours.jpegs, paths),
        S3_OBJECTS: served(lambda _: ManifestDatabase.from_rows(rows, "s3://bucket/jpegs")),
        WEB_OBJECTS: served(lambda url: ManifestDatabase.from_rows(rows, f"{url}/jpegs")),
        S3_RECORDIO: served(lambda _: RecordIODatabase(bucket)),
        S3_IN_ORDER: served(lambda _: TarDatabase(shards, identity=None), shuffle=False),
    }
