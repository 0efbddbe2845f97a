import random
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from augmenting import check_seeding, draw_globals, noise, rng, same, seed_globals
from PIL import Image
from streams import check_resumes, frames_of, python_command, run

from bob.bio.generator import Augment, LoadVideo
from bob.bio.generator._augment import for_gray_records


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


def test_a_resumed_pass_gets_the_same_pixels(videos):
    loader = LoadVideo(size=8, selection_style="first", max_number_of_frames=2)
    check_resumes(lambda: frames_of(videos, load_data=loader, shuffle=True, transform=Augment(jitter)), step=3)


@pytest.mark.parametrize(
    ("record", "pictures"),
    [
        ((8, 6), [(8, 6)]),
        ((3, 8, 6), [(3, 8, 6)]),
        ((8, 6, 3), [(8, 6, 3)]),
        ((2, 8, 6), [(8, 6)] * 2),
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


@pytest.mark.parametrize("frames", [1, 3])
def test_a_short_gray_clip_is_a_clip_when_the_records_are_known_to_be_gray(frames):
    augment, clip = Augment(np.flipud), noise(frames, 8, 6)
    for_gray = cloudpickle.loads(cloudpickle.dumps(for_gray_records(augment)))
    assert same(for_gray(clip, rng()), clip[:, ::-1])
    assert same(augment(clip, rng()), clip[::-1])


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
