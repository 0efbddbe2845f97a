import datetime
import random
import shutil
import sys

import numpy as np
import pyarrow
import pytest
from archives import comparable, generator_of, png, stream_of, write_parquet
from click.testing import CliRunner

from bob.bio.generator import (
    Balanced,
    BioGenerator,
    BioGeneratorError,
    LoadAudio,
    LoadError,
    ParquetDatabase,
    Shard,
)
from bob.bio.generator._cli.main import generator
from bob.bio.generator._storage import parquet, pieces

#: How newer and older releases of Hugging Face's library write their files, and two ways of other writers.
LAYOUTS = {
    "plain": {"compression": "none", "use_dictionary": False},
    "snappy": {},
    "dictionary": {"compression": "none", "dictionary_pagesize_limit": 9000, "write_batch_size": 3},
    "zstd": {"compression": "zstd", "data_page_version": "2.0"},
}
both_ways = pytest.mark.parametrize("layout", ["plain", "snappy"])


def faces(path, values, layout="plain", **columns):
    labels = [value % 3 for value in values]
    options = {"row_group_size": 4, **LAYOUTS[layout]}
    return write_parquet(path, list(map(png, values)), {"label": labels, **columns}, ["c", "a", "b"], **options)


def pixels(database, **options):
    return [data[0] for _, data, _, _ in stream_of(database, **options)]


def test_the_real_tables(samples):
    images = ParquetDatabase(samples / "protocols/parquet/images.parquet")
    files = images.objects()
    assert [file.key for file in files] == [f"images/{row}" for row in range(12)]
    assert [(file.client_id, file.image_path) for file in files[:2]] == [("carol", None), ("alice", "1.jpg")]
    assert files[11].client_id is None
    assert [data.shape for data, _, _ in BioGenerator(images, files)()] == [(3, 112, 112)] * 12
    sounds = ParquetDatabase(samples / "protocols/parquet/audio.parquet")
    # The files have 2,000 samples at 8 kHz, whatever the column declares.
    for load in (None, LoadAudio(8000)):
        assert [data.shape[-1] for data, _, _ in generator_of(sounds, load)()] == [2000] * 4


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_row_gives_its_bytes_and_each_row_group_is_read_once(tmp_path, monkeypatch, index_folder, layout):
    draw = random.Random(layout)
    distinct = [draw.randbytes(draw.choice([1, 5, 3000, 70_000])) for _ in range(40)]
    contents = draw.choices([*distinct, None, b""], k=120)
    options = {"row_group_size": 50, "data_page_size": 5000, **LAYOUTS[layout]}
    path = write_parquet(tmp_path / "a.parquet", contents, {}, **options)
    groups, read_group = [], parquet._contents
    monkeypatch.setattr(parquet, "_contents", lambda *given: groups.append(given[2]) or read_group(*given))
    for _ in range(2):
        files = ParquetDatabase(path, identity=None).objects()
        for row in draw.sample(range(120), 120):
            if contents[row]:
                assert files[row].read_bytes() == contents[row]
            else:
                with pytest.raises(LoadError, match=f"a/{row}.*holds no bytes"):
                    files[row].read_bytes()
    assert sorted(groups) == [0, 1, 2]
    assert len(list(index_folder.rglob("*.pieces"))) == (3 if layout in ("snappy", "zstd") else 0)


@both_ways
def test_every_shuffle_and_worker_gives_the_same_stream(tmp_path, layout, index_folder):
    for shard in range(2):
        faces(tmp_path / f"train-0000{shard}-of-00002.parquet", range(9 * shard, 9 * shard + 9), layout)
    database = ParquetDatabase(tmp_path)
    assert pixels(database) == list(range(18))
    for number, shuffle in enumerate([True, "files", "within", "uniform", Balanced(2)]):
        options = {"shuffle": shuffle, "shard": Shard(1, 2) if number % 2 else None}
        shutil.rmtree(index_folder / "v1/unpacked", ignore_errors=True)
        stream = stream_of(database, **options, **({"threads": 3} if number else {"processes": 2}))
        assert stream == stream_of(database, **options, threads=1)
        for _, data, label, key in stream:
            assert (key.decode(), label) == (f"train-0000{data[0] // 9}-of-00002/{data[0] % 9}", (data[0] + 2) % 3)


@both_ways
def test_a_changed_table_renews_the_cache_and_stops_an_older_database(tmp_path, layout):
    database = ParquetDatabase(faces(path := tmp_path / "a.parquet", range(6), layout))
    assert pixels(database, cache=tmp_path / "cache") == list(range(6))
    faces(path, range(6, 12), layout)
    assert pixels(ParquetDatabase(path), cache=tmp_path / "cache") == list(range(6, 12))
    faces(path, range(1, 7), layout)
    with pytest.raises(BioGeneratorError, match="has changed since it was listed"):
        pixels(database, on_error="skip")


def test_columns_become_attributes(tmp_path):
    columns = {
        "label": [0, 1, -1],
        "speaker": [7.0, float("nan"), 8.0],
        "sex": pyarrow.array(["f", None, "m"]).dictionary_encode(),
        "box": [[1, 2], [], None],
        "eyes": [{"x": 1.5}] * 3,
        "day": [datetime.date(2020, 1, 2)] * 3,
        "text": ["é\0", None, "é\0"],
        "path": ["x"] * 3,
    }
    path = write_parquet(tmp_path / "a.parquet", [png(1)] * 3, columns, ["Lee", "Lee"])
    files = ParquetDatabase(path).objects()
    assert [file.client_id for file in files] == ["Lee (0)", "Lee (1)", None]
    for name in ("box", "eyes", "text"):
        assert [getattr(file, name) for file in files] == columns[name]
    assert (files[0].day, files[0].path, [file.sex for file in files]) == ("2020-01-02", "a/0", ["f", None, "m"])
    assert [file.client_id for file in ParquetDatabase(path, "speaker").objects()] == ["7", None, "8"]
    assert len(files[np.array([True, False, True])]) == 2
    with pytest.raises(ValueError, match=r"have no 'who'.*label, speaker"):
        ParquetDatabase(path, "who")


def test_each_table_has_its_own_names_of_classes_and_its_own_keys(tmp_path):
    for folder, names in (("x", ["a", "b"]), ("y", ["b", "a"])):
        write_parquet(tmp_path / folder / "0.parquet", [png(1)], {"label": [0]}, names)
    write_parquet(tmp_path / "y/empty.parquet", [], {})
    files = ParquetDatabase(tmp_path / "*/*.parquet").objects()
    assert [(file.key, file.client_id) for file in files] == [("x/0/0", "a"), ("y/0/0", "b")]


def test_one_of_several_columns_of_files(tmp_path):
    path = faces(tmp_path / "a.parquet", range(3), "snappy", mask=[png(9)] * 3)
    with pytest.raises(ValueError, match=r"in image and mask.*column='image'"):
        ParquetDatabase(path)
    assert pixels(ParquetDatabase(path, column="image"), cache=tmp_path / "cache") == [0, 1, 2]
    assert pixels(ParquetDatabase(path, column="mask"), cache=tmp_path / "cache") == [9, 9, 9]


def test_a_folder_must_hold_one_whole_split(tmp_path):
    faces(tmp_path / "data/train-00000-of-00002.parquet", range(3))
    with pytest.raises(ValueError, match=r"holds 1 tables, but train-00000-of-00002\.parquet is one of 2"):
        ParquetDatabase(tmp_path)
    faces(tmp_path / "data/train-00001-of-00002.parquet", range(3))
    assert len(ParquetDatabase(tmp_path).objects()) == 6
    faces(tmp_path / "data/test.parquet", range(3))
    with pytest.raises(ValueError, match=r"several splits.*data/test\*\.parquet, .*data/train-\*\.parquet"):
        ParquetDatabase(tmp_path)
    assert len(ParquetDatabase(tmp_path / "data/train-*.parquet").objects()) == 6


def test_bad_tables(tmp_path):
    whole = faces(path := tmp_path / "a.parquet", range(9)).read_bytes()
    for content in (b"", b"version https://git-lfs", whole[:-1], whole[:999], whole[:4] + bytes(300) + whole[304:]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"a\.parquet: .*Download it again"):
            ParquetDatabase(path)
    with pytest.raises(ValueError, match="has the class 2, but only 2 names"):
        ParquetDatabase(write_parquet(path, [png(1)], {"label": [2]}, ["a", "b"]))
    pyarrow.parquet.write_table(pyarrow.table({"file": ["a.png"]}), path)
    with pytest.raises(ValueError, match="none of its columns holds encoded files"):
        ParquetDatabase(path)


def test_a_damaged_row_group_loses_only_its_own_rows(tmp_path):
    whole = faces(path := tmp_path / "a.parquet", range(9), "snappy").read_bytes()
    path.write_bytes(whole[:4] + bytes(40) + whole[44:])
    gen = generator_of(ParquetDatabase(path), on_error="skip")
    assert ([data[0] for _, data, _, _ in comparable(gen())], len(gen.skipped)) == ([4, 5, 6, 7, 8], 4)


def test_a_disk_that_is_nearly_full_gets_no_copy(tmp_path, monkeypatch, index_folder):
    monkeypatch.setattr(pieces, "_LEAST_FREE_BYTES", 1 << 62)
    with pytest.raises(BioGeneratorError, match=r"no room.*BOB_GENERATOR_INDEX"):
        pixels(ParquetDatabase(faces(tmp_path / "a.parquet", range(9), "snappy")), on_error="skip")
    assert not [path for path in (index_folder / "v1/unpacked").rglob("*") if path.is_file()]


def test_copies_of_a_table_share_what_is_unpacked_and_other_users_cannot_read_it(tmp_path, index_folder):
    index_folder.mkdir(exist_ok=True)
    index_folder.chmod(0o777)
    original = faces(tmp_path / "a.parquet", range(9), "snappy")
    for path in (original, shutil.copy(original, tmp_path / "b.parquet")):
        assert pixels(ParquetDatabase(path)) == list(range(9))
    assert [path.stat().st_mode & 0o777 for path in index_folder.rglob("*.pieces")] == [0o600] * 3


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ModuleNotFoundError, match="'parquet' extra"):
        ParquetDatabase(tmp_path)


def test_the_commands_take_a_table_a_glob_and_a_folder(tmp_path):
    path = faces(tmp_path / "data/a.parquet", range(9), "snappy", who=["p"] * 9)
    for arguments in ([path], [tmp_path / "data/*.parquet", "--identity", "who"], [tmp_path, "--column", "image"]):
        for command in ("inspect", "check"):
            result = CliRunner().invoke(generator, [command, *map(str, arguments)])
            assert (result.exit_code, " 9" in f" {result.output}") == (0, True), result.output
