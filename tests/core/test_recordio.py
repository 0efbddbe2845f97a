import pickle
import random
import struct
import types

import numpy as np
import pytest
from archives import MAGIC, generator_of, png, record, stream_of, write_recordio
from PIL import Image

from bob.bio.generator import Balanced, BioGenerator, LabelMap, LoadError, LoadImage, RecordIODatabase
from bob.bio.generator._base.columns import Decimals
from bob.bio.generator._storage import recordio


def insightface(tmp_path, images=6):
    """Two images for each identity, with record 0 after them, as InsightFace's tool writes it."""
    records = {number: record((number - 1) // 2, png(number)) for number in range(1, images + 1)}
    records[0] = record([images + 1, images + 1 + images // 2])
    records |= {images + 1 + one: record([2 * one + 1, 2 * one + 3]) for one in range(images // 2)}
    return write_recordio(tmp_path / "train.rec", records)


def test_mxnets_own_file_gives_orls_faces(samples):
    for path in ("recordio", "recordio/train.rec", "recordio/train.idx"):
        database = RecordIODatabase(samples / path)
        assert [(file.path, file.client_id) for file in database.objects()] == [
            (str(n + 1), str(n // 4)) for n in range(20)
        ]
    originals = {
        (subject, shot): np.asarray(
            Image.open(samples / f"orl/s{subject + 1}/{shot + 1}.pgm").resize((112, 112)), float
        )
        for subject in range(5)
        for shot in range(4)
    }
    for data, label, key in generator_of(database, LoadImage(color="gray"), shuffle=True)():
        errors = {name: np.abs(data - face).mean() for name, face in originals.items()}
        assert min(errors, key=errors.get) == (label, (int(key) - 1) % 4)
        assert min(errors.values()) < 4


@pytest.mark.parametrize("seed", range(5))
def test_split_records_and_label_vectors(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(recordio, "_SCAN_BYTES", 200)
    draw = random.Random(seed)
    records, expected = {}, []
    for number in draw.sample(range(500), 60):
        image = b"".join(draw.choice([MAGIC, draw.randbytes(4)]) for _ in range(draw.randrange(1, 6))) + bytes(
            number % 4
        )
        label = draw.choice([0, 7, 16_000_000, -1, 0.5] if seed else [3, 10])
        ids = draw.choice([(0, 0), (struct.unpack("<I", MAGIC)[0], 0)])  # This one cuts the header.
        records[number] = record(draw.choice([label, [label], [label, 1.0], [label, 2, 3]]), image, ids)
        expected.append((number, str(label), image))
    path = write_recordio(tmp_path / "any.rec", records)
    lines = path.with_suffix(".idx").read_text().splitlines()
    path.with_suffix(".idx").write_bytes(("\r\n".join(draw.sample(lines, len(lines))) + "\r\n\r\n").encode("utf-8-sig"))
    files = RecordIODatabase(path).objects()
    assert [(int(file.path), file.client_id, file.read_bytes()) for file in files] == sorted(expected)


def test_insightfaces_ranges_are_no_images(tmp_path):
    database = RecordIODatabase(insightface(tmp_path))
    assert [(data[0, 0], label, key) for data, label, key in generator_of(database)()] == [
        (number, (number - 1) // 2, b"%d" % number) for number in range(1, 7)
    ]
    for options in ({"processes": 2}, {"cache": tmp_path / "cache"}, {"cache": tmp_path / "cache", "threads": 2}):
        for shuffle in (True, Balanced(2)):
            expected = stream_of(database, files=list(database.objects()), shuffle=shuffle)
            assert stream_of(database, shuffle=shuffle, **options) == expected


@pytest.mark.parametrize("last", range(41_000_000, 41_000_004))
def test_a_rounded_record_0_loses_no_image(tmp_path, last):
    records = {number: record([5, 1], png(1)) for number in range(last - 5, last + 1)}
    records |= {0: record([last + 1, last + 4])} | {last + one: record([1, 2]) for one in (1, 2, 3)}
    files = RecordIODatabase(write_recordio(tmp_path / "train.rec", records)).objects()
    assert [int(file.path) for file in files] == list(range(last - 5, last + 1))


def test_an_empty_record_among_the_images_is_reported(tmp_path):
    records = {1: record([0, 1], png(1)), 2: record([0, 1]), 0: record([3, 4]), 3: record([1, 3])}
    with pytest.raises(LoadError, match=r"'2'.*it is empty"):
        stream_of(RecordIODatabase(write_recordio(tmp_path / "train.rec", records)))


def test_labels_that_a_float_cannot_keep_apart(tmp_path):
    with pytest.raises(ValueError, match="keeps identities apart only below 16,777,216"):
        RecordIODatabase(write_recordio(tmp_path / "train.rec", {1: record(2**24 + 1, png(1))}))


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: lines[:-1],
        lambda lines: lines[1:],
        lambda lines: lines[:2] + lines[3:],
        lambda lines: [*lines, lines[2]],
        lambda lines: [*lines, "99\t100000"],
        lambda lines: [lines[0], "2\t4", *lines[2:]],
        lambda lines: [lines[0], "1\t" + lines[1].split()[1], *lines[2:]],
        lambda lines: [*lines, "x"],
        lambda lines: [],
    ],
)
def test_an_idx_that_does_not_match(tmp_path, change):
    path = insightface(tmp_path)
    RecordIODatabase(path)
    idx = path.with_suffix(".idx")
    idx.write_text("\n".join(change(idx.read_text().splitlines())))
    with pytest.raises(ValueError, match=r"Cannot read .*train\.rec: .*train\.idx.*Use the \.idx that came with"):
        RecordIODatabase(path)


def test_a_cut_rec_and_a_missing_idx(tmp_path):
    path = insightface(tmp_path)
    content = path.read_bytes()
    for cut in (0, 4, 300, len(content) - 4, len(content) - 1):
        path.write_bytes(content[:cut])
        with pytest.raises(ValueError, match="cut off"):
            RecordIODatabase(path)
    path.with_suffix(".idx").unlink()
    with pytest.raises(FileNotFoundError, match=r"no file .*train\.idx"):
        RecordIODatabase(path)


def test_numbers_become_the_keys_that_their_text_would():
    for numbers in ([0], [255, 9, 10], [0, 1, 99, 100, 4_000_000_000], [10**18, 7]):
        keys = Decimals(np.array(numbers, np.min_scalar_type(max(numbers))))
        assert keys.joined(np.arange(len(numbers))) == b"".join(b"%d\0" % number for number in numbers)


@pytest.mark.parametrize("seed", range(6))
def test_labels_from_the_column_are_those_from_the_files(tmp_path, seed):
    rng = np.random.default_rng(seed)
    people = rng.choice([0, 2, 9, 10, 11, 300, 70_000, -1 if seed % 2 else 1], 30).tolist()
    path = write_recordio(tmp_path / "a.rec", {n + 1: record(person, png(n)) for n, person in enumerate(people)})
    files = (database := RecordIODatabase(path)).objects()
    some = files[np.isin(people, rng.choice(people, 3))]
    labels, expected = LabelMap.fit(some, unknown=-1), LabelMap.fit(list(some), unknown=-1)
    assert len(labels) == len(expected)
    for one in (labels, pickle.loads(pickle.dumps(labels))):
        streamed = [label for _, label, _ in BioGenerator(database, files, None, one)()]
        assert streamed == list(map(one, files)) == list(map(expected, files))
    for other in (f"0{labels.classes[-1]}", int(labels.classes[-1]), "9" * 18, "x"):
        assert labels(types.SimpleNamespace(client_id=other)) == -1
    labels.save(tmp_path / "labels.json")
    assert LabelMap.load(tmp_path / "labels.json").classes == expected.classes
    with pytest.raises(ValueError, match="not among the"):
        list(BioGenerator(database, some + files, None, LabelMap.fit(some))())


def test_a_record_that_is_listed_twice_gets_other_draws(tmp_path):
    database = RecordIODatabase(write_recordio(tmp_path / "a.rec", {n: record(0, png(n)) for n in (1, 2, 3)}))

    def draws(files):
        return [data for data, _, _ in BioGenerator(database, files, transform=lambda _, rng: rng.random())()]

    files = database.objects()
    for chosen in (files, files[[2, 0]], files[[2, 0, 2]], files + files):
        assert draws(chosen) == draws(list(chosen))
        assert len(set(draws(chosen))) == len(chosen)
