"""A video that is short, or shows a face only now and then, still gives records."""

import itertools

import numpy as np
import pytest
from media import box, numbers, picture, write_json, write_numbered
from PIL import Image
from streams import check_resumes, exact, frames_of

from bob.bio.generator import AnnotationCrop, BioGenerator, FolderDatabase, LoadError, LoadVideo, decode_video
from bob.bio.generator._base.errors import Unreadable
from bob.bio.generator._order.selection import STYLES, Clipping, Sampling, Selection

WHOLE = box(0, 0, 48, 96)
FACES = {"all": range(30), "runs": [*range(1, 7), *range(8, 10), *range(13, 24)], "short": [3, 10, 11], "one": [1]}


def any_sampling(random):
    def one_of(*choices):
        return choices[random.integers(len(choices))]

    selection = Selection(one_of(*STYLES), one_of(None, 1, 4, 9), one_of(None, 1, 3))
    return Sampling(selection, one_of(None, *[Clipping(one_of(1, 2, 5), one_of(1, 2), one_of(1, 3, 7))] * 2))


def members(frames, clips):
    return [frames[clips.members(clip)].tolist() for clip in range(len(clips))]


def test_any_usable_frame_gives_a_record_and_no_clip_spans_a_gap():
    random = np.random.default_rng(0)
    for seed in range(1500):
        sampling, is_usable = any_sampling(random), random.random(random.integers(1, 50)) < random.random() ** 0.3
        try:
            frames, clips = sampling.choose(is_usable, np.random.RandomState(seed))
        except Unreadable:  # A clip of one frame over and over would pass for a photo.
            assert sampling.clipping.length > 1 and is_usable.sum() > 1
            assert sampling.selection.style == "step" or not (is_usable[1:] & is_usable[:-1]).any()
            continue
        assert is_usable[frames].all() and (np.diff(frames) > 0).all() and bool(len(frames)) == is_usable.any()
        if clips is None:
            continue
        assert bool(clips) == is_usable.any()
        assert len(clips) == len(sampling.choose(is_usable, np.random.RandomState(seed + 1))[1])
        selection = sampling.selection
        step = (selection.step or 10) if selection.style == "step" else 1
        is_spread = selection.style in ("spread", "random")
        wanted = set(selection.frames(len(is_usable)) if is_spread else range(len(is_usable)))
        for clip in members(frames, clips):
            assert len(clip) == sampling.clipping.length
            assert all(is_usable[frame] for frame in wanted.intersection(range(min(clip), max(clip), step)))


def test_with_every_frame_usable_clips_lie_on_a_grid_over_bobs_selection():
    random = np.random.default_rng(1)
    for _ in range(500):
        sampling, count = any_sampling(random), random.integers(1, 80)
        selected, clipping = sampling.selection.frames(count).tolist(), sampling.clipping
        frames, clips = Sampling(sampling.selection, clipping, fills=False).choose(np.ones(count, bool))
        assert frames.tolist() == selected
        if clipping:
            grid = (selected[start :: clipping.step][: clipping.length] for start in range(0, count, clipping.hop))
            assert members(frames, clips) == [clip for clip in grid if len(clip) == clipping.length]


@pytest.mark.parametrize("selection", [Selection("spread", 8), Selection("step", 8, 5)])
def test_annotations_of_only_the_selected_frames_cost_no_clip(selection):
    sampling, is_usable = Sampling(selection, Clipping(4, 1, 4)), np.isin(range(100), selection.frames(100))
    assert members(*sampling.choose(is_usable)) == selection.frames(100).reshape(2, 4).tolist()


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    root = tmp_path_factory.mktemp("faces")
    for name, frames in FACES.items():
        write_numbered(root / f"videos/s/{name}.mp4", 30)
        write_json(root / f"notes/s/{name}.json", dict.fromkeys(frames, WHOLE))
    return FolderDatabase(root / "videos", annotations=root / "notes")


@pytest.mark.parametrize("per", ["frame", "clip"])
@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("runs", {"max_number_of_frames": 3}, [4, 14, 20]),
        ("runs", {"selection_style": "first", "max_number_of_frames": 7}, [1, 2, 3, 4, 5, 6, 8]),
        ("runs", {"step_size": 4}, [2, 6, 14, 18, 22]),
        ("runs", {"clip_length": 4}, [[1, 2, 3, 4], [13, 14, 15, 16], [17, 18, 19, 20]]),
        ("runs", {"clip_length": 4, "max_number_of_frames": 4}, [[14, 17, 19, 22]]),
        ("short", {"clip_length": 5}, [[10, 11, 10, 11, 10]]),
        ("short", {"step_size": 8}, [3, 11]),
        ("one", {"fps": 5}, [1]),
        ("one", {"fps": 5, "clip_length": 2}, [[1, 1]]),
    ],
)
def test_frames_and_clips_are_chosen_among_those_with_a_face(faces, name, options, expected, per):
    path, annotations = f"{faces.original_directory}/s/{name}.mp4", dict.fromkeys(FACES[name], WHOLE)
    found = decode_video(path, crop=AnnotationCrop(per=per), annotations=annotations, **options)
    assert (numbers(found) if found.ndim == 4 else list(map(numbers, found))) == expected


@pytest.mark.filterwarnings("ignore:The cache is not used")
@pytest.mark.parametrize("per", ["frame", "clip"])
@pytest.mark.parametrize("clips", [{}, {"clip_length": 3}, {"clip_length": 3, "random_clips": 2}])
@pytest.mark.parametrize(
    "selection",
    [{}, {"fps": 5}, {"step_size": 4}, {"max_number_of_frames": 4}, {"selection_style": "random", "fps": 12.5}],
)
def test_every_video_gives_its_faces_with_their_numbers_and_times(faces, tmp_path, selection, clips, per):
    def epochs(**more):
        load = LoadVideo(size=(24, 48), crop=AnnotationCrop(per=per), **selection, **clips)
        gen = BioGenerator(
            faces, faces.objects(), load, None, True, record_to_target=lambda r: (r.frames, r.times), **more
        )
        found = []
        for data, (frames, times), key in itertools.chain(gen(), gen()):
            frames, name = np.ravel(frames).tolist(), key.decode()[2:]
            assert numbers(data.reshape(-1, 3, 24, 48)) == frames and set(frames) <= set(FACES[name])
            assert np.allclose(times, np.array(frames) / 25)
            found.append((name, frames))
        assert {name for name, _ in found} == set(FACES) and len(found) == 2 * gen.num_records()
        return found

    assert epochs() == epochs(cache=tmp_path)


def test_a_short_video_or_a_photo_fills_one_clip(tmp_path):
    video = write_numbered(tmp_path / "a.mp4", 5)
    Image.fromarray(picture(9)).save(photo := tmp_path / "b.png")
    for path, options, expected in [
        (video, {"clip_length": 7}, [0, 1, 2, 3, 4, 0, 1]),
        (video, {"clip_length": 4, "clip_step": 2}, [0, 2, 4, 0]),
        (video, {"clip_length": 6, "random_clips": 1}, [0, 1, 2, 3, 4, 0]),
        (photo, {"clip_length": 3, "step_size": 2}, [9, 9, 9]),
    ]:
        assert list(map(numbers, LoadVideo(**options)(None, path))) == [expected]
        with pytest.raises(LoadError, match="no frame or clip"):
            LoadVideo(short="skip", **options)(None, path)
    with pytest.raises(LoadError, match=r"over the limit of 16 GiB.*clip_length"):
        LoadVideo(size=1000, clip_length=60_000)(None, photo)


def test_filled_clips_resume_and_come_from_processes_alike(videos):
    def make(**more):
        return frames_of(videos, load_data=LoadVideo(size=8, clip_length=12), shuffle=True, frame_keys=True, **more)

    check_resumes(make, step=3)
    assert exact(make(processes=2)()) == exact(make(processes=0)())
