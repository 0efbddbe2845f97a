"""`annotate` and its command, with an annotator whose answers are known."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest
from click.testing import CliRunner
from media import box, cut_off, damage_frame, write_json, write_numbered, write_video
from PIL import Image
from spots import BLUE, GREEN, RED, find_squares, save_scenes, scene, walking, written
from streams import python_command

from bob.bio.generator import (
    AnnotationCrop,
    BioGenerator,
    CombinedDatabase,
    FolderDatabase,
    LoadError,
    LoadImage,
    LoadVideo,
    ManifestDatabase,
    YuNet,
    annotate,
)
from bob.bio.generator._cli.main import generator


@pytest.fixture
def run_on(tmp_path):
    """Saves some files, and annotates all that are there."""

    def run(files=(), annotator=find_squares, **options):
        for name in files:
            save_scenes(tmp_path / "data/id" / name, files[name])
        database = FolderDatabase(tmp_path / "data")
        return annotate(database, database.objects(), annotator, tmp_path / "notes", **options)

    return run


@pytest.fixture
def followed(run_on, tmp_path):
    """The colour that is annotated in each frame of a video."""

    def follow(scenes, **options):
        run_on({"v.mp4": scenes}, **options)
        return [face and face["colour"] for face in written(tmp_path / "notes")["id/v.mp4.json"].values()]

    return follow


def keys(biofiles):
    return [biofile.path for biofile in biofiles]


def test_the_loaders_find_and_crop_what_was_written(run_on, tmp_path, capsys):
    report = run_on({"v.mp4": walking(9), "i.png": scene((RED, 5, 9, 10), (GREEN, 20, 50, 30))})
    assert (report.written, report.kept, report.no_face, report.gaps, report.failed) == (2, 0, [], [], [])
    assert "Annotating: 100%" in capsys.readouterr().err
    (tmp_path / "m.csv").write_text("path,subject_id\nid/i.png,1\nid/v.mp4,1\n")
    for database in (
        FolderDatabase(tmp_path / "data", tmp_path / "notes"),
        ManifestDatabase(tmp_path / "m.csv", tmp_path / "data", tmp_path / "notes"),
    ):
        image, video = database.objects()
        assert np.array_equal(
            LoadImage(crop=AnnotationCrop(), layout="HWC")(database, image), [[[0, 255, 0]] * 30] * 30
        )
        frames = LoadVideo(crop=AnnotationCrop(missing="raise"))(database, video)
        assert frames.shape == (9, 3, 20, 20) and frames[:, RED].min() == 255
        assert LoadVideo(crop=AnnotationCrop())(database, image).shape == (1, 3, 30, 30)


@pytest.mark.parametrize(("count", "every", "calls"), [(11, 1, 11), (11, 4, 4), (9, 4, 3), (5, 99, 2), (1, 3, 1)])
def test_every_nth_frame_is_searched_and_the_others_are_interpolated(run_on, tmp_path, count, every, calls):
    shown = []
    run_on({"v.mp4": walking(count)}, lambda image: shown.append(image) or find_squares(image), every=every)
    expected = {str(frame): {**box(8, 2 * frame, 20, 20), "colour": RED} for frame in range(count)}
    assert written(tmp_path / "notes") == {"id/v.mp4.json": expected}
    assert len(shown) == calls


def test_nothing_is_interpolated_across_a_miss(followed):
    scenes = walking(13)
    scenes[6] = scene()
    assert followed(scenes, every=3) == [RED] * 4 + [None] * 5 + [RED] * 4


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("in_front", [False, True])
def test_it_stays_on_the_first_largest_face_when_two_cross(followed, in_front, every):
    squares = [[(GREEN, 10, 4 * n, 30), (RED, 8, 140 - 4 * n, 26 + n // 3)] for n in range(36)]
    colours = followed([scene(*(pair[::-1] if in_front else pair)) for pair in squares], every=every)
    assert set(colours) == ({GREEN} if in_front else {GREEN, None})
    assert colours[:10] + colours[-8:] == [GREEN] * 18


def test_it_takes_no_one_else_when_the_person_leaves_and_knows_them_again(followed):
    bystander, stranger = (RED, 40, 100, 20), (BLUE, 0, 0, 30)
    scenes = [scene((GREEN, 0, 0, 30), bystander)] * 3 + [scene(bystander)] * 30 + [scene(stranger, bystander)] * 3
    scenes += [scene((GREEN, 20, 150, 30), stranger)] * 3
    assert followed([scene(), *scenes]) == [None] + [GREEN] * 3 + [None] * 33 + [GREEN] * 3


def test_a_face_that_is_reported_twice_is_not_lost(followed):
    assert followed(walking(8), annotator=lambda image: 2 * find_squares(image)) == [RED] * 8


def test_an_annotator_may_give_only_points(run_on, tmp_path):
    run_on({"v.mp4": walking(5)}, lambda image: {"tip": find_squares(image)[0]["topleft"], "pose": "up"}, every=4)
    assert written(tmp_path / "notes")["id/v.mp4.json"]["1"] == {"tip": [8, 2], "pose": "up"}


@pytest.mark.parametrize("nothing", [None, {}, [], [None], box(0, 0, 0, 0), {"reye": [np.nan] * 2}, {"reye": None}])
def test_files_with_no_face_are_reported_in_each_run(run_on, tmp_path, caplog, nothing):
    files = {"dark.png": scene(), "dark.mp4": [scene()] * 2, "half.mp4": [*walking(2), scene()]}
    for kept in (0, 3):
        report = run_on(files, lambda image: find_squares(image) or nothing)
        assert (report.kept, keys(report.no_face)) == (kept, ["id/dark"] * 2)
        assert [(biofile.path, frames) for biofile, frames in report.gaps] == [("id/half", 1)]
    assert "No face was found in 2 of the files. The first is 'id/dark'" in caplog.text
    database = FolderDatabase(tmp_path / "data", tmp_path / "notes")
    with pytest.raises(LoadError, match=r"id/dark.*no face in any frame.*on_error='skip'"):
        LoadVideo(crop=AnnotationCrop())(database, database.objects()[0])


def test_a_users_annotations_are_neither_overwritten_nor_hidden(run_on, tmp_path):
    own = {"id/a.json": box(1, 1, 5, 5), "id/b.png.json": box(2, 2, 5, 5)}
    for name, content in own.items():
        write_json(tmp_path / "notes" / name, content)

    def meanwhile(image):
        write_json(tmp_path / "notes/id/c.json", box(3, 3, 5, 5))
        return find_squares(image)

    report = run_on(dict.fromkeys(["a.png", "b.png", "c.png"], walking(1)[0]), meanwhile)
    assert written(tmp_path / "notes") == {**own, "id/c.json": box(3, 3, 5, 5)}
    assert (report.written, report.kept) == (0, 3)
    assert len(list((tmp_path / "notes/id").iterdir())) == 3
    (tmp_path / "notes/id/a.json").write_text("{")
    assert "a.json is there already, but is not JSON" in run_on().failed[0][1]
    assert (tmp_path / "notes/id/a.json").read_text() == "{"


def tops(folder):
    found = written(folder).values()
    return [(one if "topleft" in one else one["0"])["topleft"][0] for one in found]


@pytest.mark.parametrize("container", [None, "zip", "tar"])
@pytest.mark.parametrize("name", ["{}.bmp", "{}.mp4", "{}/0.bmp"])
def test_its_own_annotations_are_renewed_for_a_replaced_file_only(tmp_path, name, container):
    def run(**top_of):
        for stem, top in top_of.items():
            path = tmp_path / "data/id" / name.format(stem)
            save_scenes(path, walking(2, top) if name.endswith("mp4") else walking(1, top)[0])
            os.utime(path, (1e9, 1e9))
        root = shutil.make_archive(tmp_path / "all", container, tmp_path / "data") if container else tmp_path / "data"
        database = FolderDatabase(root, frame_folders="/" in name)
        report = annotate(database, database.objects(), find_squares, tmp_path / "notes")
        return report.written, report.kept, report.replaced, tops(tmp_path / "notes")

    save_scenes(tmp_path / "data/other" / name.format("c"), walking(2) if name.endswith("mp4") else walking(1)[0])
    assert run(a=1, b=2) == (3, 0, 0, [1, 2, 8])
    assert run(a=30, b=2) == (1, 2, 1, [30, 2, 8])
    assert run() == (0, 3, 0, [30, 2, 8])


def test_a_replaced_file_keeps_annotations_that_are_not_ours(run_on, tmp_path):
    names = ["edited.png", "later.png", "unknown.png"]
    run_on(dict.fromkeys(names, walking(1, top=1)[0]))
    write_json(tmp_path / "notes/id/edited.png.json", box(2, 2, 5, 5))
    receipt = tmp_path / "notes/id/.later.png.src"
    receipt.write_text(json.dumps({**json.loads(receipt.read_text()), "version": 2}))
    (tmp_path / "notes/id/.unknown.png.src").unlink()
    assert not run_on().failed
    report = run_on(dict.fromkeys(names, walking(1, top=30)[0]))
    assert (report.written, report.kept, tops(tmp_path / "notes")) == (0, 2, [2, 1, 1])
    assert ["edited.png.json has been edited" in why for _, why in report.failed] == [True]
    (tmp_path / "notes/id/.edited.png.src").unlink()
    assert run_on().kept == 3


def test_a_file_that_was_replaced_by_a_damaged_one_loses_its_annotations(run_on, tmp_path):
    run_on({"a.png": walking(1)[0]})
    cut_off(tmp_path / "data/id/a.png")
    assert len(run_on().failed) == 1 and not written(tmp_path / "notes")


def test_a_copy_keeps_the_annotations_and_another_database_does_not_replace_them(run_on, tmp_path):
    run_on({"a.png": walking(1, top=1)[0]})
    shutil.copytree(tmp_path / "data", tmp_path / "copy")
    save_scenes(tmp_path / "other/id/a.png", walking(1, top=30)[0])
    copy, other = (
        annotate(None, FolderDatabase(tmp_path / name).objects(), find_squares, tmp_path / "notes")
        for name in ("copy", "other")
    )
    assert (copy.kept, tops(tmp_path / "notes")) == (1, [1])
    assert "made from another file of the same key" in other.failed[0][1]


def test_a_receipt_of_version_1_is_understood(run_on, tmp_path):
    write_json(path := tmp_path / "notes/id/a.png.json", box(1, 1, 5, 5))
    receipt = {
        "version": 1,
        "annotations": hashlib.sha256(path.read_bytes()).hexdigest(),
        "content": hashlib.sha256(b"an older picture").hexdigest(),
        "stamp": None,
        "location": hashlib.sha256(b'"../data/id/a.png"').hexdigest(),
    }
    write_json(path.with_name(".a.png.src"), receipt)
    assert run_on({"a.png": walking(1)[0]}).replaced == 1


def test_files_with_one_key_get_annotations_of_their_own(run_on, tmp_path):
    run_on({"a.bmp": scene((RED, 0, 0, 11))})
    run_on({"a.png": scene((RED, 0, 0, 12)), "a.bmp.png": scene((RED, 0, 0, 13))})
    database = FolderDatabase(tmp_path / "data", tmp_path / "notes")
    assert [LoadImage(crop=AnnotationCrop())(database, one).shape[1] for one in database.objects()] == [11, 13, 12]
    write_json(tmp_path / "notes/id/b.json", box(1, 1, 5, 5))
    report = run_on({"b.png": scene(), "b.bmp": scene()})
    assert ["b.json may be its annotations, or those of another" in why for _, why in report.failed] == [True, True]


def test_two_databases_cannot_share_a_folder_but_a_file_may_be_listed_twice(tmp_path):
    for name in ("one", "two"):
        save_scenes(tmp_path / name / "id/a.png", walking(1)[0])
    one, two = (FolderDatabase(tmp_path / name).objects() for name in ("one", "two"))
    with pytest.raises(ValueError, match=r"different files, but the annotations of both would be id/a\.png\.json"):
        annotate(None, one + two, find_squares, tmp_path / "notes")
    report = annotate(None, one + FolderDatabase(tmp_path / "one").objects(), find_squares, tmp_path / "notes")
    assert (report.written, report.kept) == (1, 0)


def test_archives_folders_of_frames_and_combined_databases(tmp_path):
    for identity in "12":
        save_scenes(tmp_path / f"zipped/{identity}/a.mp4", walking(3, top=1))
    archive = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path / "zipped")
    for number, frame in zip((9, 10, 11), walking(3, top=2), strict=True):
        save_scenes(tmp_path / f"frames/id/a/{number}.png", frame)

    def combined(notes):
        zipped = FolderDatabase(archive, notes and notes / "zip")
        frames = FolderDatabase(tmp_path / "frames", notes and notes / "frames", frame_folders=True)
        return CombinedDatabase({"zip": zipped, "frames": frames})

    database = combined(None)
    assert annotate(database, database.objects(), find_squares, tmp_path / "notes").written == 3
    assert list(written(tmp_path / "notes")) == ["frames/id/a.json", "zip/1/a.mp4.json", "zip/2/a.mp4.json"]
    database = combined(tmp_path / "notes")
    gen = BioGenerator(database, database.objects(), LoadVideo(crop=AnnotationCrop()), multiple_samples=True)
    assert [(data.shape, data[RED].min()) for data, _, _ in gen()] == [((3, 20, 20), 255)] * 9


def test_no_key_leads_out_of_the_folder(tmp_path):
    save_scenes(tmp_path / "a.png", walking(1)[0])
    (tmp_path / "root").mkdir()
    (tmp_path / "m.csv").write_text(f"path,subject_id\n../a.png,1\n{tmp_path}/a.png,1\n")
    database = ManifestDatabase(tmp_path / "m.csv", tmp_path / "root")
    report = annotate(database, database.objects(), find_squares, tmp_path / "notes")
    assert ["leads out of" in why for _, why in report.failed] == [True]
    assert [name.split("/")[0] for name in written(tmp_path)] == ["notes"]
    database = ManifestDatabase(tmp_path / "m.csv", tmp_path / "root", tmp_path / "notes")
    assert database.annotations(database.objects()[1])["topleft"] == [8, 0]


def test_files_that_do_not_load_get_no_annotations_and_stop_no_others(run_on, tmp_path, caplog):
    cut_off(write_numbered(tmp_path / "data/id/cut.mp4", 12))
    damage_frame(write_numbered(tmp_path / "data/id/spoilt.mp4", 12), 9)
    (tmp_path / "data/id/empty.png").touch()
    report = run_on({"z.mp4": walking(3), "y" * 250 + ".png": scene()})
    assert "over 255 bytes long" in report.failed.pop()[1]
    assert keys(biofile for biofile, _ in report.failed) == ["id/cut", "id/empty", "id/spoilt"]
    assert all(why.startswith(f"Cannot load '{biofile.path}'") for biofile, why in report.failed)
    assert list(written(tmp_path / "notes")) == ["id/z.mp4.json"]
    assert "4 of the files could not be annotated" in caplog.text


def test_a_run_that_is_killed_while_it_writes_goes_on(run_on, tmp_path):
    for number in range(5):
        save_scenes(tmp_path / f"data/id/{number}.mp4", walking(3, top=number))
    code = """
        import os, sys
        from spots import find_squares
        from bob.bio.generator import FolderDatabase, annotate
        calls = []
        os.fsync = lambda file: calls.append(file) or len(calls) < 3 or (os.ftruncate(file, 9), os.kill(os.getpid(), 9))
        annotate(None, FolderDatabase(sys.argv[1]).objects(), find_squares, sys.argv[2])
    """
    killed = subprocess.run(python_command(code, tmp_path / "data", tmp_path / "notes"), check=False)
    assert killed.returncode == -signal.SIGKILL
    assert len(written(tmp_path / "notes")) == 2
    report = run_on()
    assert (report.written, report.kept) == (3, 2)
    assert [video["2"]["topleft"] for video in written(tmp_path / "notes").values()] == [[top, 4] for top in range(5)]


def test_an_annotator_sees_one_frame_at_a_time_in_order_on_the_callers_thread(run_on, monkeypatch):
    monkeypatch.setattr("bob.bio.generator._annotate.run.auto_threads", lambda: 3)
    monkeypatch.setattr("bob.bio.generator._annotate.read_ahead._FRAMES_AHEAD", 2)
    seen = []

    def annotator(image):
        seen.append((threading.get_ident(), *find_squares(image)[0]["topleft"]))

    run_on({f"{top:02}.mp4": walking(4, top) for top in range(30)}, annotator)
    assert seen == [(threading.get_ident(), top, 2 * frame) for top in range(30) for frame in range(4)]


def test_points_count_in_the_upright_picture(run_on, tmp_path):
    (tmp_path / "data/id").mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(scene((RED, 8, 40, 20))).save(tmp_path / "data/id/i.png", exif=exif)
    turn = lambda container, stream: stream.set_display_rotation(90)  # noqa: E731
    write_video(tmp_path / "data/id/v.mp4", walking(3), "libx264rgb", {"qp": "0"}, pixel_format="rgb24", setup=turn)
    run_on()
    database = FolderDatabase(tmp_path / "data", tmp_path / "notes")
    for biofile, loader in zip(database.objects(), (LoadImage, LoadVideo), strict=True):
        assert loader()(database, biofile).shape[-2:] == (192, 64)
        assert loader(crop=AnnotationCrop())(database, biofile)[..., RED, :, :].min() == 255


def test_arrays_may_be_images_or_videos(run_on, tmp_path):
    (tmp_path / "data/id").mkdir(parents=True)
    frames = np.transpose(walking(4), (0, 3, 1, 2))
    np.save(tmp_path / "data/id/i.npy", frames[3])
    np.save(tmp_path / "data/id/v.npy", frames)
    run_on()
    image, video = written(tmp_path / "notes").values()
    assert image == video["3"] and list(video) == list("0123")


def test_a_video_may_change_its_size(run_on, tmp_path):
    parts = [write_video(tmp_path / f"{n}.h264", [scene(shape=(32 * n, 64))] * 2).read_bytes() for n in (1, 2)]
    (tmp_path / "v.h264").write_bytes(b"".join(parts))
    shapes = []
    annotate(None, [tmp_path / "v.h264"], lambda image: shapes.append(image.shape[1]), tmp_path / "notes")
    assert shapes == [32, 32, 64, 64]


@pytest.mark.parametrize(
    ("annotator", "error", "message"),
    [
        (lambda image: 1 / 0, ZeroDivisionError, "by zero"),
        (lambda image: next(iter(())), RuntimeError, "StopIteration"),
        (lambda image: np.zeros((1, 4)), TypeError, "returned array.*Return a dict"),
        (lambda image: {"x": 1, "y": 2}, ValueError, "has no point"),
        (lambda image: {**box(1, 1, 9, 9), "mask": object()}, TypeError, "JSON cannot hold"),
        (lambda image: box(9, 9, -5, 5), ValueError, "reversed"),
        (lambda image: box(0.1, 0.1, 0.5, 0.5), ValueError, "look like fractions"),
    ],
)
def test_a_faulty_annotator_stops_the_run(run_on, tmp_path, annotator, error, message):
    with pytest.raises(error, match=message) as raised:
        run_on({"v.mp4": walking(2)}, annotator)
    assert "frame 0 of 'id/v'" in str(raised.value) + str(getattr(raised.value, "__notes__", ""))
    assert not written(tmp_path / "notes")


def test_bad_arguments(run_on, tmp_path):
    with pytest.raises(ValueError, match="every=0"):
        run_on({"i.png": scene()}, every=0)
    with pytest.raises(TypeError, match="annotator='mtcnn' is not valid"):
        run_on(annotator="mtcnn")
    with pytest.raises(TypeError, match="is the class YuNet"):
        run_on(annotator=YuNet)
    with pytest.raises(ValueError, match="biofiles is empty"):
        annotate(None, [], find_squares, tmp_path)
    with pytest.raises(FileNotFoundError, match="face_detection_yunet"):
        YuNet(tmp_path / "none.onnx")
    with pytest.raises(ValueError, match="is not a YuNet model"):
        YuNet(tmp_path / "data/id/i.png")


def command(*arguments, code=0):
    result = CliRunner().invoke(generator, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def test_the_command(tmp_path):
    save_scenes(tmp_path / "data/id/v.mp4", [*walking(4), scene()])
    save_scenes(tmp_path / "data/id/w.mp4", [scene()])
    (tmp_path / "data/id/x.mp4").touch()
    (config := tmp_path / "config.py").write_text("from spots import find_squares as annotator")
    sources = tmp_path / "data", config, "--output", tmp_path / "notes"
    assert "--yunet MODEL.onnx, or set annotator" in command("annotate", sources[0], *sources[2:], code=2)
    output = command("annotate", *sources, "--every", 2, "--threads", 2, code=1)
    for line in ("No face (1 file):\n  'id/w'", "v.mp4): 2 frames", "Cannot load 'id/x'", "Annotated 2 files"):
        assert line in output
    config.write_text(config.read_text() + "\non_error = 'skip'")
    assert "2 were there already, 1 show no face, and 1 failed" in command("annotate", *sources)


def test_the_command_follows_the_loaders_source_and_orientation(tmp_path):
    save_scenes(tmp_path / "data/id/v.mp4", [scene()])
    turn = lambda container, stream: stream.set_display_rotation(90)  # noqa: E731
    write_video(tmp_path / "other.mp4", walking(3), "libx264rgb", {"qp": "0"}, pixel_format="rgb24", setup=turn)
    (config := tmp_path / "config.py").write_text(
        "from spots import find_squares as annotator\nfrom bob.bio.generator import LoadVideo\n"
        f"load_data = LoadVideo(8, max_number_of_frames=1, upright=False, source=lambda file: '{tmp_path}/other.mp4')"
    )
    command("annotate", tmp_path / "data", config, "-o", tmp_path / "notes")
    frames = written(tmp_path / "notes")["id/v.mp4.json"]
    assert [face["topleft"] for face in frames.values()] == [[8, 0], [8, 2], [8, 4]]
