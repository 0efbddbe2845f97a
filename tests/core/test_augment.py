import random
import sys
import wave
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from augmenting import check_seeding, draw_globals, noise, rng, same, seed_globals
from in_processes import needs_proc
from media import write_video
from PIL import Image
from streams import check_resumes, frames_of, python_command, run

from bob.bio.generator import Augment, BioGenerator, BioGeneratorError, LoadAudio, LoadImage, LoadVideo


def jitter(picture):
    return picture + random.random() + np.random.randn()


def test_a_function_is_seeded_for_each_record():
    check_seeding(Augment(jitter), noise(3, 8, 6))


def test_python_and_numpy_draw_different_numbers():
    first, second = Augment(lambda _: np.array([random.random(), np.random.rand()]))(noise(4, 4), rng())
    assert first != second


def test_the_generators_are_put_back_after_an_error():
    seed_globals(1)
    expected = draw_globals()
    seed_globals(1)
    with pytest.raises(ZeroDivisionError):
        Augment(lambda picture: random.random() / 0)(noise(4, 4), rng())
    assert draw_globals() == expected


def test_threads_do_not_take_each_others_numbers():
    augment = Augment(lambda _: np.array([np.random.rand(20_000).sum() for _ in range(5)]))

    def draw(seed):
        return augment(noise(4, 4), rng(seed)).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draw, range(40))) == list(map(draw, range(40)))


def test_a_worker_gets_the_same_pixels_and_imports_no_framework(tmp_path):
    augment = Augment(lambda picture: picture + random.random() + np.random.randn())
    (tmp_path / "augment").write_bytes(cloudpickle.dumps(augment))
    code = """
        import pickle, sys, numpy as np
        from bob.bio.generator._base.workers import become_our_worker
        become_our_worker()
        augment = pickle.load(open(sys.argv[1], "rb"))
        print(augment(np.zeros((2, 2)), np.random.default_rng(5)).tolist())
        assert not {"torch", "torchvision", "albumentations", "tensorflow"} & set(sys.modules)
    """
    printed = run(python_command(code, tmp_path / "augment"))
    assert printed.strip() == str(augment(np.zeros((2, 2)), rng(5)).tolist())


@needs_proc
def test_workers_do_not_repeat_each_other_with_copies_of_a_generator(videos):
    def noisy(generator_of):
        return frames_of(videos, transform=Augment(lambda picture: generator_of().random(1)), processes=2)

    kept = rng()
    with pytest.raises(BioGeneratorError, match="generator of its own"):
        list(noisy(lambda: kept)())
    drawn = [data.item() for data, _, _ in noisy(np.random.default_rng)()]
    assert len(set(drawn)) == len(drawn)


def test_a_resumed_pass_gets_the_same_pixels(videos):
    loader = LoadVideo(size=8, selection_style="first", max_number_of_frames=2)
    check_resumes(lambda: frames_of(videos, load_data=loader, shuffle=True, transform=Augment(jitter)), step=3)


@pytest.mark.parametrize(
    ("record", "pictures"),
    [
        ((8, 6), [(8, 6)]),
        ((3, 8, 6), [(3, 8, 6)]),
        ((8, 6, 3), [(8, 6, 3)]),
        ((1, 8, 6), [(1, 8, 6)]),
        ((8, 6, 4), [(8, 6, 4)]),
        ((3, 3, 8, 6), [(3, 8, 6)] * 3),
        ((2, 8, 6, 3), [(8, 6, 3)] * 2),
        ((0, 3, 8, 6), []),
        ((5,), [(5,)]),
    ],
)
def test_a_function_gets_each_picture_as_it_is(record, pictures):
    shapes = []
    data = noise(*record)
    assert same(Augment(lambda picture: shapes.append(picture.shape) or picture)(data, rng()), data)
    assert shapes == pictures


@pytest.mark.parametrize(
    ("record", "axes", "pictures"),
    [
        ((2, 8, 6), "THW", [(8, 6)] * 2),
        ((4, 8, 6), "CHW", [(4, 8, 6)]),
        ((8, 6, 5), "HWC", [(8, 6, 5)]),
        ((3, 8, 3), "HWC", [(3, 8, 3)]),
        ((2, 4, 8, 6), "TCHW", [(4, 8, 6)] * 2),
        ((3, 5, 8, 6), "whole", [(3, 5, 8, 6)]),
        ((2, 2, 3, 8, 6), "NTCHW", [(3, 8, 6)] * 4),
    ],
)
def test_any_other_shape_needs_its_axes(record, axes, pictures):
    shapes, data = [], noise(*record)
    with pytest.raises(ValueError, match=r"cannot tell which axes.*Augment\(transforms, axes="):
        Augment(np.flipud)(data, rng())
    assert same(Augment(lambda picture: shapes.append(picture.shape) or picture, axes=axes)(data, rng()), data)
    assert shapes == pictures


def test_axes_that_are_none_or_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="axes='WHC' is not valid"):
        Augment(np.flipud, axes="WHC")
    with pytest.raises(ValueError, match=r"expects the axes CHW, but the record has the shape \(8, 6\)"):
        Augment(np.flipud, axes="CHW")(noise(8, 6), rng())


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    """Each has lengths of 3 or 4 where a guess would take them for channels."""
    folder = tmp_path_factory.mktemp("captures")
    write_video(folder / "v.mp4", list(noise(3, 16, 16, 3)))
    np.save(folder / "gray.npy", noise(3, 8, 4))
    Image.fromarray(noise(3, 4, 3)).save(folder / "i.png")
    with wave.open(str(folder / "s.wav"), "wb") as sound:
        sound.setparams((1, 2, 100, 0, "NONE", ""))
        sound.writeframes(noise(300, dtype=np.int16).tobytes())
    return folder


def shapes_given(path, load_data, multiple_samples, **options):
    augment = Augment(lambda picture: np.array(picture.shape), **options)
    data = next(BioGenerator(None, [path], load_data, None, multiple_samples, transform=augment)())[0]
    return data.shape[:-1], tuple(data.reshape(-1, data.shape[-1])[0])


@pytest.mark.parametrize(
    ("name", "load_data", "multiple_samples", "outer", "picture"),
    [
        ("i.png", LoadImage(), False, (), (3, 3, 4)),
        ("i.png", LoadImage(layout="HWC"), False, (), (3, 4, 3)),
        ("i.png", LoadImage(color="gray"), False, (), (3, 4)),
        ("i.png", None, False, (), (3, 3, 4)),
        ("v.mp4", None, True, (), (3, 16, 16)),
        ("v.mp4", None, False, (3,), (3, 16, 16)),
        ("v.mp4", LoadVideo(3, layout="HWC"), True, (), (3, 3, 3)),
        ("v.mp4", LoadVideo(4, clip_length=3, random_clips=1), True, (3,), (3, 4, 4)),
        ("v.mp4", LoadVideo(4, clip_length=1), False, (3, 1), (3, 4, 4)),
        ("v.mp4", LoadVideo(color="gray"), False, (3,), (16, 16)),
        ("gray.npy", LoadVideo(), True, (), (8, 4)),
        ("gray.npy", LoadVideo(), False, (3,), (8, 4)),
        ("gray.npy", LoadVideo(clip_length=1), True, (1,), (8, 4)),
        ("gray.npy", LoadVideo(clip_length=3, layout="HWC"), True, (3,), (8, 4)),
        ("gray.npy", LoadVideo(clip_length=3), False, (1, 3), (8, 4)),
        ("s.wav", LoadAudio(seconds=1), False, (), (3, 100)),
        ("s.wav", None, False, (), (300,)),
    ],
)
def test_the_loader_tells_the_axes(captures, name, load_data, multiple_samples, outer, picture):
    assert shapes_given(captures / name, load_data, multiple_samples) == (outer, picture)


def test_the_user_tells_the_axes_where_the_loader_cannot_and_may_overrule_it(captures):
    class Inverted(LoadVideo):
        def __call__(self, database, biofile):
            return 255 - super().__call__(database, biofile)

    for name, load_data in (("gray.npy", None), ("v.mp4", Inverted(8, color="gray"))):
        with pytest.raises(ValueError, match="cannot tell which axes"):
            shapes_given(captures / name, load_data, False)
        assert shapes_given(captures / name, load_data, False, axes="THW")[0] == (3,)
    assert shapes_given(captures / "gray.npy", LoadVideo(), False, axes="whole") == ((), (3, 8, 4))


def test_the_axes_follow_a_loader_that_is_replaced(captures):
    gen = BioGenerator(None, [captures / "v.mp4"], LoadVideo(color="gray"), transform=Augment(np.flipud))
    gen.load_data = lambda database, path: noise(3, 8, 6)
    assert same(next(gen())[0], noise(3, 8, 6)[::-1])


def test_nested_records_go_whole_and_nested_results_are_stacked():
    clip = noise(2, 3, 8, 6)
    assert same(Augment(lambda data: data["video"])({"video": clip}, rng()), clip)
    views = Augment(lambda picture: {"red": picture[0], "blue": picture[2]})(clip, rng())
    assert same(views["red"], clip[:, 0]) and same(views["blue"], clip[:, 2])


def test_a_pillow_result_gets_the_records_layout():
    picture = noise(3, 8, 6)
    assert same(Augment(lambda data: Image.fromarray(data.transpose(1, 2, 0)))(picture, rng()), picture)


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        (random.Random, "the class Random. Pass an instance"),
        ([jitter, jitter], "got a list.*Compose"),
        ("flip", "is not valid"),
        (lambda data, rng: data, r"takes \(data, rng\).*needs no Augment"),
        (Augment(jitter), "needs no Augment"),
        (sys.getrecursionlimit, "one argument"),
    ],
)
def test_what_is_no_transform_is_refused(transforms, message):
    with pytest.raises(TypeError, match=message):
        Augment(transforms)


@pytest.mark.parametrize("shape", [(3, 8, 6), (2, 3, 8, 6)])
def test_a_result_of_none_is_refused(shape):
    with pytest.raises(TypeError, match="returned None"):
        Augment(lambda picture: None)(noise(*shape), rng())
