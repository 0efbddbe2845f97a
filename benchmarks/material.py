"""The files that the benchmarks read, made once in a working folder."""

import itertools
import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image

from bob.bio.generator import Box, decode_video

CROP = Box(120, 200, 224, 224)
SIZE = 112, 112
EYES = (52, 38), (52, 74)  # Where an aligned crop has the right and the left eye, as (y, x).


@dataclass(frozen=True)
class Material:
    """Makes each file when it is first asked for, and finds it again in later runs."""

    folder: Path
    source: Path | None
    scale: float  # shrinks every workload, for a quick look

    def scaled(self, number: int) -> int:
        return max(2, round(number * self.scale))

    def video(self, height: int, frames: int) -> Path:
        """The source, looped and scaled, with x264's defaults."""
        path = self.folder / f"{height}p-{frames}.mp4"
        if not path.exists():
            width = 640 if height == 480 else height * 16 // 9
            with av.open(str(draft := path.with_suffix(".draft.mp4")), "w") as container:
                stream = container.add_stream("libx264", 25, width=width, height=height)
                for pixels in itertools.islice(itertools.cycle(self._frames()), frames):
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
                container.mux(stream.encode(None))
            draft.rename(path)
        return path

    def videos(self, count: int, height: int = 480, frames: int = 300) -> list[str]:
        video = self.video(height, frames)
        return copies([video], self.folder / video.stem, self.scaled(count))

    def videos_for_cores(self, count: int, cores: int) -> list[str]:
        """At least that many, and equally many for each core, so that no peer's worker stands idle."""
        video = self.video(480, 300)
        return copies([video], self.folder / video.stem, math.ceil(self.scaled(count) / cores) * cores)

    def tiny_videos(self, count: int) -> list[str]:
        return copies([self.video(36, 4)], self.folder / "tiny", count)

    def annotated_videos(self, count: int, cores: int) -> list[str]:
        """As `videos_for_cores`, in a folder of their own, each beside a file with the eyes of every frame."""
        originals = list(map(Path, self.videos_for_cores(count, cores)))
        paths = copies(originals, self.folder / f"annotated-{len(originals)}" / "person", len(originals))
        for path in paths:
            if not annotation_file(path).exists():
                annotation_file(path).write_text(json.dumps({frame: _eyes(frame) for frame in range(300)}))
        return paths

    def jpegs(self, count: int) -> list[str]:
        originals = [self.folder / f"face{number}.jpg" for number in range(100)]
        if not originals[-1].exists():
            faces = decode_video(self.video(480, 300), slice(100), crop=Box(40, 120, 400, 400), size=SIZE, layout="HWC")
            for path, face in zip(originals, faces, strict=True):
                Image.fromarray(face).save(path, quality=90)
        return copies(originals, self.folder / "jpegs", self.scaled(count))

    def crops(self, videos: int) -> np.ndarray:
        """What a cache of that many videos holds, as one memory map."""
        path = self.folder / f"crops-{self.scaled(videos)}.npy"
        if not path.exists():
            one = np.ascontiguousarray(decode_video(self.video(480, 300), crop=CROP, size=SIZE))
            np.save(path, np.concatenate([one] * self.scaled(videos)))
        return np.asarray(np.load(path, mmap_mode="r"))

    def _frames(self) -> list[np.ndarray]:
        if self.source is not None:
            first = {"selection_style": "first", "max_number_of_frames": 300}
            return list(decode_video(self.source, layout="HWC", **first))
        # A drifting texture with a camera's noise, so that it costs about what a real video does to decode.
        random = np.random.default_rng(0)
        texture = Image.fromarray(random.integers(30, 220, (40, 50, 3), np.uint8)).resize((800, 640), Image.BICUBIC)
        views = (np.array(texture.rotate(3 * np.sin(n / 9)).crop((80, 80, 720, 560))) for n in range(57))
        return [np.clip(view + random.normal(0, 3, (480, 640, 1)), 0, 255).astype(np.uint8) for view in views]


def annotation_file(video: str) -> Path:
    return Path(video).with_suffix(".json")


def _eyes(frame: int) -> dict[str, tuple[float, float]]:
    """A head that sways and tilts. The aligned crop covers about as much of the picture as `CROP` does."""
    sway, tilt = 10 * math.sin(frame / 20), 6 * math.sin(frame / 13)
    return {"reye": (224 - tilt, 276 + sway), "leye": (224 + tilt, 348 + sway)}


def copies(originals: list[Path], folder: Path, count: int) -> list[str]:
    """Hard links would share their pages in memory, and so be quicker to read than a real data set is."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}{originals[0].suffix}" for number in range(count)]
    for original, path in zip(itertools.cycle(originals), paths):
        if not path.exists() or path.stat().st_nlink > 1:
            shutil.copyfile(original, draft := path.with_suffix(".draft"))
            draft.replace(path)
    return list(map(str, paths))
