import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import pytest

from bob.bio.generator import FolderDatabase, LabelMap, ManifestDatabase

CLEAN = "path,subject_id,light\na/1.png,007,dim\nb/é 2.mp4,10,bright\n"
EXPECTED = [("a/1.png", "007", "dim"), ("b/é 2.mp4", "10", "bright")]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def manifest(tmp_path, text, **options):
    (tmp_path / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ManifestDatabase(tmp_path / "m.csv", **options)


def test_a_folder_lists_media_and_passes_over_the_rest(tmp_path, caplog):
    touch(tmp_path, "b/x/y/1.2.MP4", "a/2.jpg", "a/1.npy", "a/.DS_Store", "a/._2.jpg", "a/Thumbs.db", "README")
    touch(tmp_path, "a/README.txt", ".git/a.png", "__MACOSX/a/2.jpg", "stray.png")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    database = FolderDatabase(tmp_path)
    files = database.objects()
    assert [(file.path, file.client_id) for file in files] == [("a/1", "a"), ("a/2", "a"), ("b/x/y/1.2", "b")]
    assert files[2].make_path(database.original_directory, database.original_extension) == f"{tmp_path}/b/x/y/1.2.MP4"
    assert (files[2].make_path("", ""), files[2].make_path("out", ".h5")) == ("b/x/y/1.2", "out/b/x/y/1.2.h5")
    assert "stray.png" in caplog.text
    files.clear()
    assert len(pickle.loads(pickle.dumps(database)).objects()) == 3


def test_a_folder_that_is_no_database(tmp_path):
    with pytest.raises(FileNotFoundError, match="Check root"):
        FolderDatabase(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match="Check annotations"):
        FolderDatabase(tmp_path, annotations=tmp_path / "nowhere")
    touch(tmp_path, "flat.png")
    with pytest.raises(ValueError, match=r"<identity>/<file> \(flat.png lies directly"):
        FolderDatabase(tmp_path)


def test_annotations_by_either_name(tmp_path):
    touch(tmp_path, "data/a/1.png", "data/a/2.png", "data/a/3.png", "notes/a/1.json", "notes/a/2.png.json")
    (tmp_path / "notes/a/1.json").write_text('{"reye": [1, 2]}', encoding="utf-8-sig")
    (tmp_path / "notes/a/2.png.json").write_text("{}")
    database = FolderDatabase(tmp_path / "data", tmp_path / "notes")
    assert list(map(database.annotations, database.objects())) == [{"reye": [1, 2]}, {}, None]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("path,subject_id,light", " Path ,Subject ID,LIGHT"),
        CLEAN.replace("path,subject_id", "File Name,subject"),
        CLEAN.replace("subject_id", "client_id"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        'Faces, "take 2;\n\n' + CLEAN.strip(),
        CLEAN.replace("a/", ".\\a\\").replace("b/", "b\\"),
        '"path","subject_id","light"\n"a/1.png","007","dim"\npath,subject_id,light\n"b/é 2.mp4","10","bright"\n',
    ],
)
def test_a_manifest_as_people_save_it(tmp_path, text):
    database = manifest(tmp_path, text)
    assert [(file.make_path(), file.client_id, file.light) for file in database.objects()] == EXPECTED
    assert database.original_directory == str(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the header needs a column 'path'"),
        ("A title\npath,person\na.png,1\n", "line 2: .*'subject_id'.*this line has path, person"),
        (CLEAN.replace(",", "|"), "separated by commas, semicolons or tabs"),
        ("path,subject_id\n", "line 1: no row follows"),
        ("path,subject_id,Path\na,1,b\n", "two columns are named 'path'"),
        (CLEAN + "c.png,,dim\n", "line 4: its 'subject_id' is empty"),
        (CLEAN + "\nc.png\n", "line 5: its 'subject_id' is empty"),
        (CLEAN + "c,d.png,3,dim\n", "line 4: it has 4 cells, the header 3"),
        (CLEAN.replace("dim", '"dim'), "line 2: a quote opens here"),
        (CLEAN.encode("cp1252"), "line 3: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: this is not UTF-8"),
    ],
)
def test_a_manifest_that_cannot_be_read_names_line_and_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        manifest(tmp_path, text)


def test_a_manifests_root_columns_and_repeats(tmp_path, caplog):
    touch(tmp_path, "data/x")
    database = manifest(tmp_path, CLEAN + "a/1.png,007,dim\n", root=tmp_path / "data")
    assert database.original_directory == str(tmp_path / "data")
    assert "a/1.png twice, in lines 2 and 4" in caplog.text
    assert pickle.loads(pickle.dumps(database.objects()))[0].subject_id == "007"
    assert not hasattr(database.objects()[0], "gender")


def sample(**attributes):
    return SimpleNamespace(key="k", **attributes)


def test_labels_have_a_natural_order_whatever_the_files_order():
    files = [sample(subject_id=name, template_id=1) for name in ("10", "2", "s10", "007", "s2", "2", "7")]
    labels = LabelMap.fit(files)
    assert labels.classes == LabelMap.fit(files[::-1]).classes == ["2", "007", "7", "10", "s2", "s10"]
    assert (len(labels), labels(files[0])) == (6, 3)
    with pytest.raises(ValueError, match=r"class 'new'.*unknown=-1"):
        labels(sample(subject_id="new"))
    assert LabelMap.fit(files, unknown=-1)(sample(subject_id="new")) == -1
    with pytest.raises(ValueError, match=r"no identity.*key, template_id"):
        LabelMap.fit([sample(template_id=1)])


@pytest.mark.parametrize(("yes", "no"), [(True, False), ("True", "False"), ("1", "0"), ("TRUE", "false")])
def test_bona_fide_is_always_1(yes, no):
    real, attack = sample(subject=1, is_bonafide=yes, attack_type=None), sample(is_bonafide=no, attack_type="print")
    for files in ([real, attack], [real]):
        labels = LabelMap.fit(files, by="is_bonafide")
        assert (labels(attack), labels(real)) == (0, 1)
    assert LabelMap.fit([attack, real], by="attack_type").classes == [None, "print"]
    with pytest.raises(ValueError, match="by='is_bonafide'"):
        LabelMap.fit([real])


def test_a_label_map_is_saved_whole(tmp_path):
    files = [sample(client_id=value) for value in (3, "3", "é")]

    def by(file):
        return file.client_id, "x"

    for options in ({"unknown": -1}, {"by": "client_id"}, {"by": by}):
        labels = LabelMap.fit(files, **options)
        labels.save(tmp_path / "labels.json")
        loaded = LabelMap.load(tmp_path / "labels.json", by if options.get("by") is by else None)
        assert (loaded.classes, list(map(loaded, files))) == (labels.classes, list(map(labels, files)))
    with pytest.raises(ValueError, match="Pass it again"):
        LabelMap.load(tmp_path / "labels.json")
    for content in ("", "[]", json.dumps({"format": "bob.bio.generator label map", "version": 2})):
        (tmp_path / "labels.json").write_text(content)
        with pytest.raises(ValueError, match="not a label map of version 1"):
            LabelMap.load(tmp_path / "labels.json")


def test_a_stored_label_map_of_version_1_opens():
    labels = LabelMap.load(Path(__file__).parents[1] / "stored/labels_v1.json")
    assert [labels(sample(light=value)) for value in (None, 3, "007", "é", "other")] == [0, 1, 2, 3, -1]
