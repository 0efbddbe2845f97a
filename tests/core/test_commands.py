import inspect
import json
import os
import shutil
import wave
from types import SimpleNamespace

import numpy as np
import pytest
from archives import write_zip
from click.testing import CliRunner
from media import LENGTHS, box, cut_off, damage_frame, make_images, picture, write_json, write_video
from PIL import Image
from streams import exact, frames_of

from bob.bio.generator import BioGenerator, LoadVideo
from bob.bio.generator._cli.main import generator
from bob.bio.generator._config import VARIABLES
from bob.bio.generator._media.video import handle


def command(*arguments, code=0):
    # Before click 8.2, the runner mixes standard error into standard output unless it is told not to.
    apart = {"mix_stderr": False} if "mix_stderr" in inspect.signature(CliRunner).parameters else {}
    result = CliRunner(**apart).invoke(generator, list(map(str, arguments)), catch_exceptions=False)
    output = result.stdout + result.stderr
    assert result.exit_code == code, output
    return SimpleNamespace(stdout=result.stdout, output=output)


def report(*arguments):
    return json.loads(command("inspect", "--json", *arguments).stdout)


def config(tmp_path, text, name="config.py"):
    (tmp_path / name).write_text("from bob.bio.generator import *\n" + text)
    return tmp_path / name


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "it's new"
    output = command("demo", folder).output
    assert all(word in output for word in ("files       24", "records", "uint8", "(3, 112, 112)", "records/s"))
    return folder


def test_the_demos_database_is_sound_by_every_road(demo):
    records = report(demo / "config.py")["records"]
    assert report(demo / "videos")["records"] == records
    assert report(demo / "manifest.csv", "--root", demo / "videos", "--threads", 1)["records"] == records
    assert "no findings" in command("check", demo / "config.py").output
    assert "no findings" in command("check", demo / "videos", "--annotations", demo / "annotations").output
    assert "not empty" in command("demo", demo, code=2).output


def test_inspect(videos, tmp_path):
    found = report(videos.original_directory, "--size", "24x48")
    assert (found["files"], found["identities"], found["records"]) == (6, 3, sum(LENGTHS))
    assert (found["types"], found["shapes"], found["labels"]) == ("uint8", [3, 24, 48], {"0": 28, "1": 41, "2": 26})
    whole = report(videos.original_directory, "--no-multiple-samples")
    assert (whole["records"], whole["shapes"]) == (6, [None, 3, 48, 96])
    make_images(tmp_path, 6)
    cut_off(tmp_path / "id0/i001.png")
    Image.new("L", (5, 5)).save(tmp_path / "id2/odd.png")
    output = command("inspect", tmp_path).output
    assert all(text in output for text in ("2 (id2): 3", "1 of uint8 (5, 5)", "skipped     1 file"))


def test_multiple_samples_overrides_the_config(videos, tmp_path):
    chain = videos.original_directory, config(tmp_path, "multiple_samples = False")
    assert report(*chain)["records"] == len(LENGTHS)
    assert report(*chain, "--multiple-samples")["records"] == sum(LENGTHS)


@pytest.mark.parametrize("name", ["demo", "inspect", "check", "cache"])
def test_help(name):
    assert name in command("--help").output
    assert f" {name} [OPTIONS]" in command(name, "--help").output


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_the_preview_shows_records_as_the_model_gets_them(tmp_path, layout):
    make_images(tmp_path / "images", 1)
    text = f"load_data = LoadImage(layout={layout!r})\ntransform = lambda data, rng: 255 - data"
    command("inspect", tmp_path / "images", config(tmp_path, text), "--preview", tmp_path / "sheet.png")
    assert np.array_equal(np.array(Image.open(tmp_path / "sheet.png"))[16:64, 16:112], 255 - picture(0))


def test_the_preview_of_clips_nested_data_and_no_pictures(videos, tmp_path):
    for text, code in [
        ("load_data = LoadVideo(clip_length=5, color='gray')", 0),
        ("transform = lambda data, rng: {'a': data / 255, 'b': data[:1], 'c': 1}", 0),
        ("transform = lambda data, rng: data.ravel()", 2),
    ]:
        sheet = tmp_path / f"{len(text)}.png"
        command("inspect", videos.original_directory, config(tmp_path, text), "--preview", sheet, code=code)
        assert sheet.exists() == (not code)


def test_check_finds_each_planted_fault(demo, tmp_path):
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    videos, notes = tmp_path / "videos", tmp_path / "annotations"
    cut_off(videos / "s1/live1.mp4")
    write_video(videos / "s1/live2.mp4", [picture(n, shape=(240, 320)) for n in range(20)])
    damage_frame(videos / "s1/live2.mp4", 5)
    write_video(videos / "s2/live1.mp4", 9)
    shutil.copy(videos / "s3/live1.mp4", videos / "s3/live1.mov")
    write_video(videos / "s4/live1.mp4", [picture(0, shape=(240, 320))])
    (notes / "s5/live1.json").unlink()
    (notes / "s5/live2.json").write_text("{")
    write_json(notes / "s6/live1.json", json.loads((notes / "s6/live1.json").read_text()) | {"2": None, "4": None})
    clips = config(tmp_path, "load_data = LoadVideo(clip_length=2, short='skip')")
    output = command("check", videos, clips, "--annotations", notes, code=1).stdout
    sections = {}
    for line in output.splitlines()[:-1]:
        lines = sections.setdefault(line, []) if line[0] != " " else sections[next(reversed(sections))]
        lines += [line.split("'")[1]] if line[0] == " " else []
    assert sections == {
        "Damaged files (2):": ["s1/live1", "s1/live2"],
        "Odd shapes (1):": ["s2/live1"],
        "Clashing keys (1):": ["s3/live1"],
        "Files that yield no record (1):": ["s4/live1"],
        "Missing annotations (3):": ["s5/live1", "s5/live2", "s6/live1"],
        "Wrong annotations (2):": ["s2/live1", "s4/live1"],  # These videos were made shorter.
    }
    cropping = config(tmp_path, "load_data = LoadVideo(size=(9, 9), crop=AnnotationCrop(), strict=False)")
    output = command("check", videos, cropping, "--annotations", notes, code=1).stdout
    assert "live1.mp4) has none for 2 frames" in output
    assert "lies outside the picture" in output and "Missing annotations (3)" in output


@pytest.mark.parametrize("text", ["", "load_data = LoadVideo(max_number_of_frames=2, crop=AnnotationCrop())"])
def test_check_finds_annotations_past_the_end_and_reversed_boxes(tmp_path, text):
    sound = {str(frame): box(2, 2, 9, 9) for frame in range(6)}
    for name, annotations in {
        "sound": sound | {"6": None},
        "from_one": sound | {"6": box(2, 2, 9, 9)},
        "reversed": sound | {"3": box(20, 20, -9, 9)},
    }.items():
        write_video(tmp_path / f"data/id/{name}.mp4", 6)
        write_json(tmp_path / f"notes/id/{name}.json", annotations)
    output = command("check", tmp_path / "data", config(tmp_path, text), "--annotations", tmp_path / "notes", code=1)
    title, late, reversed_box, _ = output.stdout.splitlines()
    assert title == "Wrong annotations (2):"
    assert "from_one.mp4) has 6 frames, numbered from 0, but annotations for 1 frame past its end" in late
    assert "in frame 3, topleft (20, 20) and bottomright (11, 29) make a reversed box" in reversed_box


def test_check_does_not_call_a_file_damaged_for_its_annotations(tmp_path):
    for name, annotation in {"cut": box(0, 0, 9, 9), "huge": box(0, 0, 1e9, 1e9), "text": None}.items():
        (tmp_path / "data/id").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(0)).save(tmp_path / f"data/id/{name}.png")
        write_json(tmp_path / f"notes/id/{name}.{'json' if annotation else 'pos'}", annotation)
    cut_off(tmp_path / "data/id/cut.png")
    cropping = config(tmp_path, "load_data = LoadImage(crop=AnnotationCrop())")
    lines = command("check", tmp_path / "data", cropping, "--annotations", tmp_path / "notes", code=1).stdout.split(
        "\n"
    )
    assert lines[:6:2] == ["Damaged files (1):", "Missing annotations (1):", "Wrong annotations (1):"]
    assert "cut.png" in lines[1] and "text.pos" in lines[3] and "huge.png" in lines[5]


def test_extensions_that_were_passed_over_are_counted(tmp_path):
    make_images(tmp_path, 3)
    for name in ("id0/a.CR2", "id1/b.cr2", "id1/c.txt", "id1/0f3a", "id1/.hidden.txt", "README"):
        (tmp_path / name).touch()
    assert report(tmp_path)["passed_over"] == {".cr2": 2, "(no extension)": 1, ".txt": 1}
    for name in ("inspect", "check"):
        assert "2 .cr2, 1 (no extension), 1 .txt" in command(name, tmp_path).stdout


def test_a_manifest_without_extensions(tmp_path):
    make_images(tmp_path, 2)
    (tmp_path / "m.csv").write_text("path,subject_id\nid0/i000,1\n")
    assert "--add-extension .png" in command("check", tmp_path / "m.csv", code=1).stdout
    assert report(tmp_path / "m.csv", "--add-extension", "png")["records"] == 1
    leaks = command("check", tmp_path / "m.csv", "--add-extension", ".png", "--against", tmp_path / "m.csv", code=1)
    assert "Identical files in both sets (1)" in leaks.stdout


def test_check_lists_all_files_when_none_loads(tmp_path):
    make_images(tmp_path, 3)
    for path in tmp_path.glob("*/*"):
        cut_off(path)
    assert "Damaged files (3)" in command("check", tmp_path, code=1).stdout


def test_check_finds_leaks(tmp_path):
    make_images(tmp_path / "train", 6)
    for name in ("id2", "other"):
        (tmp_path / "test" / name).mkdir(parents=True)
        Image.fromarray(picture(len(name))).save(tmp_path / "test" / name / "new.png")
    shutil.copy(tmp_path / "train/id0/i001.png", tmp_path / "test/other/copy.png")
    output = command("check", tmp_path / "train", "--against", tmp_path / "test", code=1).stdout
    assert "Identities in both sets (1):\n  id2\nIdentical files in both sets (1):\n  'id0/i001'" in output
    assert "'other/copy'" in output


def test_check_finds_one_file_under_two_identities(tmp_path):
    faces = tmp_path / "faces"
    make_images(faces, 6)
    first, second, third = sorted(faces.glob("*/*"))[:3]
    shutil.copy(first, first.with_name("again.png"))
    assert "no findings" in command("check", faces).stdout
    (faces / "stranger").mkdir()
    for share, original in ((os.symlink, first), (os.link, second), (shutil.copy, third)):
        share(original, faces / "stranger" / f"{share.__name__}.png")
    for root in (faces, shutil.make_archive(faces, "zip", faces)):
        title, *lines, _ = command("check", root, code=1).stdout.splitlines()
        assert title == "Files under several identities (3):"
        assert all(line.endswith("of identity stranger") for line in lines)


def test_two_channels_and_two_faces_of_one_file_may_be_two_people(tmp_path):
    with wave.open(str(tmp_path / "call.wav"), "wb") as sound:
        sound.setparams((2, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.arange(800, dtype=np.int16).tobytes())
    Image.fromarray(picture(0)).save(tmp_path / "pair.png")

    def findings(name, column, values, load_data):
        shutil.copy(tmp_path / name, tmp_path / f"same {name}")
        (tmp_path / "m.csv").write_text(f"path,subject_id,{column}\n{name},a,{values[0]}\nsame {name},b,{values[1]}\n")
        return (
            CliRunner().invoke(generator, ["check", str(tmp_path / "m.csv"), str(config(tmp_path, load_data))]).output
        )

    by_left = "lambda file: {'topleft': (0, int(file.left)), 'bottomright': (9, 30)}"
    faces = f"load_data = LoadImage(8, crop=AnnotationCrop(read_annotations={by_left}))"
    for name, column, load_data in (("call.wav", "channel", ""), ("pair.png", "left", faces)):
        assert "no findings" in findings(name, column, "01", load_data)
        assert "several identities (1)" in findings(name, column, "11", load_data)


FACE = {"reye": (-14, -19), "leye": (-14, 19), "nose": (6, 0), "mouthright": (26, -15), "mouthleft": (26, 15)}


def face(names=FACE, degrees=0, width=1, **others):
    """A negative `width` mirrors it, and a small one shows it in profile."""
    turn = np.exp(1j * np.radians(degrees)) / 2
    points = {name: complex(width * FACE[name][1], FACE[name][0]) * turn + 48 + 24j for name in names}
    return {name: [point.imag, point.real] for name, point in points.items()} | others


def test_check_finds_swapped_and_mirrored_points_but_not_tilted_faces(tmp_path):
    eyes = ["reye", "leye"]
    right = {f"five_{angle}": face(degrees=angle) for angle in range(0, 360, 45)}
    right |= {f"eyes_{angle}": face(eyes, angle) for angle in (0, 60, 100, -120)}
    right |= {"profile": face(width=-0.1), "eyes_in_profile": face(eyes, width=-0.3, **box(4, 28, 40, 40))}
    right["nose_upside_down"] = face([*eyes, "nose"], 180)
    wrong = {f"mirrored_{angle}": face(degrees=angle, width=-1) for angle in (0, 90, 180)}
    wrong |= {"mirrored_eyes": face(eyes, 20, -1), "mirrored_with_nose": face([*eyes, "nose"], width=-1)}
    wrong |= {"swapped_eyes": face() | face(eyes, width=-1), "swapped_mouth": face(width=-1) | face(eyes)}
    (tmp_path / "data/id").mkdir(parents=True)
    for name, points in (right | wrong).items():
        Image.fromarray(picture(0)).save(tmp_path / f"data/id/{name}.png")
        write_json(tmp_path / f"notes/id/{name}.json", points)
    output = command("check", tmp_path / "data", "--annotations", tmp_path / "notes", code=1).stdout
    assert {line.split("'")[1] for line in output.splitlines()[1:-1]} == {f"id/{name}" for name in wrong}
    for name, widths in {"turning": (1, 0.5, -0.3), "wrong": (1, -1, -1)}.items():
        write_video(tmp_path / f"videos/id/{name}.mp4", 3)
        write_json(tmp_path / f"notes/id/{name}.json", [face(eyes, width=width) for width in widths])
    output = command("check", tmp_path / "videos", "--annotations", tmp_path / "notes", code=1).stdout
    assert "(1):" in output and "wrong.mp4) has wrong points in 2 frames: in frame 1, reye and leye are" in output


def test_one_file_is_a_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    video = write_video(tmp_path / "v.mp4", 7)
    Image.fromarray(picture(0)).save("i.png")
    write_zip(tmp_path / "all.zip", {"id/v.mp4": video.read_bytes()})
    for source, records in {video: 7, "i.png": 1, "all.zip/id/v.mp4": 7}.items():
        found = report(source)
        assert (found["files"], found["identities"], found["records"]) == (1, 0, records)
        assert "no findings" in command("check", source).stdout
    write_json(tmp_path / "notes/i.json", box(1, 1, 9, 9))
    assert report("i.png", "--annotations", "notes", "--crop", "face")["shapes"] == [3, 112, 112]
    cut_off(video)
    assert "Damaged files (1)" in command("check", video, code=1).stdout


def test_inspect_counts_bona_fide_and_attack_files(demo, tmp_path):
    printing = config(tmp_path, "print('This is no JSON.')")
    assert report(demo / "config.py", printing)["presentations"] == {"bona_fide": 12, "attack": 12, "unknown": 0}
    assert "presentations" not in report(demo / "videos")
    (tmp_path / "m.csv").write_text("path,is_bonafide\ns1/live1.mp4,Real\ns2/live1.mp4,spoof\ns3/live1.mp4,?\n")
    for root in (demo / "videos", shutil.make_archive(tmp_path / "all", "zip", demo / "videos")):
        output = command("inspect", tmp_path / "m.csv", "--root", root).stdout
        assert "bona fide   1 file\nattack      1 file\nunknown     1 file" in output


def test_check_finds_nothing_in_orl(samples):
    assert command("check", samples / "orl").stdout == "Read 400 files and 400 records: no findings.\n"


def test_a_files_name_cannot_drive_the_terminal(tmp_path):
    make_images(tmp_path, 2)
    (tmp_path / "id0/\x1b]0;x\x07.png").touch()
    assert "\\x1b]0;x\\x07" in command("check", tmp_path, code=1).stdout


def test_cache_fills_what_training_reads(videos, tmp_path, monkeypatch):
    arguments = "cache", videos.original_directory, "--size", "24x48", "--cache", tmp_path
    assert "Cached 6 files" in command(*arguments).stdout
    assert "Cached 0 files" in command(*arguments).stdout
    expected = exact(frames_of(videos, load_data=LoadVideo(size=(24, 48)))())
    monkeypatch.setattr(handle, "open_video", None)
    assert exact(frames_of(videos, load_data=LoadVideo(size=(24, 48)), cache=tmp_path)()) == expected


def test_cache_goes_on_past_a_damaged_file_and_says_so(tmp_path):
    make_images(tmp_path / "images", 5)
    cut_off(tmp_path / "images/id0/i000.png")
    text = f"cache = {str(tmp_path / 'cache')!r}"
    output = command("cache", tmp_path / "images", config(tmp_path, text), code=1).stdout
    assert "i000.png" in output and "Cached 4 files" in output
    command("cache", tmp_path / "images", config(tmp_path, text + "\non_error = 'skip'"))


def test_cache_refuses_clips_that_are_cropped_anew_in_each_epoch(demo, tmp_path):
    text = "load_data = LoadVideo((24, 24), crop=AnnotationCrop(per='clip'), clip_length=2, random_clips=1)"
    data = demo / "videos", config(tmp_path, text), "--annotations", demo / "annotations"
    assert "nothing to cache" in command("cache", *data, "--cache", tmp_path / "cache", code=2).output


def test_a_chain_of_configs(videos, tmp_path, monkeypatch):
    first = config(tmp_path, f"database = FolderDatabase({videos.original_directory!r})\nseed = 1")
    config(tmp_path, "biofiles = database.objects()[:2]\nmultiple_samples = True\nseed += 1", "as_module.py")
    monkeypatch.syspath_prepend(tmp_path)
    gen = BioGenerator.from_config(first, "as_module", shuffle=True)
    direct = BioGenerator(videos, videos.objects()[:2], multiple_samples=True, seed=2, shuffle=True)
    assert exact(gen()) == exact(direct())
    assert len(BioGenerator.from_config(first)) == 6
    with pytest.raises(TypeError, match="no option 'sede'"):
        BioGenerator.from_config(first, sede=1)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("shufle = True", "shuffle"),
        ("shuffle = False\nShuffle = True", "shuffle"),
        ("sede = 1", "seed"),
        ("group = 'dev'", "groups"),
        ("multi_samples = True", "multiple_samples"),
        ("def transforms(data, rng): return data", "transform"),
        ("from numpy import roll as transfrom", "transform"),
    ],
)
def test_a_misspelt_option_is_refused(videos, tmp_path, text, meant):
    with pytest.raises(ValueError, match=rf"config\.py sets (\w+), which is no option.*mean {meant}\?") as raised:
        BioGenerator.from_config(chain := config(tmp_path, text), database=videos)
    way_out = str(raised.value).split("'")[1]
    assert len(BioGenerator.from_config(chain, config(tmp_path, way_out, "last.py"), database=videos)) == 6


def test_other_variables_of_a_config_are_no_mistakes(videos, tmp_path):
    bobs = "transformer = pipeline = protocol = memory_demanding = database_licit = preprocessor = samples = SEED = 0"
    first = config(tmp_path, f"{bobs}\nfrom multiprocessing import process\nseeds = [4]\n_shards = phase = 2")
    assert BioGenerator.from_config(first, config(tmp_path, "seed = seeds[0]", "last.py"), database=videos)


def test_the_template_has_every_variable_and_runs(videos, tmp_path):
    command("inspect", "-H", template := tmp_path / "template.py")
    assert all(f"# {name} = " in template.read_text() for name in VARIABLES)
    assert "File exists" in command("check", "-H", template, code=2).output
    template.write_text(template.read_text().replace("\n# ", "\n").replace('"faces"', repr(videos.original_directory)))
    assert report(template)["files"] == 6


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        (["inspect", "nowhere"], "", "no file, module or entry point named nowhere"),
        (["inspect", "CONFIG"], "", "neither database nor biofiles"),
        (["inspect", "CONFIG"], "x = 1\ndatabase = Folder('a')", "config.py, line 3: NameError"),
        (["inspect", "CONFIG"], "database = (", "config.py, line 2"),
        (["check", "CONFIG"], "database = FolderDatabase('nowhere')", "line 2: There is no folder"),
        (["inspect", "DATA", "CONFIG"], "memory = 'lots'", "memory='lots' is not valid"),
        (["inspect", "DATA", "CONFIG"], "shuffle = 'yes'", "shuffle='yes' is not valid"),
        (["cache", "DATA", "CONFIG"], "on_error = 'ignore'\ncache = 'unused'", "on_error='ignore' is not valid"),
        (["inspect", "DATA", "CONFIG", "--size", "9"], "load_data = lambda *_: 1", "--size cannot change"),
        (["inspect", "DATA", "--size", "big"], "", "not a size"),
        (["inspect", "DATA", "--sise"], "", "No such option"),
        (["inspect", "DATA", "--groups", "dev"], "", "has no groups"),
        (["inspect", "DATA", "--root", "."], "", "--root is for a manifest"),
        (["inspect", "DATA", "--add-extension", "png"], "", "--add-extension is for a manifest"),
        (["inspect", "DATA", "--preview", "no/folder.png"], "", "no/folder.png"),
        (["inspect", "VIDEO", "VIDEO"], "", "Only configs may follow"),
        (["inspect", "VIDEO", "--root", "."], "", "is one file"),
        (["inspect"], "", "Missing argument"),
        (["cache", "DATA"], "", "pass --cache"),
    ],
)
def test_a_mistake_is_one_line(videos, tmp_path, arguments, text, message):
    root = videos.original_directory
    places = {"CONFIG": config(tmp_path, text), "DATA": root, "VIDEO": videos.objects()[0].make_path(root)}
    output = command(*(places.get(argument, argument) for argument in arguments), code=2).output
    assert message in output
    assert output.count("\n") == 1


def test_the_traceback_needs_v():
    assert "Traceback" in command("inspect", "nowhere", "-v", code=2).output
    assert "Traceback" in command("-v", "inspect", "nowhere", code=2).output
