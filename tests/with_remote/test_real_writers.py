import numpy as np
import pandas as pd
import webdataset
from archives import generator_of, png, stream_of, write_folder

from bob.bio.generator import LoadImage, ManifestDatabase, TarDatabase


def test_webdatasets_shards_give_its_samples(tmp_path):
    random = np.random.default_rng(0)
    with webdataset.ShardWriter(str(tmp_path / "train-%06d.tar"), maxcount=7, verbose=0) as writer:
        for number in range(20):
            image = random.integers(256, size=(9, 8, 3), dtype=np.uint8)
            sample = {"png": image, "cls": number % 4, "txt": f"é {number}", "json": {"age": number}, "pyd": {1}}
            writer.write({"__key__": f"set.v1/{'long' * 30}{number:04}", **sample})
    shards = str(tmp_path / "train-{000000..000002}.tar")
    theirs = list(webdataset.WebDataset(shards, shardshuffle=False).decode("rgb8"))
    database = TarDatabase(shards)
    ours = list(generator_of(database, LoadImage(layout="HWC"))())
    assert len(theirs) == 20
    for sample, file, (data, label, key) in zip(theirs, database.objects(), ours, strict=True):
        assert np.array_equal(data, sample["png"])
        assert (key.decode(), label, file.txt, file.age) == (
            sample["__key__"],
            sample["cls"],
            sample["txt"],
            sample["json"]["age"],
        )


def test_a_data_frame_is_a_manifest(tmp_path):
    write_folder(tmp_path, {"a.png": png(1), "b.png": png(2)})
    table = pd.DataFrame({"File Name": ["a.png", "c.png", "b.png"], "subject": [10, None, 9], "age": [30, 1, 41]})
    database = ManifestDatabase.from_rows(table.dropna(), tmp_path)
    assert [(file.client_id, file.age) for file in database.objects()] == [("10", 30), ("9", 41)]
    assert [(data[0], label) for _, data, label, _ in stream_of(database)] == [(1, 1), (2, 0)]
