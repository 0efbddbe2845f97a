"""Records arrive as they were returned, and errors are neither swallowed nor kept for too long."""

import collections
import dataclasses
import errno
import itertools
import json
import time
from types import SimpleNamespace

import numpy as np
import pytest
from media import box, everything, make_images, make_videos, write_video
from PIL import Image
from streams import counting, frames_of, pairs

from bob.bio.generator import (
    AnnotationCrop,
    Balanced,
    BioGenerator,
    FolderDatabase,
    LabelMap,
    LoadError,
    LoadImage,
    LoadVideo,
    Shard,
    StateError,
)
from bob.bio.generator._readers.frames import _Frames

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Capture:
    first: np.ndarray


CONTAINERS = {
    "named tuple": (lambda array: Pair(array, 0.5), lambda data: data.first),
    "ordered dict": (lambda array: collections.OrderedDict(first=array), lambda data: data["first"]),
    "default dict": (lambda array: collections.defaultdict(list, first=array), lambda data: data["first"]),
    "dataclass": (Capture, lambda data: data.first),
    "namespace": (lambda array: SimpleNamespace(first=array), lambda data: data.first),
}


@pytest.mark.parametrize(("wrap", "unwrap"), CONTAINERS.values(), ids=CONTAINERS)
def test_arrays_in_any_container_are_copied(wrap, unwrap):
    def reuse_one_buffer(database, name):
        buffer = np.zeros(1)
        for buffer[0] in range(4):
            yield wrap(buffer)

    def add_one_in_place(data, rng):
        assert type(data) is type(wrap(None))
        return np.add(unwrap(data), 1, out=unwrap(data))

    options = {"transform": add_one_in_place, "shuffle": Balanced(records=12), "threads": 2}
    gen = BioGenerator(None, ["a"], reuse_one_buffer, lambda name: 0, True, **options)
    assert sorted(next(gen.batches(12))[0].ravel()) == sorted([1, 2, 3, 4] * 3)


def test_a_batch_keeps_named_tuples_and_ordered_dicts():
    gen = BioGenerator(None, ["a", "b"], lambda *_: collections.OrderedDict(z=Pair(np.ones(2), np.zeros(3)), a=1))
    data, _, _ = next(gen.batches(2))
    assert (type(data), list(data), data["z"].second.shape) == (collections.OrderedDict, ["z", "a"], (2, 3))


@pytest.mark.parametrize("pad", [None, 0])
def test_text_keeps_its_trailing_nuls(pad):
    data, _, _ = next(BioGenerator(None, ["a"], lambda *_: (b"x\0\0", "é\0", [b"\0", b"y"])).batches(1, pad=pad))
    assert [part.tolist() for part in (data if pad is None else data["data"])] == [
        [b"x\0\0"],
        ["é\0".encode()],
        [[b"\0", b"y"]],
    ]


def test_keys_can_be_left_out():
    gen = counting([3, 2])
    assert [(data.tolist(), labels.tolist()) for data, labels in gen.batches(4, keys=False)] == [
        ([[0, 0], [0, 1], [0, 2], [1, 0]], [0, 0, 0, 1]),
        ([[1, 1]], [1]),
    ]


def stop_at_c(name, *_):
    return next(iter([] if name == "c" else [0]))


@pytest.mark.parametrize("multiple", [False, True])
@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"biofile_to_label": stop_at_c}, RuntimeError),
        ({"biofile_to_label": stop_at_c, "shuffle": Balanced()}, RuntimeError),
        ({"shuffle": Balanced(by=stop_at_c)}, RuntimeError),
        ({"transform": lambda data, rng: stop_at_c(chr(np.ravel(data)[0]))}, RuntimeError),
        ({"load_data": lambda database, name: [stop_at_c(name)]}, LoadError),
    ],
)
def test_a_stop_iteration_of_the_users_is_raised_with_the_files_name(options, error, multiple):
    options = {"load_data": lambda database, name: [ord(name)], "multiple_samples": multiple, **options}
    for read in (BioGenerator.__call__, lambda gen: gen.batches(6)):
        with pytest.raises(error, match=r"StopIteration.*'c'|'c'.*StopIteration"):
            list(read(BioGenerator(None, list("abcdef"), **options)))


def test_a_stop_iteration_in_labels_a_label_map_or_a_source():
    with pytest.raises(RuntimeError, match=r"StopIteration.*'c'"):
        list(BioGenerator(None, list("abcd"), lambda *_: 0, stop_at_c).labels)
    with pytest.raises(RuntimeError, match=r"StopIteration.*'c'"):
        LabelMap.fit(list("abcd"), by=stop_at_c)
    with pytest.raises(LoadError, match=r"'c'.*StopIteration"):
        BioGenerator(None, ["c"], LoadImage(source=stop_at_c))


def failing(times, **options):
    """File 3 of 8 fails so many times, and then loads."""
    gen = counting([10] * 8, shuffle=True, on_error="skip", **options)
    load, failures = gen.load_data, iter(range(times))

    def load_or_fail(database, name):
        if name == "3" and next(failures, None) is not None:
            raise OSError(errno.EIO, "Input/output error")
        return load(database, name)

    gen.load_data = load_or_fail
    return gen


def test_a_passing_error_while_counting_loses_nothing_and_keeps_ranks_equal():
    ranks = [pairs(failing(rank, shard=Shard(rank, 2))()) for rank in range(2)]
    assert sorted(ranks[0] + ranks[1]) == everything([10] * 8)


def test_a_file_that_could_not_be_counted_is_tried_again_in_the_next_epoch():
    gen = failing(2)
    assert [len(list(gen())) for _ in range(3)] == [70, 80, 80]
    assert gen.skipped == [b"3"]


@pytest.mark.parametrize("cached", [False, True])
def test_a_source_and_lazy_annotations_are_asked_only_for_what_is_read(tmp_path, cached):
    make_videos(tmp_path / "videos", [2] * 16)
    calls = collections.Counter()

    class Annotated(FolderDatabase):
        def annotations(self, file):
            calls["annotations"] += 1
            return {"0": box(0, 0, 9, 9), "1": box(0, 0, 9, 9)}

    def source(file):
        calls["source"] += 1
        return (tmp_path / "videos" / file.make_path()).read_bytes()

    options = {"shard": Shard(0, 4), "cache": tmp_path / "cache" if cached else None}
    gen = frames_of(
        Annotated(tmp_path / "videos"), load_data=LoadVideo(source=source, crop=AnnotationCrop()), **options
    )
    list(gen())
    calls.clear()
    assert len(list(gen())) == gen.num_records() == 8
    assert calls == ({} if cached else {"source": 4, "annotations": 4})


def test_closing_a_pass_does_not_wait_for_the_queued_calls_of_source(tmp_path):
    make_images(tmp_path, 1)
    calls = []

    def source(name):
        calls.append(name)
        time.sleep(0.2)
        return tmp_path / "id0/i000.png"

    records = BioGenerator(None, list(map(str, range(16))), LoadImage(source=source), threads=16)()
    next(records)
    calls.clear()
    records.close()
    assert len(calls) <= 2


@pytest.mark.parametrize("shuffle", [False, "within", "mixed", "uniform"])
@pytest.mark.parametrize("position", [[0, 10**6], [10**6, 0], [0, 13]])
def test_a_position_past_the_end_is_refused(tmp_path, shuffle, position):
    gen = frames_of(make_videos(tmp_path, [3, 4, 5]), shuffle=shuffle)
    next(gen())
    with pytest.raises(StateError, match="no pass of epoch 0 stands at"):
        gen.load_state_dict(gen.state_dict() | {"positions": [position]})


@pytest.mark.parametrize("iterate", [False, True])
def test_a_position_past_the_end_of_a_file_that_only_loading_can_count(iterate):
    gen = counting([3, 4], iterate)
    next(gen())
    gen.load_state_dict(gen.state_dict() | {"positions": [[0, 4]]})
    with pytest.raises(StateError, match=r"record 4 of '0'.*only 3"):
        list(gen())


def test_a_state_from_before_a_listing_grew_resumes_on_the_old_files(tmp_path):
    gen = frames_of(make_images(tmp_path, 3), multiple_samples=False)
    list(itertools.islice(gen(), 2))
    Image.new("L", (4, 4)).save(tmp_path / "id2/z.heic", "PNG")
    with pytest.raises(StateError, match=r"files=3, but now files=4"):
        frames_of(FolderDatabase(tmp_path), multiple_samples=False).load_state_dict(gen.state_dict())
    resumed = frames_of(FolderDatabase(tmp_path, extensions=["png"]), multiple_samples=False)
    resumed.load_state_dict(gen.state_dict())
    assert len(list(resumed())) == 1


def test_options_that_numpy_made_work_and_an_empty_cache_name_does_not():
    assert pairs(counting([9], shuffle=np.True_, frame_keys=np.False_)()) == pairs(counting([9], shuffle=True)())
    with pytest.raises(ValueError, match="empty name"):
        counting([9], cache="")


def test_a_label_map_with_a_class_twice_is_refused(tmp_path):
    LabelMap(["a", "b"]).save(path := tmp_path / "labels.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"classes": ["a", "b", "a"]}))
    with pytest.raises(ValueError, match="class 'a' twice"):
        LabelMap.load(path)


def test_a_cursor_that_leaves_out_a_record_is_an_error(tmp_path, monkeypatch):
    gen = BioGenerator(None, [write_video(tmp_path / "a.mp4", 8)], LoadVideo(), None, True, threads=1)
    read = _Frames.read
    monkeypatch.setattr(_Frames, "read", lambda self, records: read(self, [one for one in records if one != 5]))
    with pytest.raises(LoadError, match="fewer than the 8 records"):
        list(gen())
