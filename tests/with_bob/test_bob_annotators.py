"""`annotate` with Bob's annotators, on Bob's samples, and read back by Bob."""

import shutil

import numpy as np
import pytest
from bob.bio.base.annotator import Annotator, Callable, FailSafe
from bob.bio.base.database import AnnotationsLoader, BioFile
from bob.bio.base.utils.annotations import read_annotation_file
from bob_data import bob_module, orl_biofiles, orl_database, pad_samples
from media import box, picture, shown, write_video
from PIL import Image
from spots import RED, find_squares, save_scenes, scene, walking, written

from bob.bio.generator import AnnotationCrop, BioGenerator, FolderDatabase, LoadImage, LoadVideo, annotate, decode_video
from bob.bio.generator._annotate.run import job_of


def test_mtcnn_annotates_images_and_videos(samples, tmp_path):
    (tmp_path / "data/id").mkdir(parents=True)
    shutil.copy(samples / "images/face.jpg", tmp_path / "data/id")
    Image.new("RGB", (9, 9)).save(tmp_path / "data/id/tiny.png")
    frames = decode_video(samples / "videos/face.avi", slice(5), size=(120, 160), layout="HWC")
    write_video(tmp_path / "data/id/v.mp4", list(frames))
    files = FolderDatabase(tmp_path / "data").objects()
    report = annotate(None, files, bob_module("bob.bio.face.annotator").MTCNN(), tmp_path / "notes", every=2)
    assert (report.written, report.no_face, report.gaps) == (3, [files[1]], [])
    face = read_annotation_file(str(tmp_path / "notes/id/face.jpg.json"), "json")
    assert np.abs(np.subtract([face["reye"], face["leye"]], [(176, 131), (170, 222)])).max() < 6
    database = FolderDatabase(tmp_path / "data", tmp_path / "notes")
    crop = AnnotationCrop(landmarks="arcface", missing="raise")
    assert LoadVideo(112, crop=crop)(database, database.objects()[2]).shape == (5, 3, 112, 112)


def test_each_kind_of_bobs_annotators(tmp_path):
    class OnBatches(Annotator):
        def transform(self, samples, **options):
            return [next(iter(find_squares(sample)), None) for sample in samples]

    class AllFaces(bob_module("bob.bio.face.annotator").Base):
        def annotations(self, image):
            return find_squares(image)

    class OneFace(AllFaces):
        def annotate(self, image):
            return [{**face, "own": True} for face in self.annotations(image)]

    video = bob_module("bob.bio.video.annotator")
    annotators = {
        "batches": OnBatches(),
        "all": AllFaces(),
        "one": OneFace(),
        "callable": Callable(find_squares),
        "safe": FailSafe([OnBatches()], ["topleft"]),
        "video": video.Wrapper(OnBatches()),
        "filling": video.FailSafeVideo([OnBatches()], validator=bool),
    }
    save_scenes(tmp_path / "data/id/v.mp4", [*walking(3), scene()])
    save_scenes(tmp_path / "data/id/i.png", walking(1)[0])
    for name, annotator in annotators.items():
        annotate(None, FolderDatabase(tmp_path / "data").objects(), annotator, tmp_path / name, every=2)
        image, frames = written(tmp_path / name).values()
        columns = [face and face["topleft"][1] for face in (image, *frames.values())]
        assert columns == [0, 0, 2, 4, 4 if name == "filling" else None], name
        assert ("own" in image) == (name == "one")


def darkest(image):
    top, left = np.unravel_index(image[0, :80, :60].argmin(), (80, 60))
    return box(top, left, 9, 9)


def test_bobs_loader_of_annotations_finds_them(samples, tmp_path):
    database = orl_database(samples)
    references = database.references("dev")
    report = annotate(database, references * 2, darkest, tmp_path)
    annotated = AnnotationsLoader(str(tmp_path)).transform([sample for group in references for sample in group])
    assert report.written == len(annotated)
    for sample in annotated:
        assert LoadImage(crop=AnnotationCrop())(database, sample)[0, 0] == sample.data[:80, :60].min()
    old = orl_biofiles(samples)[0]
    annotate(None, [old], darkest, tmp_path / "old")
    assert read_annotation_file(old.make_path(str(tmp_path / "old"), ".json"), "json") == darkest(old.load()[None])


def test_points_of_bobs_images_count_as_they_are_stored(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(scene((RED, 8, 40, 20))).save(tmp_path / "i.png", exif=exif)
    annotate(None, [BioFile(1, "i", "i", str(tmp_path), ".png")], find_squares, tmp_path)
    assert written(tmp_path)["i.json"]["topleft"] == [8, 40]


def test_attack_samples_read_theirs_back_after_their_flip(tmp_path):
    path = write_video(tmp_path / "v.mp4", walking(6), options={"qp": "0"})
    annotate(None, pad_samples([path], flip=True, max_number_of_frames=2), find_squares, tmp_path / "notes")
    (sample,) = pad_samples([path], tmp_path / "notes", flip=True, selection_style="all")
    assert list(sample.annotations) == list("012345")
    frames = LoadVideo(crop=AnnotationCrop(missing="raise"))(None, sample)
    assert frames.shape == (6, 3, 20, 20) and frames[:, RED].min() > 200


@pytest.mark.parametrize(
    ("selection", "loader"),
    [
        ({"selection_style": "all"}, LoadVideo()),
        ({"max_number_of_frames": 1}, LoadVideo()),
        ({"max_number_of_frames": 1}, LoadVideo(selection_style="all")),
        ({"selection_style": "all"}, LoadVideo(max_number_of_frames=2)),
    ],
)
def test_an_unevenly_timed_sample_is_annotated_under_bobs_numbers(tmp_path, selection, loader):
    times = np.cumsum([0, *np.random.default_rng(0).choice([1, 1, 2, 5], 249)]).tolist()
    path = write_video(tmp_path / "v.mp4", [picture(number) for number in range(250)], times=times)
    annotator = lambda image: {**box(0, 0, 9, 9), "shows": shown(image)[1]}  # noqa: E731
    job = job_of(None, pad_samples([path], **selection), annotator, tmp_path / "notes", 1, loader)
    assert job.annotate_file(0).was_written
    (sample,) = pad_samples([path], tmp_path / "notes", **selection)
    gen = BioGenerator(None, [sample], loader, multiple_samples=True, frame_keys=True)
    loaded = {gen.lookup(key)[1]: shown(data)[1] for data, _, key in gen()}
    annotations = sample.annotations
    assert loaded == {frame: annotations[str(frame)]["shows"] for frame in loaded}
    assert any(frame != number for frame, number in loaded.items()), "Bob's numbers are not the decoder's"
