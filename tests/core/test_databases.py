import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from bob.bio.generator import BioGenerator, FolderDatabase, LabelMap, LoadError, ManifestDatabase

CLEAN = "path,subject_id,light\na/1.png,007,dim\nb/é 2.mp4,10,bright\n"
EXPECTED = [("a/1.png", "007", "dim"), ("b/é 2.mp4", "10", "bright")]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def manifest(tmp_path, text, **options):
    (tmp_path / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ManifestDatabase(tmp_path / "m.csv", **options)


def test_a_folder_lists_media_and_passes_over_the_rest(tmp_path):
    touch(tmp_path, "b/x/y/1.2.MP4", "a/2.jpg", "a/1.npy", "a/.DS_Store", "a/._2.jpg", "a/Thumbs.db", "README")
    touch(tmp_path, "a/README.txt", ".git/a.png", "__MACOSX/a/2.jpg", "stray.png")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    with pytest.raises(ValueError, match=r"such as stray\.png, and so have no identity.*ignore='stray\.png'"):
        FolderDatabase(tmp_path)
    database = FolderDatabase(tmp_path, ignore="stray.png")
    files = database.objects()
    assert [(file.path, file.client_id) for file in files] == [("a/1", "a"), ("a/2", "a"), ("b/x/y/1.2", "b")]
    assert files[2].make_path(database.original_directory, database.original_extension) == f"{tmp_path}/b/x/y/1.2.MP4"
    assert (files[2].make_path("", ""), files[2].make_path("out", ".h5")) == ("b/x/y/1.2", "out/b/x/y/1.2.h5")
    files.clear()
    assert len(pickle.loads(pickle.dumps(database)).objects()) == 3


def keys(database):
    return [file.make_path("", "") for file in database.objects()]


def test_a_folder_lists_the_extensions_that_it_is_given(tmp_path):
    touch(tmp_path, "a/1.jpg", "a/2.HEIC", "a/3.heif", "a/4.hif", "a/5.avif", "a/6.wsq", "a/7.PNG", "a/8.nii.gz")
    assert keys(FolderDatabase(tmp_path)) == [f"a/{number}" for number in range(1, 8)]
    for extensions in (["JPG", ".png"], ("jpg", "png"), ".jpg, .Png"):
        assert keys(FolderDatabase(tmp_path, extensions=extensions)) == ["a/1", "a/7"]
    (scan,) = FolderDatabase(tmp_path, extensions=["gz", "nii.gz"]).objects()
    assert (scan.path, scan.make_path()) == ("a/8", "a/8.nii.gz")
    with pytest.raises(ValueError, match=r"extensions \.bmp\. It holds only other files: 1 \.jpg, 1 \.heic"):
        FolderDatabase(tmp_path, extensions="bmp")
    for extensions in ([], "", "*.jpg", [1], 1):
        with pytest.raises(ValueError, match="is not valid"):
            FolderDatabase(tmp_path, extensions=extensions)


def test_no_broken_link_hides_files(tmp_path):
    touch(tmp_path, "a/1.png")
    links = {".self": ".self", "self.png": "self.png", "x": "y", "y": "x", "gone.png": "nowhere", "in.png": "1.png/z"}
    for name, target in links.items():
        (tmp_path / "a" / name).symlink_to(target)
    (tmp_path / "b").symlink_to("unmounted/b")
    with pytest.raises(ValueError, match="4 of the links"):
        FolderDatabase(tmp_path)
    database = FolderDatabase(tmp_path, ignore=["self.*", "a/[xy]", "b"])
    assert keys(database) == ["a/1", "a/gone", "a/in"]
    with pytest.raises(LoadError, match="a link to nowhere, which is missing"):
        BioGenerator(database, database.objects()[1:2])


@pytest.mark.parametrize("annotation_file", ["a.json", "a.heic.json"])
def test_a_manifests_key_has_no_extension(tmp_path, annotation_file):
    (tmp_path / annotation_file).write_text('{"reye": [1, 2]}')
    database = manifest(tmp_path, "path,subject_id\na.heic,1\nb.WSQ,1\nc.jpg,1\n", annotations=tmp_path)
    assert keys(database) == ["a", "b", "c"]
    assert [file.path for file in pickle.loads(pickle.dumps(database.objects()))] == keys(database)
    assert list(map(database.annotations, database.objects())) == [{"reye": [1, 2]}, None, None]


def test_a_manifest_without_extensions(tmp_path):
    def load(row, **options):
        database = manifest(tmp_path, f"path,subject_id\n{row},1\n", **options)
        return [(data.shape, key) for data, _, key in BioGenerator(database, database.objects())()]

    Image.new("L", (3, 2)).save(tmp_path / "8.1.pgm")
    assert load("8.1", add_extension=".pgm") == load("8.1", add_extension="pgm") == [((2, 3), b"8.1")]
    with pytest.raises(LoadError, match=r"but there is .*8\.1\.pgm\. .*add_extension='\.pgm'"):
        load("8.1")
    for row, extension in (("8.1", "png"), ("8.1.pgm", "pgm"), ("8.1.jpg", None)):
        with pytest.raises(LoadError, match=r"but there is .*8\.1\.pgm\. Check the listed extension"):
            load(row, add_extension=extension)
    with pytest.raises(ValueError, match="Use one extension"):
        load("8.1", add_extension=[".pgm"])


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
        ("A title\nimage,subject\na.png,1\n", "line 2: .*'path'.*this line has image, subject"),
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


def test_a_manifests_root_columns_and_repeats(tmp_path):
    touch(tmp_path, "data/x")
    with pytest.raises(ValueError, match=r"a/1\.png twice, in lines 2 and 4"):
        manifest(tmp_path, CLEAN + "./a//1.png,007,dim\n")
    database = manifest(tmp_path, CLEAN + "a/1.png,007,dim\n", root=tmp_path / "data", allow_repeats=True)
    assert database.original_directory == str(tmp_path / "data")
    assert keys(database).count("a/1") == 2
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


@pytest.mark.parametrize(
    ("bona_fide", "attacks"),
    [
        (["+1"], ["-1"]),
        (["1"], ["-1"]),
        ([1], [-1]),
        ([1.0], [0.0]),
        (["1.0", "1,0", "1E+00"], ["0.0", "0"]),
        (["bonafide", "Bona Fide"], ["attack"]),
        (["real"], ["spoof"]),
        (["live", "genuine"], ["fake"]),
        (["y", "Y", "T"], ["n", "F"]),
    ],
)
def test_other_spellings_of_bona_fide_are_1_too(tmp_path, bona_fide, attacks):
    files = [sample(is_bonafide=value) for value in bona_fide + attacks]
    for fitted in (files, files[:1], files[-1:]):
        if len(fitted) == 1 and str(fitted[0].is_bonafide) in ("0", "1"):
            continue  # Such a map cannot know how the other class is spelled.
        labels = LabelMap.fit(fitted, by="is_bonafide")
        labels.save(tmp_path / "labels.json")
        for one in (labels, LabelMap.load(tmp_path / "labels.json")):
            assert (len(one), list(map(one, files))) == (2, [1] * len(bona_fide) + [0] * len(attacks))


@pytest.mark.parametrize(
    ("values", "named"),
    [(["1", "2"], "'2'"), (["1", "0", "-1"], "'-1'"), (["real", "print"], "'print'"), ([True, None], "None")],
)
def test_an_ambiguous_is_bonafide_is_named(values, named):
    with pytest.raises(ValueError, match=f"is_bonafide of 'k' is {named}"):
        LabelMap.fit([sample(is_bonafide=value) for value in values], by="is_bonafide")


def test_a_saved_map_keeps_its_labels(tmp_path, recwarn):
    def labels_of(classes, values):
        saved = {"format": "bob.bio.generator label map", "version": 1, "by": "is_bonafide", "unknown": -1}
        (tmp_path / "labels.json").write_text(json.dumps(saved | {"classes": classes}))
        labels = LabelMap.load(tmp_path / "labels.json")
        return [labels(sample(is_bonafide=value)) for value in values]

    assert labels_of([False, True], ["0", "1", "-1", "y"]) == [0, 1, -1, -1]
    assert labels_of(["attack", "real"], ["attack", "real"]) == [0, 1]
    assert not recwarn
    with pytest.warns(UserWarning, match=r"gives is_bonafide='\+1' the label 0"):
        assert labels_of(["+1", "-1"], ["+1", "-1"]) == [0, 1]
    with pytest.warns(UserWarning, match="gives is_bonafide=True the label 0"):
        assert labels_of([True, "-1"], ["1", "-1"]) == [0, 1]


def test_a_map_has_version_2_only_if_it_needs_its_spellings(tmp_path):
    for values, version in ((["0", "1"], 1), (["attack", "real"], 1), (["+1", "-1"], 2)):
        LabelMap.fit([sample(is_bonafide=value) for value in values], by="is_bonafide").save(tmp_path / "labels.json")
        assert json.loads((tmp_path / "labels.json").read_text())["version"] == version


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
