"""Patterns, folders of frames, plain lists, shards, combined databases, and the commands on all of those."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from archives import generator_of, png, record, stream_of, write_folder, write_recordio, write_tar, write_zip
from click.testing import CliRunner

from bob.bio.generator import (
    AnnotationCrop,
    Balanced,
    BioGenerator,
    CombinedDatabase,
    FolderDatabase,
    LabelMap,
    LoadImage,
    LoadVideo,
    ManifestDatabase,
    RecordIODatabase,
    TarDatabase,
)
from bob.bio.generator._cli.main import generator


@pytest.fixture(params=["folder", "zip"])
def root_of(request, tmp_path):
    """Makes a root that holds these files."""

    def make(contents):
        contents = contents if isinstance(contents, dict) else dict.fromkeys(contents, b"")
        return (write_folder if request.param == "folder" else write_zip)(tmp_path / "root", contents)

    return make


def test_a_patterns_fields_become_attributes(root_of):
    root = root_of(["Train/1_2_07_3.AVI", "Dev/6_1_21_1.avi", "Dev/6_1_21_1.txt", "Dev/cover.png"])
    files = FolderDatabase(root, pattern="{phone}_{session}_{subject_id}_{kind}.avi").objects()
    assert [(file.path, file.client_id, file.phone, file.kind) for file in files] == [
        ("Dev/6_1_21_1", "21", "6", "1"),
        ("Train/1_2_07_3", "07", "1", "3"),
    ]
    assert LabelMap.fit(files, by="kind").classes == ["1", "3"]
    files = FolderDatabase(root, pattern="{group}/{}_{}_{}_{kind:d}", extensions="avi").objects()
    assert [(file.group, file.kind) for file in files] == [("Dev", "1"), ("Train", "3")]
    with pytest.raises(ValueError, match=r"Dev/cover\.png does not fit pattern=.*extensions="):
        FolderDatabase(root, pattern="{phone}_{session}_{subject_id}_{kind}")


def test_a_name_that_fits_in_two_ways_is_refused(root_of):
    root = root_of(["Ann_Lee_0001.jpg", "Bo_0002.jpg"])
    with pytest.raises(ValueError, match=r"Ann_Lee_0001\.jpg fits .* in two ways"):
        FolderDatabase(root, pattern="{subject_id}_{shot}.jpg")
    files = FolderDatabase(root, pattern="{subject_id}_{shot:d}.jpg").objects()
    assert [file.client_id for file in files] == ["Ann_Lee", "Bo"]
    with pytest.raises(ValueError, match="has no identity"):
        LabelMap.fit(FolderDatabase(root, pattern="{name}_{shot:d}.jpg").objects())
    for pattern in ("*.jpg", "{a", "{path}.jpg", "{a:3d}.jpg", "{a.b}.jpg"):
        with pytest.raises(ValueError, match="is not valid"):
            FolderDatabase(root, pattern=pattern)


def test_only_a_sound_track_is_passed_over(root_of):
    names = ["x/a/1.wav", "x/b/1.flac", "y/a/1.wav", "y/a/1.mp4", "y/b/1.mp4", "z/a/v/1.png", "z/a/v/sound.wav"]
    root = root_of([*names, "covers/a/1.wav", "covers/a/1.jpg", "mixed/a/1.wav", "mixed/b/1.mp4"])
    assert [file.make_path() for file in FolderDatabase(root / "x").objects()] == ["a/1.wav", "b/1.flac"]
    assert [file.make_path() for file in FolderDatabase(root / "y").objects()] == ["a/1.mp4", "b/1.mp4"]
    assert [file.key for file in FolderDatabase(root / "z", frame_folders=True).objects()] == ["a/v"]
    for folder in ("covers", "mixed", "z"):
        with pytest.raises(ValueError, match=r"both recordings .*extensions='\.wav'"):
            FolderDatabase(root / folder)
    assert len(FolderDatabase(root / "mixed", extensions="wav mp4").objects()) == 2


def test_folders_of_frames(root_of, tmp_path):
    frames = {
        f"{who}/clip/{frame}.png": png(first + frame) for who, first in (("a", 0), ("b", 100)) for frame in range(12)
    }
    database = FolderDatabase(root_of(frames), frame_folders=True)
    assert [(file.path, file.client_id) for file in database.objects()] == [("a/clip", "a"), ("b/clip", "b")]
    for options in ({}, {"processes": 2}, {"cache": tmp_path / "cache"}):
        gen = generator_of(
            database, LoadVideo(color="gray", clip_length=6), True, shuffle=True, frame_keys=True, **options
        )
        assert {key: data[:, 0, 0].tolist() for data, _, key in gen()} == {
            f"{who}/clip_{start}".encode(): list(range(first + start, first + start + 6))
            for who, first in (("a", 0), ("b", 100))
            for start in (0, 6)
        }
    assert len(stream_of(database, None, True)) == 24
    assert len(pickle.loads(pickle.dumps(list(database.objects())))) == 2


def test_frames_of_two_kinds_are_not_mixed(root_of):
    root = root_of(["a/1.png", "a/1.jpg", "b/1.png"])
    with pytest.raises(ValueError, match=r"kinds \.jpg and \.png.*extensions="):
        FolderDatabase(root, frame_folders=True)
    assert len(FolderDatabase(root, frame_folders=True, pattern="{subject_id}", extensions="png").objects()) == 2


def manifest(tmp_path, text, **options):
    (tmp_path / "list.txt").write_bytes(text.encode())
    return [(file.make_path(), file.client_id) for file in ManifestDatabase(tmp_path / "list.txt", **options).objects()]


@pytest.mark.parametrize("extension", [".jpg", ""])
@pytest.mark.parametrize(
    "text",
    [
        "a/1.jpg 28\nb/2.jpg 07\n",
        "\ufeffa/1.jpg   28 \r\n\r\n b\\2.jpg\t07",
        "a/1.jpg,28\nb/2.jpg,07,\n",
        "a/1.jpg; 28\nb/2.jpg; 07\n",
        "image_id identity\r\na/1.jpg 28\r\nimage_id identity\r\nb/2.jpg 07\r\n",
        "2\nMy list\n\nFile Name,Person\na/1.jpg,28\nb/2.jpg,07\n",
        "# path identity\na/1.jpg 28\n# more\nb/2.jpg 07\n",
    ],
)
def test_a_list_without_a_header(tmp_path, text, extension):
    rows = manifest(tmp_path, text.replace(".jpg", extension), columns=["path", "subject_id"])
    assert rows == [(f"a/1{extension}", "28"), (f"b/2{extension}", "07")]


def test_a_first_line_that_could_be_a_row_is_not_dropped_in_silence(tmp_path):
    with pytest.raises(ValueError, match=r"line 1: .*'x' does not look like the other paths.*start it with #"):
        manifest(tmp_path, "x 1\na/1 2\nb/2 3\n", columns=["path", "subject"])
    assert manifest(tmp_path, "# x 1\na/1 2\nb/2 3\n", columns=["path", "subject"]) == [("a/1", "2"), ("b/2", "3")]
    assert manifest(tmp_path, "My own list\nfile id\nx 1\ny 2\n", columns=["path", "subject"]) == [
        ("x", "1"),
        ("y", "2"),
    ]


def test_other_columns(tmp_path):
    assert manifest(tmp_path, "my face.png\nb.png\n", columns=["path"]) == [("my face.png", None), ("b.png", None)]
    assert manifest(tmp_path, "path\na.png\n") == manifest(tmp_path, "x,path\n1,a.png\n") == [("a.png", None)]
    assert manifest(tmp_path, '9 "a b.png" 1\n', columns=[None, "Path", "subject"]) == [("a b.png", "1")]
    assert manifest(tmp_path, "+1,1_1\n-1,1_2\n", columns="is_bonafide, path", add_extension="avi")[1] == (
        "1_2.avi",
        None,
    )
    for text in ("Title\nImage ID,Who\na.png,1\n", "image_id   who\na.png 1\n"):
        assert manifest(tmp_path, text, columns={"image_id": "path", "WHO": "subject_id"}) == [("a.png", "1")]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("a.jpg 1\n", None, "line 1: .*a list with no header, pass columns="),
        ("a b.jpg 1\nc.jpg 2\nd.jpg 2\n", ["path", "subject"], "line 1: it has 3 cells, columns= 2"),
        ("a.jpg 1 x\nb.jpg 2\nc.jpg 2 y\n", ["path", "subject", "kind"], "line 2: it has 2 cells"),
        ("a.jpg 1 1\nb.jpg 2 2\n", ["path", "subject"], "line 1: it has 3 cells, columns= 2. Name each column"),
        ("a.jpg 1\nb.jpg 2\n", ["path", "kind", "age"], "line 1: it has 2 cells, columns= 3"),
        ("path,who,subject_id\na.jpg,A,7\n", {"who": "client_id"}, "both 'subject_id' and 'who' would be the identity"),
        ("path,crop\na.jpg,b.jpg\n", {"crop": "filename"}, "both 'path' and 'crop' would be the path"),
        ("a.jpg 1\n", ["file", "subject"], "one of them 'path'"),
        ("image,person\na.jpg,1\n", {"image": "path", "who": "subject"}, "'who'.*this line has image, person"),
    ],
)
def test_a_list_that_cannot_be_read(tmp_path, text, columns, message):
    with pytest.raises(ValueError, match=message):
        manifest(tmp_path, text, columns=columns)


def test_a_renamed_identity_replaces_the_tables_own(tmp_path):
    text = "path,who,client_id\na.jpg,A,7\n"
    assert manifest(tmp_path, text, columns={"who": "subject_id"}) == [("a.jpg", "A")]
    text = "path,who,subject_id\na.jpg,A,7\n"
    assert manifest(tmp_path, text, columns={"who": "client_id", "subject_id": "number"}) == [("a.jpg", "A")]


def test_rows_keep_their_types(tmp_path):
    write_folder(tmp_path, {"a.png": png(1), "b.png": png(2)})
    rows = [{"Path": Path("a.png"), "subject_id": 7, "age": 30.5}, {"Path": "b.png", "subject_id": 8.0}]
    database = ManifestDatabase.from_rows(iter(rows), tmp_path)
    assert [(file.path, file.client_id, file.age) for file in database.objects()] == [
        ("a", "7", 30.5),
        ("b", "8", None),
    ]
    assert [data[0] for _, data, _, _ in stream_of(database)] == [1, 2]
    for bad, message in (([], "takes a DataFrame"), ([{"a": 1}], "need a 'path'"), ([*rows, {"Path": "c"}], "Row 2")):
        with pytest.raises(ValueError, match=message):
            ManifestDatabase.from_rows(bad)


def shard(path, first, count=3, **more):
    contents = {}
    for number in range(first, first + count):
        fields = json.dumps({"age": number, "eyes": [1, 2], **more}).encode()
        contents |= {f"{number}.cls": b"%d\n" % (number % 2), f"{number}.png": png(number), f"{number}.json": fields}
    return write_tar(path, contents | {"._0.png": b"junk", "README": b"!"})


def test_shards_by_list_glob_and_braces(tmp_path):
    paths = [shard(tmp_path / "train-09.tar", 0), shard(tmp_path / "train-10.tar", 3, light="dim")]
    for shards in (
        paths,
        tmp_path,
        tmp_path / "train-*.tar",
        f"{tmp_path}/train-{{09..10}}.tar",
        [f"{tmp_path}/train-{{09,10}}.tar"],
    ):
        database = TarDatabase(shards)
        assert [(data[0], label, key) for _, data, label, key in stream_of(database)] == [
            (n, n % 2, b"%d" % n) for n in range(6)
        ]
    files = database.objects()
    assert [(file.cls, file.age, file.eyes, file.light) for file in files[2:4]] == [
        ("0", 2, [1, 2], None),
        ("1", 3, [1, 2], "dim"),
    ]
    assert LabelMap.fit(files, by="eyes").classes == [(1, 2)]
    assert TarDatabase(paths, identity="age").objects()[4].client_id == "4"
    assert TarDatabase(paths, identity=None).objects()[4].client_id is None
    assert stream_of(database, shuffle=Balanced(by="light"), processes=2) == stream_of(
        database, files=list(files), shuffle=Balanced(by="light")
    )
    with pytest.raises(ValueError, match=r"no 'person'.*cls"):
        TarDatabase(paths, identity="person")
    with pytest.raises(FileNotFoundError, match=r"no shard .*train-11\.tar"):
        TarDatabase(f"{tmp_path}/train-{{09..11}}.tar")
    with pytest.raises(ValueError, match="names one twice"):
        TarDatabase([*paths, paths[0]])


def test_odd_shards(tmp_path):
    twins = TarDatabase([shard(tmp_path / "a.tar", 0, 1), shard(tmp_path / "b.tar", 0, 1)])
    assert [file.path for file in twins.objects()] == ["a/0", "b/0"]
    contents = {"1.mask.png": png(9), "1.png": png(1), "1.cls": b"1", "1.pyd": pickle.dumps(1), "README.md": b"!"}
    (file,) = TarDatabase(write_tar(tmp_path / "odd.tar", contents)).objects()
    assert (file.read_bytes(), hasattr(file, "pyd")) == (png(1), False)
    (mask,) = TarDatabase(tmp_path / "odd.tar", extensions="mask.png").objects()
    assert (mask.read_bytes(), mask.key) == (png(9), "1")
    for more, problem in {"2.cls": "its sample 2 has no image", "1.wav": "its sample 1 has several files"}.items():
        with pytest.raises(ValueError, match=rf"{problem}.*extensions='\.png'"):
            TarDatabase(write_tar(tmp_path / "more.tar", contents | {more: b"1"}))
        assert [file.read_bytes() for file in TarDatabase(tmp_path / "more.tar", extensions="png").objects()] == [
            png(1)
        ]
    with pytest.raises(ValueError, match=r"bad\.tar: its member 1\.json is not valid"):
        TarDatabase(write_tar(tmp_path / "bad.tar", {"1.png": png(1), "1.json": b"{"}))
    with pytest.raises(ValueError, match="compressed with xz"):
        TarDatabase(write_tar(tmp_path / "a.tar.xz", contents, "w:xz"))


def test_a_folder_of_shards_loses_none_in_silence(tmp_path, caplog):
    shard(tmp_path / "0.tar", 0)
    shard(tmp_path / "1.TAR", 3)
    write_folder(tmp_path, dict.fromkeys(["0.tar.gz", "0.tar.md5", "._0.tar", "all.tar.sha256"], b"junk"))
    assert (len(TarDatabase(tmp_path).objects()), caplog.text) == (6, "")
    write_folder(tmp_path, {"more/2.tar": b""})
    with pytest.raises(ValueError, match=f"in its folders, such as {tmp_path}/more/2.tar"):
        TarDatabase(tmp_path)
    for name in ("3.tar.xz", "3.tgz.part", "3.tar.part"):
        (tmp_path / name).touch()
        with pytest.raises(ValueError, match=f"{name} is a shard that is unfinished, or compressed"):
            TarDatabase(tmp_path)
        assert len(TarDatabase(tmp_path / "*.tar").objects()) == 3
        (tmp_path / name).unlink()


def test_a_sample_with_no_clear_identity_gets_none(tmp_path, caplog):
    identities = {"a": 1, "b": "1", "c": "", "d": None, "v": 2}
    contents = {f"{name}.png": png(1) for name in identities}
    contents |= {f"{name}.json": json.dumps({"who": who, "age": 9}).encode() for name, who in identities.items()}
    path = write_tar(tmp_path / "0.tar", contents | {"v.other.json": b'{"who": 3}'})
    files = TarDatabase(path, identity="who").objects()
    assert [(file.client_id, file.age) for file in files] == [("1", 9), ("1", 9), (None, 9), (None, 9), (None, 9)]
    assert (
        f"'who' is missing or empty in 3 of the samples, so they have no identity. The first is {path}/c" in caplog.text
    )
    assert LabelMap.fit(files[:2]).classes == ["1"]
    with pytest.raises(ValueError, match="has no identity"):
        LabelMap.fit(files)
    result = CliRunner().invoke(generator, ["check", str(path), "--identity", "who"])
    assert (result.exit_code, "Files with no identity (3)" in result.output) == (1, True)
    assert CliRunner().invoke(generator, ["check", str(path), "--identity", "none"]).exit_code == 0


def test_a_download_that_is_given_to_the_wrong_reader(tmp_path):
    for name, advice in (("0.tar", "use TarDatabase"), ("a.zip", "give it as the root"), ("a.rec", "RecordIODatabase")):
        with pytest.raises(ValueError, match=advice):
            FolderDatabase(write_folder(tmp_path / name[-3:], {name: b""}))
    with pytest.raises(FileNotFoundError, match=r"not read inside an archive, so unpack it"):
        RecordIODatabase(write_zip(tmp_path / "b.zip", {"train.rec": b""}) / "train.rec")


def test_combined_databases_keep_their_files_apart(tmp_path, recwarn):
    write_folder(tmp_path / "notes", {"1/1.json": b'{"topleft": [0, 0], "bottomright": [2, 3]}'})
    folder = FolderDatabase(write_folder(tmp_path / "folder", {"1/1.png": png(1)}), tmp_path / "notes")
    archive = FolderDatabase(write_zip(tmp_path / "b.zip", {f"{n % 2}/{n}.png": png(10 + n) for n in range(5)}))
    combined = CombinedDatabase({"small": (folder, folder.objects()), "large": archive})
    files = combined.objects()
    assert [(file.domain, file.key, file.client_id) for file in files[::4]] == [
        ("small", "small/1/1", "small/1"),
        ("large", "large/1/1", "large/1"),
    ]
    assert LabelMap.fit(files).classes == LabelMap.fit(list(files)).classes == ["large/0", "large/1", "small/1"]
    balanced = Balanced(by="domain", records=10)
    expected = stream_of(combined, files=list(files), shuffle=balanced)
    assert [(data[0], label) for _, data, label, key in expected if key.startswith(b"small/")] == [(1, 2)] * 5
    for options in ({}, {"processes": 2}, {"cache": tmp_path / "cache"}):
        assert stream_of(combined, shuffle=balanced, **options) == expected
    assert generator_of(combined).state_dict() == generator_of(combined, files=list(files)).state_dict()
    assert generator_of(combined).lookup("large/1/1")[0] == files[4]
    assert stream_of(combined, LoadImage(crop=AnnotationCrop()), files=files[:1])[0][0] == (2, 3)
    own = BioGenerator(combined, files[:2], lambda database, file: f"{file.domain} {database.original_directory}")
    assert [data for data, _, _ in own()] == [f"small {tmp_path}/folder", f"large {tmp_path}/b.zip"]
    assert not recwarn
    for bad in ([], {"a/b": folder}, {"a": (folder, [])}, {"a": "folder"}, {"a": (combined, files)}):
        with pytest.raises((TypeError, ValueError), match=r"domain|takes a dict"):
            CombinedDatabase(bad)


def test_photos_and_videos_in_one_stream(tmp_path, videos):
    photos = RecordIODatabase(write_recordio(tmp_path / "train.rec", {1: record(0, png(77))}))
    combined = CombinedDatabase({"photos": photos, "videos": (videos, videos.objects()[:2])})
    gen = generator_of(combined, LoadVideo(8), True, shuffle=Balanced(by="domain", records=8))
    frames, _, keys = next(gen.batches(8))
    assert frames.shape == (8, 3, 8, 8)
    assert np.array_equal(frames[keys == b"photos/1"], np.full((4, 3, 8, 8), 77))


def test_the_commands_take_every_kind(tmp_path, monkeypatch):
    def run(line):
        result = CliRunner().invoke(generator, line.split())
        return result.exit_code, result.output

    monkeypatch.chdir(tmp_path)
    faces = {f"{n % 2}_{n}.png": png(n) for n in range(4)}
    write_zip(tmp_path / "flat.zip", faces)
    write_tar(tmp_path / "frames.tar", {f"train/{n % 2}/{n}.png": png(50 + n) for n in range(4)})
    write_recordio(tmp_path / "train.rec", {n: record(n % 2, png(3 + n)) for n in range(4)})
    shard(tmp_path / "s-0.tar", 20, 4)
    Path("list.txt").write_text("".join(f"{name} {name[0]}\n" for name in faces))
    Path("both.py").write_text(
        "from bob.bio.generator import *\ndatabase = CombinedDatabase({'a': TarDatabase('s-0.tar')})"
    )
    for source in (
        "flat.zip --pattern {subject_id}_{}.png",
        "frames.tar/train --extensions png",
        "frames.tar/train --frame-folders",
        "train.rec",
        "s-*.tar",
        "s-0.tar --identity cls",
        "list.txt --root flat.zip --columns path,subject_id",
        "both.py",
    ):
        status, output = run(f"inspect {source} --json --preview sheet.png")
        assert (status, json.loads(output)["records"], json.loads(output)["identities"]) == (0, 4, 2), output
        assert run(f"check {source}")[0] == run(f"cache {source} --cache cache")[0] == 0
    status, output = run("check train.rec --against flat.zip --pattern {subject_id}_{}.png")
    assert status == 1
    assert "Identities in both sets (2)" in output
    assert f"Identical files in both sets (1):\n  '0' ({tmp_path}/train.rec/0) and '1_3'" in output
    write_folder(tmp_path / "plain", {"1/a.png": png(90), "7/a.png": png(91)})
    assert "Identities in both sets (1)" in run("check s-0.tar --identity cls --against plain")[1]
    assert "frames.tar have no 'cls'" in run("check s-0.tar --identity cls --against frames.tar")[1]
    assert "labels      none" in run("inspect s-0.tar --identity none")[1]
    assert run("inspect train.rec --pattern x") == (2, "Error: --pattern is for a folder, and train.rec is RecordIO.\n")
