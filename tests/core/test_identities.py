"""Each person has one identity, and each file one key."""

import json
import pickle
import struct
import unicodedata
import zipfile
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import released_sets
from archives import generator_of, png, record, write_folder, write_recordio, write_tar, write_zip

from bob.bio.generator import (
    BioGenerator,
    CombinedDatabase,
    FolderDatabase,
    LabelMap,
    LoadAudio,
    LoadVideo,
    ManifestDatabase,
    RecordIODatabase,
    TarDatabase,
)

SPELLINGS = ["José", unicodedata.normalize("NFD", "José"), " José", "José\u00a0", "Jose"]


@pytest.fixture(params=["folder", "zip"])
def root_of(request, tmp_path):
    write = write_folder if request.param == "folder" else write_zip
    return lambda names: write(tmp_path / "root", {name: png(number) for number, name in enumerate(names)})


def labels_of(files, **options):
    return list(map(LabelMap.fit(files, **options), files))


def test_a_name_in_any_form_is_one_person(root_of, tmp_path):
    root = root_of([f"{name}/{number}.png" for number, name in enumerate(SPELLINGS)])
    rows = [{"path": f"{number}.png", "subject_id": name} for number, name in enumerate(SPELLINGS)]
    shard = {f"{n}.{end}": content for n, name in enumerate(SPELLINGS) for end, content in _sample(name)}
    databases = [
        FolderDatabase(root),
        FolderDatabase(root, pattern="{subject_id}/{}"),
        ManifestDatabase.from_rows(rows),
        TarDatabase(write_tar(tmp_path / "0.tar", shard), identity="who"),
    ]
    for database in databases:
        assert sorted(file.client_id for file in database.objects()) == ["Jose", *["José"] * 4]
        assert len(LabelMap.fit(CombinedDatabase({"set": database}).objects())) == 2
    assert labels_of(databases[2].objects(), by="subject_id") == [1, 1, 1, 1, 0]
    assert labels_of([SimpleNamespace(key=name, subject_id=name) for name in SPELLINGS]) == [1, 1, 1, 1, 0]


def _sample(name):
    return ("png", png(0)), ("json", json.dumps({"who": name}).encode())


def test_a_saved_map_with_two_forms_of_a_name_keeps_the_other_labels(tmp_path):
    LabelMap(["Jose", SPELLINGS[1], "Max", SPELLINGS[0], "Zoe "]).save(tmp_path / "labels.json")
    labels = LabelMap.load(tmp_path / "labels.json")
    assert len(labels) == 5
    assert [labels(SimpleNamespace(subject_id=name)) for name in ("Jose", "José", "Max", "Zoe")] == [0, 1, 2, 4]


@pytest.mark.parametrize(
    "folders",
    [
        ["train/ann", "train/ben", "test/cyd"],
        ["vox1_dev_wav/id1/x", "vox1_test_wav/id2/y"],
        ["train-clean-100/19", "dev-other/84", "extras/3"],
        ["color/ann", "depth/ann"],
        ["s01/session1", "s01/session2"],
    ],
    ids=lambda folders: folders[0],
)
def test_folders_that_are_no_people_give_no_identity(root_of, folders):
    root = root_of([f"{folder}/{kind}.png" for folder in folders for kind in ("real", "fake")])
    database = FolderDatabase(root, pattern="{is_bonafide}.png")
    files = database.objects()
    for ask in (
        lambda: LabelMap.fit(files),
        lambda: LabelMap.fit(files, by="client_id"),
        lambda: LabelMap.fit(CombinedDatabase({"set": database}).objects()),
        lambda: pickle.loads(pickle.dumps(files[0])).client_id,
    ):
        with pytest.raises(ValueError, match=r"identities .* are unknown.*pattern="):
            ask()
    gen = BioGenerator(database, files, None, LabelMap.fit(files, by="is_bonafide"))
    assert [label for _, label, _ in gen()] == [0, 1] * len(folders)
    assert len(LabelMap.fit(FolderDatabase(root, pattern="{subject_id}/{}").objects())) > 0


@pytest.mark.parametrize("names", [["wav/id1/1.png", "wav/id2/1.png"], ["lfw/ann/1.png"], ["images/1.png"]])
def test_a_folder_that_wraps_the_files_is_no_identity(tmp_path, names):
    with pytest.raises(ValueError, match="seems to wrap the data set"):
        LabelMap.fit(FolderDatabase(write_folder(tmp_path, dict.fromkeys(names, b""))).objects())


def test_people_and_classes_are_not_doubted(root_of):
    folders = ["Dev_Patel", "Eva_Longoria", "Valerie", "fake", "real"]
    assert LabelMap.fit(FolderDatabase(root_of([f"{name}/1.png" for name in folders])).objects()).classes == folders


def zip_in_code_page(path, names, code_page, with_unicode=False):
    """As programs for Windows write it. zipfile would write UTF-8, so placeholders are replaced afterwards."""
    stored = [name.encode(code_page) for name in names]
    with zipfile.ZipFile(path, "w") as archive:
        for number, name in enumerate(names):
            info = zipfile.ZipInfo(str(number).center(len(stored[number]), "Q"))
            field = struct.pack("<BI", 1, zlib.crc32(stored[number])) + name.encode()
            info.extra = struct.pack("<HH", 0x7075, len(field)) + field if with_unicode else b""
            archive.writestr(info, png(number))
    content = path.read_bytes()
    for number, name in enumerate(stored):
        content = content.replace(str(number).center(len(name), "Q").encode(), name)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("code_page", "people"),
    [("shift_jis", ["表1", "表2", "ソ", "山"]), ("big5", ["許1", "許2", "王"]), ("cp866", ["дом", "сад"])],
)
def test_a_zip_in_a_code_page(tmp_path, code_page, people):
    names = [f"{person}/1.png" for person in people]
    files = FolderDatabase(zip_in_code_page(tmp_path / "a.zip", names, code_page)).objects()
    assert len(LabelMap.fit(files)) == len(people)
    files = FolderDatabase(zip_in_code_page(tmp_path / "b.zip", names, code_page, with_unicode=True)).objects()
    assert [file.client_id for file in files] == sorted(people)
    with_backslashes = zip_in_code_page(tmp_path / "c.zip", [name.replace("/", "\\") for name in names], code_page)
    if code_page == "cp866":
        assert len(LabelMap.fit(FolderDatabase(with_backslashes).objects())) == 2
    else:
        with pytest.raises(ValueError, match="backslashes may be parts of letters"):
            FolderDatabase(with_backslashes)


@pytest.mark.parametrize("text", ["spk", "txt"])
def test_a_shards_keys_may_have_dots(tmp_path, text):
    keys = ["sp0.9-a", "sp0.9-b", "id1/x/1.wav", "call-0.50-2.75", "plain"]
    contents = {f"{key}.{end}": b"%d" % number for number, key in enumerate(keys) for end in (text, "wav")}
    files = TarDatabase(write_tar(tmp_path / "0.tar", contents), identity=text).objects()
    assert [(file.key, file.client_id.encode()) for file in files] == [(key, contents[f"{key}.wav"]) for key in keys]
    assert [file.read_bytes() for file in files] == [b"0", b"1", b"2", b"3", b"4"]
    with pytest.raises(ValueError, match="its sample sp0 has several files"):
        TarDatabase(write_tar(tmp_path / "1.tar", {"sp0.9-a.wav": b"", "sp0.9-b.c.wav": b""}), identity=None)


def test_every_file_has_the_streams_key(root_of, tmp_path):
    root = root_of(["a/1.png", "b/2.PNG"])
    databases = [
        FolderDatabase(root),
        ManifestDatabase.from_rows([{"path": "a/1.png", "subject": 1}], root),
        TarDatabase(write_tar(tmp_path / "0.tar", {"x.png": png(0), "x.cls": b"0"})),
        RecordIODatabase(write_recordio(tmp_path / "train.rec", {7: record(0, png(0))})),
        CombinedDatabase({"set": FolderDatabase(root)}),
    ]
    keys = [file.key for database in databases for file in database.objects()]
    assert keys == ["a/1", "b/2", "a/1", "x", "7", "set/a/1", "set/b/2"]
    assert keys == [key.decode() for database in databases for *_, key in generator_of(database)()]


def test_a_column_named_key_stays_the_users():
    (file,) = ManifestDatabase.from_rows([{"path": "a.flac", "key": "spoof"}]).objects()
    assert file.key == "spoof"


@pytest.mark.parametrize("sides", [("A", "B"), ("0.0", "1.0"), ("0", "1,0"), (" left", "Right")])
@pytest.mark.parametrize("processes", [0, 1])
def test_the_sides_of_a_call_are_two_files(tmp_path, monkeypatch, sides, processes):
    monkeypatch.chdir(tmp_path)
    released_sets.make_files()
    write_tar(tmp_path / "calls.tar", {"1.wav": (tmp_path / "calls/1.wav").read_bytes()})
    (tmp_path / "sides.csv").write_text("path;subject_id;channel\n1.wav;ann;{}\n1.wav;ben;{}\n".format(*sides))
    for root in ("calls", "calls.tar"):
        gen = generator_of(ManifestDatabase("sides.csv", root), LoadAudio(), processes=processes, cache=f"of-{root}")
        found = [(round(data[0] * 32768), key, gen.lookup(key)[0].client_id) for data, _, key in gen()]
        assert found == [(1000, b"1#0", "ann"), (1001, b"1#1", "ben")]


def test_oulus_replays_are_attacks():
    rows = [{"path": f"{number}.avi", "is_bonafide": value} for number, value in enumerate(["+1", "-1", "-2", -2.0])]
    assert labels_of(ManifestDatabase.from_rows(rows).objects(), by="is_bonafide") == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "names",
    [
        ["0.0", "0.125", "0.25", "0.5", "1", "1.5", "10.0"],
        ["t_0.25", "t_0.5", "t_2", "t_10"],
        ["2020.1.9", "2020.1.10", "2020.2.1"],
        ["frame9_t400", "frame10_t440", "frame11_t480"],
        ["00_59_24", "01_00_00", "01_00_01"],
        ["a", "b", "c"],
    ],
    ids=lambda names: names[1],
)
def test_frames_come_in_the_order_of_their_numbers(root_of, names):
    database = FolderDatabase(root_of([*(f"a/v/{name}.png" for name in names), "b/v/0.png"]), frame_folders=True)
    assert LoadVideo()(database, database.objects()[0])[:, 0, 0, 0].tolist() == list(range(len(names)))


@pytest.mark.parametrize("other", ["depth_{}", "color_{}_mask", "cam2_{}", "thumbnail"])
def test_two_series_of_frames_are_not_mixed(root_of, other):
    own = "cam1_{}" if other == "cam2_{}" else "color_{}"
    names = dict.fromkeys(f"a/v/{series.format(number)}.png" for series in (own, other) for number in range(3))
    root = root_of([*names, "b/v/0.png"])
    with pytest.raises(ValueError, match="series of images") as error:
        FolderDatabase(root, frame_folders=True)
    database = FolderDatabase(root, frame_folders=True, ignore=str(error.value).split("'")[-2])
    assert np.array_equal(LoadVideo()(database, database.objects()[0])[:, 0, 0, 0], [0, 1, 2])


def test_frames_with_one_number_are_refused(root_of):
    with pytest.raises(ValueError, match=r"1\.1\.png and 1\.10\.png .* same number"):
        FolderDatabase(root_of(["a/v/1.1.png", "a/v/1.10.png", "b/v/0.png"]), frame_folders=True)


@pytest.mark.parametrize("place", [1, 2])
def test_quotes_in_a_table_with_tabs(tmp_path, place):
    sentences = ['"Come in.', "It rains.", 'Sit down."', '"No," she said.', '"Quoted ""twice"""']
    lines = [["path", "votes"], *([f"{number}.mp3", "2"] for number in range(5))]
    for line, sentence in zip(lines, ["sentence", *sentences], strict=True):
        line.insert(place, sentence)
    (tmp_path / "a.tsv").write_text("".join("\t".join(line) + "\r\n" for line in lines) + "\r\n")
    files = ManifestDatabase(tmp_path / "a.tsv").objects()
    assert [(file.sentence, file.votes) for file in files] == [(one, "2") for one in [*sentences[:4], 'Quoted "twice"']]
    (tmp_path / "a.tsv").write_text('path\tsentence\n1.mp3\t"Two\nlines"\n2.mp3\tOne\n')
    assert [file.sentence for file in ManifestDatabase(tmp_path / "a.tsv").objects()] == ["Two\nlines", "One"]
