import functools
import json
import pickle
import sys

import bob.io.base
import cloudpickle
import numpy as np
import pytest
from bob.bio.base.database import AnnotationsLoader, BioFile, BioFileSet, FileListBioDatabase
from bob.pipelines import DelayedSample, Sample, SampleSet
from bob_data import bob_module, orl_biofiles, orl_database
from media import box, cut_off, picture, write_json
from PIL import Image
from streams import exact, run

from bob.bio.generator import AnnotationCrop, BioGenerator, LabelMap, LoadError, LoadImage, LoadVideo
from bob.bio.generator._catalog.clashes import refuse_shared_keys
from bob.bio.generator._catalog.inputs import annotations_input
from bob.bio.generator._catalog.origin import Item


def data_of(gen):
    return [data for data, _, _ in gen()]


@pytest.mark.parametrize("load_data", [None, LoadImage()])
def test_orl_gives_bobs_pixels(samples, load_data):
    database = orl_database(samples)
    training = database.background_model_samples()
    gen = BioGenerator(database, training, load_data, LabelMap.fit(training))
    assert np.array_equal(data_of(gen), [sample.data for sample in training])
    assert list(gen.keys) == [sample.key.encode() for sample in training]
    assert exact(pickle.loads(pickle.dumps(gen))()) == exact(gen())
    files = orl_biofiles(samples)
    assert np.array_equal(data_of(BioGenerator(None, files, load_data)), [file.load() for file in files])


def test_sample_sets_are_flattened_and_lend_their_identity(samples):
    database = orl_database(samples)
    for sets in (database.references(), database.probes()):
        gen = BioGenerator(database, sets, biofile_to_label=LabelMap.fit(sets))
        assert (len(gen), len(set(gen.labels))) == (100, 20)
        assert np.array_equal(data_of(gen), [sample.data for one in sets for sample in one])
    member = Sample(np.zeros(2), key="a")
    sets = [SampleSet([member], subject_id="7", template_id="9", key="set")]
    assert LabelMap.fit(sets).classes == ["7"]
    assert list(BioGenerator(None, sets).keys) == [b"a"]
    assert not hasattr(member, "subject_id")


def test_listing_a_sample_loads_nothing():
    loads = []
    sample = DelayedSample(lambda: loads.append(1) or [1], key="a", subject_id=1, delayed_attributes={"annotations": 1})
    gen = BioGenerator(None, [sample], biofile_to_label=LabelMap.fit([sample]))
    assert (list(gen.labels), list(gen.keys), gen.num_records(), loads) == ([0], [b"a"], 1, [1])


def test_a_database_without_a_transformer(samples):
    database = orl_database(samples, transformer=False)
    with pytest.raises((LoadError, TypeError), match="transformer"):
        BioGenerator(database, database.background_model_samples())


@pytest.fixture
def file_list(tmp_path):
    for name, lines in {
        "norm/train_world": "a/1 a\nb/2 b",
        "dev/for_models": "c/3 c c",
        "dev/for_probes": "c/4 c",
    }.items():
        (tmp_path / "lists" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "lists" / f"{name}.lst").write_text(lines)
    for number, name in enumerate(["a/1", "b/2", "c/3", "c/4"]):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(number)).save(tmp_path / "data" / f"{name}.png")
        write_json(tmp_path / "notes" / f"{name}.json", box(number, 2, 9, 9))
    options = {
        "annotation_directory": str(tmp_path / "notes"),
        "annotation_extension": ".json",
        "annotation_type": "json",
    }
    return FileListBioDatabase(
        str(tmp_path / "lists"), "test", original_directory=str(tmp_path / "data"), original_extension=".png", **options
    )


def test_an_old_style_database(file_list):
    gen = BioGenerator.from_config(database=file_list)
    assert list(gen.keys) == [b"a/1", b"b/2"]
    assert np.array_equal(data_of(gen), [file.load(file_list.original_directory, ".png") for file in gen.biofiles])
    cropped = BioGenerator.from_config(
        database=file_list, groups="dev", load_data=LoadImage(crop=AnnotationCrop(), layout="HWC")
    )
    assert np.array_equal(data_of(cropped), [picture(n)[n : n + 9, 2:11] for n in (2, 3)])
    assert list(BioGenerator(file_list, [BioFileSet(1, cropped.biofiles)]).keys) == [b"c/3", b"c/4"]
    with pytest.raises(LoadError, match="still image"):
        BioGenerator(file_list, gen.biofiles, multiple_samples=True)


def image_samples(folder, keys):
    return [DelayedSample(functools.partial(bob.io.base.load, f"{folder}/{key}.png"), key=key) for key in keys]


def test_an_annotations_loader_crops_each_sample_by_its_own_file(file_list, tmp_path):
    plain = image_samples(tmp_path / "data", ["a/1", "b/2", "c/3"])
    annotated = AnnotationsLoader(str(tmp_path / "notes")).transform(plain)
    loader = LoadImage(crop=AnnotationCrop(), layout="HWC")
    for files in (annotated, cloudpickle.loads(cloudpickle.dumps(annotated))):
        gen = BioGenerator(None, files, loader)
        assert np.array_equal(data_of(gen), [picture(n)[n : n + 9, 2:11] for n in range(3)])
    # Version 1.0 stamped a cache entry with the annotations that it had cropped by, so only the last stamp stays.
    stamps = [annotations_input(Item(None, sample))() for sample in annotated]
    assert stamps == [json.dumps(box(n, 2, 9, 9)) for n in range(3)]
    (tmp_path / "notes/a/1.json").unlink()
    with pytest.raises(LoadError, match=r"no annotation file .*a/1\.json"):
        loader(None, annotated[0])


def test_bobs_files_of_two_databases_with_the_same_keys(file_list):
    refuse_shared_keys(None, image_samples("one", "ab") + image_samples("one", "ac"))
    refuse_shared_keys(file_list, file_list.objects() + file_list.objects())
    with pytest.raises(ValueError, match=r"'a' is both .*one/a\.png and .*two/a\.png"):
        refuse_shared_keys(None, image_samples("one", "ab") + image_samples("two", "ac"))
    with pytest.raises(ValueError, match=r"'a' is both .*one/a\.png .* and .*two/a\.png"):
        refuse_shared_keys(file_list, [BioFile(1, "a", 1, folder, ".png") for folder in ("one", "two")])


def test_a_subclasss_own_load_is_honoured(file_list):
    class Inverted(BioFile):
        def load(self, directory=None, extension=None):
            return 255 - super().load(directory, extension)

    for load_data in (None, LoadImage()):
        (data,) = data_of(BioGenerator(file_list, [Inverted("a", "a/1", 1)], load_data))
        assert np.array_equal(data, 255 - picture(0).transpose(2, 0, 1))


def test_bobs_images_stay_as_stored_and_cut_off_ones_are_errors(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(picture(0)).save(tmp_path / "a.jpg", exif=exif)
    files = [BioFile(1, "a", 1, str(tmp_path), ".jpg")]
    assert np.array_equal(data_of(BioGenerator(None, files, LoadImage())), [bob.io.base.load(str(tmp_path / "a.jpg"))])
    assert data_of(BioGenerator(None, files, LoadImage(upright=True)))[0].shape == (3, 96, 48)
    cut_off(tmp_path / "a.jpg", 0.8)
    for load_data in (None, LoadImage()):
        with pytest.raises(LoadError, match=r"a.jpg"):
            BioGenerator(None, files, load_data)


def test_the_containers_of_frames(samples):
    video = bob_module("bob.bio.video")
    frames = [picture(number).transpose(2, 0, 1) for number in range(3)]
    like = video.VideoLikeContainer([frames[0], None, frames[2]], ["a.png", "b.png", "c_1.png"])

    class FrameContainer(list):  # Bob has dropped the class, but its users' files and code live on
        add = as_array = None

    old = FrameContainer([("4", frames[0], 0.5), ("9", frames[2], None)])
    for container, names in ((like, ["a.png", "c_1.png"]), (old, [4, 9])):
        for load_data in (None, LoadVideo(), lambda database, sample: sample.data):
            gen = BioGenerator(None, [Sample(container, key="k")], load_data, None, True, frame_keys=True)
            assert np.array_equal(data_of(gen), frames[::2])
            assert [gen.lookup(key)[1] for *_, key in gen()] == names
        assert np.array_equal(data_of(BioGenerator(None, [Sample(container, key="k")])), [frames[::2]])
    path = samples / "bob/video_like_container.hdf5"
    assert np.array_equal(data_of(BioGenerator(None, [path]))[0], video.VideoLikeContainer.load(path).data)


def test_groups_take_their_own_samples_only(samples):
    database = orl_database(samples)
    for groups, count in ((None, 200), ("world", 200), ("dev", 200), (["train", "dev"], 400), ("train, world", 200)):
        assert len(set(BioGenerator.from_config(database=database, groups=groups).keys)) == count
    with pytest.raises(ValueError, match="'train', 'world', 'dev', 'eval'"):
        BioGenerator.from_config(database=database, groups="test")


def test_a_pad_databases_groups_leave_the_training_set_out(tmp_path):
    from sklearn.preprocessing import FunctionTransformer

    for group in ("train", "dev"):
        (tmp_path / "p").mkdir(exist_ok=True)
        (tmp_path / f"p/{group}.csv").write_text(f"key,subject,attack_type\n{group}1,1,\n{group}2,1,print\n")
    loader = FunctionTransformer(lambda rows: [Sample(np.zeros(1), parent=row) for row in rows])
    options = {"name": "test", "dataset_protocols_path": str(tmp_path), "protocol": "p", "transformer": loader}
    database = bob_module("bob.pad.base.database").FileListPadDatabase(**options)
    assert list(BioGenerator.from_config(database=database, groups="dev").keys) == [b"dev1", b"dev2"]


def test_the_commands_are_bobs_too_and_take_entry_points(samples, tmp_path):
    (tmp_path / "orl_config.py").write_text(
        f"import pathlib, bob_data\ndatabase = bob_data.orl_database(pathlib.Path({str(samples)!r}))"
    )
    (info := tmp_path / "orl-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: orl\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[bob.bio.database]\nlocal-orl = orl_config:database\n")
    command = [f"{sys.prefix}/bin/bob", "generator"]
    environment = {"PYTHONPATH": f"{tmp_path}:{sys.modules['bob_data'].__file__.rpartition('/')[0]}"}
    report = json.loads(run([*command, "inspect", "local-orl", "--groups", "dev", "--json"], env=environment))
    assert (report["files"], report["identities"], report["shapes"]) == (200, 20, [112, 92])
    assert "no findings" in run([*command, "check", "local-orl", "--against-groups", "dev"], env=environment)
