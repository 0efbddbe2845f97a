import random

import pytest
from archives import write_parquet, write_tar

from bob.bio.generator import FolderDatabase, ParquetDatabase

CONTENTS = [random.Random(number).randbytes(150_000) for number in range(9)]


def read_backwards(database):
    return [file.read_bytes() for file in database.objects()[::-1]][::-1]


def test_a_tar_gz(web, tmp_path):
    members = {f"s{number}/0.png": content for number, content in enumerate(CONTENTS)}
    web.files["a.tgz"] = write_tar(tmp_path / "a.tgz", members, "w:gz").read_bytes()
    assert read_backwards(FolderDatabase(f"{web.url}/a.tgz")) == CONTENTS


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_parquet(web, tmp_path, compression):
    path = write_parquet(tmp_path / "a.parquet", CONTENTS, {}, compression=compression, row_group_size=4)
    web.files["data/a.parquet"] = path.read_bytes()
    assert read_backwards(ParquetDatabase(f"{web.url}/data/a.parquet", None)) == CONTENTS
    for place in ("", "/*.parquet"):
        assert read_backwards(ParquetDatabase(tmp_path.as_uri() + place, None)) == CONTENTS
