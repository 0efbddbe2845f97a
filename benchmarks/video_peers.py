"""Other video loaders, each set up as its best user would: whole batches at a time, and one decoder thread a core.

A contender returns a function that starts a pass. A pass yields the keys of each batch.
"""

import json
from collections.abc import Callable, Iterator

import numpy as np
from feeding import cores, from_generator, threaded
from material import CROP, EYES, SIZE, annotation_file

BATCH = 32
#: Where ArcFace has each point in a picture of 112 by 112, as (y, x).
ARCFACE = {
    "reye": (51.6963, 38.2946),
    "leye": (51.5014, 73.5318),
    "nose": (71.7366, 56.0252),
    "mouthright": (92.3655, 41.5493),
    "mouthleft": (92.2041, 70.7299),
}
_ARCFACE_TARGETS = [complex(x, y) for y, x in ARCFACE.values()]
_ROWS, _COLUMNS = slice(CROP.top, CROP.top + CROP.height), slice(CROP.left, CROP.left + CROP.width)


def _spread(count: int) -> list[int]:
    return [int((place + 0.5) * count / 20) for place in range(20)]


def _groups(count: int, task: str) -> list[list[int]]:
    if task == "spread":
        return [_spread(count)]
    return [list(range(first, min(first + BATCH, count))) for first in range(0, count, BATCH)]


def _cropped(frames: np.ndarray) -> np.ndarray:
    import cv2

    return np.stack([cv2.resize(frame[_ROWS, _COLUMNS], SIZE, interpolation=cv2.INTER_AREA) for frame in frames])


def _torchcodec_decoder(path: str, threads: int = 1, **options):
    from torchcodec.decoders import VideoDecoder

    return VideoDecoder(path, num_ffmpeg_threads=threads, dimension_order="NHWC", **options)


def torchcodec(path: str, task: str, threads: int = 1) -> Iterator[np.ndarray]:
    decoder = _torchcodec_decoder(path, threads)
    for group in _groups(len(decoder), task):
        frames = decoder.get_frames_at(group).data.numpy()
        yield _cropped(frames) if task == "crop" else frames


def torchcodec_transforms(path: str, task: str) -> Iterator[np.ndarray]:
    """Its own crop cannot be placed, but a central one costs the same."""
    from torchcodec.transforms import CenterCrop, Resize

    decoder = _torchcodec_decoder(path, transforms=[CenterCrop((CROP.height, CROP.width)), Resize(SIZE)])
    return (decoder.get_frames_at(group).data.numpy() for group in _groups(len(decoder), task))


def decord(path: str, task: str) -> Iterator[np.ndarray]:
    import decord

    decord.bridge.set_bridge("torch")
    reader = decord.VideoReader(path, num_threads=1)
    for group in _groups(len(reader), task):
        frames = reader.get_batch(group).numpy()
        yield _cropped(frames) if task == "crop" else frames


def opencv(path: str, task: str, threads: int = 1) -> Iterator[np.ndarray]:
    import cv2

    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads])
    shape = (
        SIZE if task == "crop" else [int(capture.get(n)) for n in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)]
    )
    grabbed, frame = 0, None
    for group in _groups(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), task):
        batch = np.empty((len(group), *shape, 3), np.uint8)
        for number, row in zip(group, batch, strict=True):
            while grabbed <= number:
                grabbed += capture.grab()
            _, frame = capture.retrieve(frame)
            cv2.cvtColor(_cropped([frame])[0] if task == "crop" else frame, cv2.COLOR_BGR2RGB, row)
        yield batch


def opencv_aligned(path: str, task: str) -> Iterator[np.ndarray]:
    """One `warpAffine` a frame. Unlike ours, it does not filter as it shrinks, which is less work."""
    import cv2

    matrix_of = five_points_to_arcface if task == "five points" else _eyes_to_targets
    annotations = json.loads(annotation_file(path).read_text())
    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    frame = None
    for group in _groups(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), task):
        batch = np.empty((len(group), *SIZE, 3), np.uint8)
        for number, row in zip(group, batch, strict=True):
            _, frame = capture.read(frame)
            face = cv2.warpAffine(frame, matrix_of(annotations[str(number)]), SIZE)
            cv2.cvtColor(face, cv2.COLOR_BGR2RGB, row)
        yield batch


def _eyes_to_targets(annotation: dict) -> np.ndarray:
    """With points as complex numbers, one factor both turns and scales."""
    right, left = (complex(x, y) for y, x in (annotation["reye"], annotation["leye"]))
    right_target, left_target = (complex(x, y) for y, x in EYES)
    factor = (left_target - right_target) / (left - right)
    return _matrix(factor, right_target - factor * right)


def five_points_to_arcface(annotation: dict) -> np.ndarray:
    """The least-squares fit in closed form. It is several times quicker than scikit-image's, which InsightFace uses."""
    points = [complex(x, y) for y, x in map(annotation.get, ARCFACE)]
    centre = sum(points) / len(points)
    offsets = [point - centre for point in points]
    agreement = sum(offset.conjugate() * target for offset, target in zip(offsets, _ARCFACE_TARGETS, strict=True))
    factor = agreement / sum(abs(offset) ** 2 for offset in offsets)
    return _matrix(factor, sum(_ARCFACE_TARGETS) / len(points) - factor * centre)


def _matrix(factor: complex, shift: complex) -> np.ndarray:
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])


def _video_as_array() -> type:
    import sys
    from unittest import mock

    # Bob's face detectors import torchvision, which does not load beside a CPU torch and plays no part in loading.
    for absent in ("torchvision", "torchvision.ops", "torchvision.transforms", "torchvision.ops.boxes"):
        sys.modules.setdefault(absent, mock.MagicMock())
    from bob.bio.video import VideoAsArray

    return VideoAsArray


def _tensors(read: Callable, paths: list[str], task: str) -> Iterator[tuple]:
    import torch

    for path in paths:
        for frames in read(path, task):
            yield torch.from_numpy(frames).permute(0, 3, 1, 2), [path] * len(frames)


def _one_thread_each(read: Callable, path: str, task: str) -> None:
    """Also imports the peer, so that workers inherit it and no pass pays for that."""
    import torch  # isort: skip (decord must come after it)
    import cv2

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    next(read(path, task))


def in_workers(read: Callable, paths: list[str], task: str) -> Callable:
    from torch.utils.data import DataLoader, IterableDataset, get_worker_info

    class Videos(IterableDataset):
        """Each worker reads its own videos from start to end."""

        def __iter__(self):
            return _tensors(read, paths[get_worker_info().id :: cores()], task)

    _one_thread_each(read, paths[0], task)
    loader = DataLoader(Videos(), None, num_workers=cores(), persistent_workers=True)
    return lambda: (keys for _, keys in loader)


def on_threads(read: Callable, paths: list[str], task: str) -> Callable:
    _one_thread_each(read, paths[0], task)
    return lambda: (keys for _, keys in threaded(lambda thread: _tensors(read, paths[thread :: cores()], task)))


def with_own_threads(read: Callable, path: str) -> Callable:
    """One decoder, whose own threads use every core."""
    import cv2

    cv2.setNumThreads(cores())
    return lambda: read(path, "all", threads=cores())


def in_parts(path: str) -> Callable:
    """Each thread seeks once, and decodes its own part of one video."""

    def decode(thread: int) -> Iterator:
        decoder = _torchcodec_decoder(path)
        start, stop = (len(decoder) * part // cores() for part in (thread, thread + 1))
        for first in range(start, stop, BATCH):
            yield decoder.get_frames_in_range(first, min(first + BATCH, stop)).data

    _one_thread_each(torchcodec, path, "all")
    return lambda: threaded(decode)


def floor(paths: list[str]) -> Callable:
    """Bare decoding: nothing converted, nothing kept."""
    import av

    def decode(thread: int) -> Iterator[list[str]]:
        for path in paths[thread :: cores()]:
            with av.open(path) as container:
                container.streams.video[0].codec_context.thread_count = 1
                yield [path for _ in container.decode(video=0)]

    return lambda: threaded(decode)


def seeking(paths: list[str], records: int) -> Callable:
    """A seek a frame, in decoders that stay open. A whole pass would take many minutes, so this is part of one."""
    from torch.utils.data import DataLoader, Dataset, RandomSampler

    class Frames(Dataset):
        """Every frame of every video, by its place."""

        def __init__(self) -> None:
            self.decoders: dict = {}

        def __len__(self) -> int:
            return 300 * len(paths)

        def __getitem__(self, place: int):
            path = paths[place // 300]
            if path not in self.decoders:
                self.decoders[path] = _torchcodec_decoder(path, seek_mode="approximate")
            return _cropped([self.decoders[path][place % 300].numpy()])[0], path

    _one_thread_each(torchcodec, paths[0], "crop")
    sampler = RandomSampler(frames := Frames(), num_samples=records)
    loader = DataLoader(frames, 64, sampler=sampler, num_workers=cores(), persistent_workers=True)
    return lambda: (keys for _, keys in loader)


def shuffle_buffer(paths: list[str], task: str, memory: int, batch_size: int) -> Callable:
    """Shuffled videos, read in order on threads, through a buffer of `memory` bytes."""
    random = np.random.default_rng(0)

    def records() -> Iterator[tuple]:
        order, buffer = random.permutation(paths).tolist(), []
        for frames, keys in threaded(lambda thread: _tensors(opencv, order[thread :: cores()], task)):
            for frame, key in zip(frames.permute(0, 2, 3, 1).numpy(), keys, strict=True):
                buffer.append((frame.copy(), key))
                if len(buffer) * frame.nbytes > memory:
                    place = random.integers(len(buffer))
                    buffer[place], buffer[-1] = buffer[-1], buffer[place]
                    yield buffer.pop()
        yield from (buffer[place] for place in random.permutation(len(buffer)))

    def batches() -> Iterator[tuple]:
        arriving = records()
        while batch := [record for _, record in zip(range(batch_size), arriving, strict=False)]:
            frames, keys = zip(*batch, strict=True)
            np.stack(frames)
            yield keys

    _one_thread_each(opencv, paths[0], task)
    return batches


def bob_to_tensorflow(paths: list[str]) -> Callable:
    video_as_array = _video_as_array()

    def records() -> Iterator[tuple]:
        return ((frame, 0, path) for path in paths for frame in video_as_array(path, selection_style="all"))

    return from_generator(records, (3, 480, 640), BATCH)
