"""Random captures: whatever their rates, starts, gaps and offsets, all streams are within half a frame."""

import json
import os

import numpy as np
import pytest
from captures import RATE, exact, generator, heard_at, packets, seen_at, steady, without, write_capture
from media import shown
from streams import MODES

from bob.bio.generator import LoadAudio, LoadStreams, LoadVideo, ManifestDatabase

SEEDS = range(int(os.environ.get("BOB_GENERATOR_CAPTURES", 12)))
FILES = 2
SELECTIONS = [
    {},
    {"clip_length": 4},
    {"clip_length": 3, "clip_step": 2, "clip_hop": 5},
    {"clip_length": 4, "random_clips": 6},
    {"selection_style": "random", "max_number_of_frames": 9},
    {"step_size": 3, "clip_length": 2},
]


class Case:
    """The leader's first frame is at 300 ms. Each fault is small, so that together they cost less than a second."""

    def __init__(self, seed, root):
        self.random = random = np.random.default_rng(seed)
        self.fps = {name: random.choice([12, 15, 24, 25, 29.97, 30, 50]) for name in ("color", "depth", "infrared")}
        self.starts = {"color": 300, **{name: int(random.integers(100, 420)) for name in ("depth", "infrared", "room")}}
        self.times = [self._write(root, file) for file in range(FILES)]
        rows = [{"path": f"{file}.mkv", "subject_id": str(file), "depth": f"{file}.d.mkv"} for file in range(FILES)]
        self.database = ManifestDatabase.from_rows(rows, root)

    def _write(self, root, file):
        random = self.random
        end = int(random.integers(1800, 2600))
        times = {name: self._camera(name, end + int(random.integers(-60, 100))) for name in self.fps}
        times["voice"] = self._with_gap(packets(end + int(random.integers(-60, 100)), int(random.integers(100, 420))))
        times["room"] = packets(end + int(random.integers(-60, 100)), self.starts["room"])
        codec = random.choice(["libx264", "ffv1"])
        write_capture(root / f"{file}.mkv", times["color"], times["voice"], codec, file=file)
        write_capture(root / f"{file}.d.mkv", times["depth"], codec="depth", shape=(10, 14))
        write_capture(root / f"{file}.ir.mp4", times["infrared"], shape=(36, 72), file=file)
        write_capture(root / f"{file}.wav", sound=times["room"])
        return times

    def _camera(self, name, end):
        times = steady(self.fps[name], end, self.starts[name])
        jitter = self.random.choice([0, 100]) / self.fps[name]
        times[1:] += np.rint(self.random.uniform(-jitter, jitter, len(times) - 1)).astype(int)
        return self._with_gap(times)

    def _with_gap(self, times):
        start = self.random.integers(600, 1600)
        return without(times, start, start + self.random.choice([0, 130]))

    def loader(self, selection):
        loaders = {"color": LoadVideo(**selection), "depth": LoadVideo(color="gray"), "infrared": LoadVideo((24, 48))}
        paths = {"depth": "depth", "infrared": lambda f: f"{f.path}.ir.mp4", "room": lambda f: f"{f.path}.wav"}
        offsets = {name: (start - 300) / 1000 for name, start in self.starts.items()}
        return LoadStreams(loaders | {"voice": LoadAudio(), "room": LoadAudio()}, paths=paths, offsets=offsets)

    def check(self, data, target):
        file, _ = shown(data["color"].reshape(-1, *data["color"].shape[-3:])[0])
        leader, frame_ms = np.atleast_1d(seen_at(data["color"])), 1000 / self.fps["color"]
        assert np.allclose(300 + 1000 * target, leader)
        for name in ("depth", "infrared"):
            delays = np.abs(np.atleast_1d(seen_at(data[name])) - leader)
            assert (delays == np.abs(self.times[file][name] - leader[:, None]).min(axis=1)).all(), "it is the nearest"
            # With its jitter, a frame lasts up to a fifth longer than usual.
            assert delays.max() <= 1.2 * max(frame_ms, 1000 / self.fps[name]) / 2 + 1
        for name in ("voice", "room"):
            heard = heard_at(data[name])
            assert np.abs(heard - (leader[0] + np.arange(len(heard)) * 1000 / RATE)).max() <= frame_ms / 2 + 2
            assert abs(1000 * len(heard) / RATE - (leader[-1] + frame_ms - leader[0])) <= 0.71 * frame_ms + 1

    def surely_covered(self, file):
        """The leader's frames that lie well away from any stream's start, end and gap."""
        leader, margin = self.times[file]["color"], 1000 / self.fps["color"]
        is_covered = np.ones(len(leader), bool)
        for name, times in self.times[file].items():
            is_gap = np.diff(times) > 1.5 * 1000 / self.fps.get(name, 50)
            for start, stop in zip(
                [0, *times[:-1][is_gap], times[-1]], [times[0], *times[1:][is_gap], 9999], strict=True
            ):
                is_covered &= (leader < start - margin) | (leader > stop)
        return set(leader[is_covered].tolist())


@pytest.mark.parametrize("seed", SEEDS)
def test_all_streams_stay_in_step_shuffled_cached_and_resumed(seed, tmp_path):
    case, selection = Case(seed, tmp_path), SELECTIONS[seed % len(SELECTIONS)]
    options = {"shuffle": MODES[seed % len(MODES)], "seed": seed, "record_to_target": lambda one: one.times}

    def make(**more):
        return generator(case.database, case.loader(selection), **options, **more)

    plain = make()
    epochs = [list(plain()) for _ in range(2)]
    assert len(epochs[0]) == len(epochs[1]) > FILES
    for data, target, _ in epochs[0] + epochs[1]:
        case.check(data, target)
    assert len({data[name].shape for data, _, _ in epochs[0] for name in ("voice", "room")}) == 1

    cached = make(cache=tmp_path / "cache")
    assert exact(cached()) == exact(epochs[0])
    second, done = cached(), int(case.random.integers(1, len(epochs[1])))
    records = [next(second) for _ in range(done)]
    resumed = make(cache=tmp_path / "cache" if seed % 2 else None)
    resumed.load_state_dict(json.loads(json.dumps(cached.state_dict())))
    records += resumed()
    assert exact(records) == exact(epochs[1])
    assert np.array_equal([target for _, target, _ in records], [target for _, target, _ in epochs[1]])


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_each_frame_that_all_streams_cover_comes_once(seed, tmp_path):
    case = Case(seed, tmp_path)
    frames = [shown(data["color"]) for data, _, _ in generator(case.database, case.loader({}))()]
    assert frames == sorted(set(frames))
    for file in range(FILES):
        covered = case.surely_covered(file)
        assert len(covered) > 3 and covered <= {time for of, time in frames if of == file}
