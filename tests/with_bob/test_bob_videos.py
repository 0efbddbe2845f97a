"""A Bob sample yields the frames that Bob's `VideoAsArray` yields."""

import numpy as np
import pytest
from bob.bio.base.database import BioFile
from bob_data import bob_module, pad_samples
from media import box, cut_off, picture, reference, write_json, write_numbered, write_video
from streams import exact, resources

from bob.bio.generator import AnnotationCrop, BioGenerator, LabelMap, LoadError, LoadVideo
from bob.bio.generator._order.selection import Selection


def bobs_frames(video):
    frames = {index: video[place] for place, index in enumerate(video.indices)}
    video.reader.close()
    return frames


def our_frames(sample, load_data=None, **options):
    gen = BioGenerator(None, [sample], load_data, multiple_samples=True, frame_keys=True, **options)
    return {gen.lookup(key)[1]: data for data, _, key in gen()}


def assert_same(ours, bobs):
    assert sorted(ours) == sorted(bobs)
    assert all(np.array_equal(ours[number], bobs[number]) for number in bobs)


def test_selection_has_bobs_arithmetic():
    select_frames = bob_module("bob.bio.video").select_frames
    random = np.random.default_rng(0)
    for _ in range(2000):
        count, limit, step = int(random.integers(1, 900)), int(random.integers(1, 120)), int(random.integers(1, 30))
        style, limit = random.choice(["all", "first", "spread", "step"]), random.choice([limit, limit, None, -1])
        assert Selection(style, limit, step).frames(count).tolist() == list(select_frames(count, limit, style, step))


@pytest.mark.parametrize("selection", [{}, {"selection_style": "all"}, {"selection_style": "step", "step_size": 7}])
def test_a_pad_sample_takes_the_fast_path(tmp_path, monkeypatch, selection):
    (sample,) = pad_samples([write_numbered(tmp_path / "v.mp4", 50)], flip=True, **selection)
    expected = bobs_frames(sample.data)
    assert all(np.array_equal(frame, reference(tmp_path / "v.mp4")[n, :, :, ::-1]) for n, frame in expected.items())
    monkeypatch.setattr("imageio.get_reader", None)
    assert_same(our_frames(sample), expected)
    assert_same(our_frames(sample, LoadVideo(), shuffle=True), expected)
    assert list(our_frames(sample, LoadVideo(selection_style="first", max_number_of_frames=2))) == [0, 1]
    assert np.array_equal(next(BioGenerator(None, [sample])())[0], list(expected.values()))


def test_every_real_video_as_a_pad_sample(samples):
    for path in sorted((samples / "videos").iterdir()):
        (sample,) = pad_samples([path], max_number_of_frames=6)
        assert_same(our_frames(sample), bobs_frames(sample.data))


@pytest.mark.parametrize("shuffle", [False, "uniform"])
def test_on_uneven_times_bobs_numbering_wins(tmp_path, shuffle):
    times = np.cumsum([1, 3, 1, 1, 2] * 6).tolist()
    path = write_video(tmp_path / "v.mp4", 30, times=times)
    (sample,) = pad_samples([path], selection_style="all", flip=True)
    expected, before = bobs_frames(sample.data), resources()
    assert_same(our_frames(sample, shuffle=shuffle, memory=500_000), expected)
    assert resources() == before
    assert_same(our_frames(sample, lambda database, one: one.data, shuffle=shuffle), expected)
    assert not np.array_equal(our_frames(path)[9][:, :, ::-1], expected[9])


def test_the_real_uneven_file(samples):
    (sample,) = pad_samples([samples / "videos/face_uneven_times.avi"], selection_style="all")
    assert_same(our_frames(sample), bobs_frames(sample.data))


def test_a_flipped_sample_is_cropped_after_its_flip(samples, tmp_path):
    annotations = {str(n): box(90, 200 + n, 240, 200) for n in range(83) if n % 3} | {"1": None}
    write_json(tmp_path / "face.json", annotations)
    (sample,) = pad_samples([samples / "videos/face.avi"], tmp_path, flip=True, selection_style="first")
    (whole,) = pad_samples([samples / "videos/face.avi"], flip=True, selection_style="all")
    frames, with_face = bobs_frames(whole.data), [n for n in range(2, 83) if n % 3]
    expected = {n: frames[n][:, 90:330, 200 + n : 400 + n] for n in with_face[:20]}
    assert_same(our_frames(sample, LoadVideo(crop=AnnotationCrop())), expected)


@pytest.mark.parametrize("times", [None, np.cumsum([1, 3, 1, 1, 2] * 6).tolist()], ids=["even", "uneven"])
@pytest.mark.parametrize("selection", [{"max_number_of_frames": 5}, {"selection_style": "step", "step_size": 4}])
def test_frames_with_a_face_are_bobs_under_bobs_numbers(tmp_path, times, selection):
    path = write_video(tmp_path / "v.mp4", 30, times=times)
    frames = bobs_frames(pad_samples([path], selection_style="all")[0].data)
    selected = list(bobs_frames(pad_samples([path], **selection)[0].data))
    # Bob's annotators see only the selected frames, and all of those must stay.
    for with_face in (selected, [7, 8, 9]):
        write_json(tmp_path / "v.json", dict.fromkeys(map(int, with_face), box(0, 0, 48, 96)))
        (sample,) = pad_samples([path], tmp_path, **selection)
        expected = [7] if "step_size" in selection and with_face is not selected else with_face
        assert_same(our_frames(sample, LoadVideo(crop=AnnotationCrop())), {n: frames[n] for n in expected})


def test_the_cache_tells_flipped_from_unflipped(tmp_path):
    path = write_numbered(tmp_path / "v.mp4", 5)
    for options in ({}, {"flip": True}, {"max_number_of_frames": 2}):
        (sample,) = pad_samples([path], **options)
        assert_same(our_frames(sample, cache=tmp_path / "cache"), bobs_frames(sample.data))


def test_pad_labels_and_a_cut_off_video(tmp_path):
    paths = [write_numbered(tmp_path / f"{file}.mkv", 30) for file in range(2)]
    files = pad_samples(paths)
    gen = BioGenerator(None, files, biofile_to_label=LabelMap.fit(files, by="is_bonafide"))
    assert [record[1:] for record in gen()] == [(1, b"0.mkv"), (0, b"1.mkv")]
    cut_off(paths[1])
    with pytest.raises(LoadError, match=r"1.mkv.*cut off"):
        list(gen())


def test_old_style_video_files(tmp_path):
    write_video(tmp_path / "v.mov", [picture(number) for number in range(30)])
    make = bob_module("bob.bio.video.database").VideoBioFile
    for selection in ({}, {"selection_style": "spread", "max_number_of_frames": 4}):
        file = make(1, "v", 1, str(tmp_path), ".mov", **selection)
        assert_same(our_frames(file), bobs_frames(file.load()))
    plain, whole = BioFile(1, "v", 1, str(tmp_path), ".mov"), make(1, "v", 1, str(tmp_path), ".mov")
    assert exact(BioGenerator(None, [plain])()) == exact(BioGenerator(None, [whole])())
