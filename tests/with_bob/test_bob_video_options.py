"""Times, fps, random clips, 16 bits and stills, on Bob's samples."""

import av
import bob.io.base
import numpy as np
import pytest
from bob.bio.base.database import BioFile
from bob_data import pad_samples
from media import numbers, picture, write_numbered, write_video
from PIL import Image

from bob.bio.generator import LoadError, LoadImage, LoadVideo
from bob.bio.generator._catalog.origin import Item
from bob.bio.generator._readers.protocol import Epoch

TICKS = np.cumsum([0] + [1, 3, 1, 1, 2] * 6)


def test_bobs_own_reader_gives_frames_at_the_nominal_rate(tmp_path):
    (sample,) = pad_samples([write_video(tmp_path / "v.mp4", len(TICKS), times=TICKS.tolist())], selection_style="all")
    with LoadVideo()._reader(True).open(Item(None, sample), Epoch()) as cursor:
        records = range(cursor.size().records)
        times = np.array([time.times for time in cursor.times(records)])
        recorded_at = TICKS[numbers(data for _, data in cursor.read(records))] / 25
    assert np.array_equal(times, np.array(records) / 25)
    assert np.abs(times - recorded_at).max() < 2.5 / 25  # A frame is repeated over a gap of up to three periods.
    assert np.array_equal(LoadVideo(fps=50)(None, sample)[1::2], LoadVideo()(None, sample))


def test_fps_and_random_clips_replace_a_samples_selection(tmp_path):
    (sample,) = pad_samples([write_numbered(tmp_path / "v.mp4", 50)], max_number_of_frames=4)
    assert numbers(LoadVideo(fps=5)(None, sample)) == list(range(0, 50, 5))
    assert numbers(LoadVideo(fps=5, selection_style="first")(None, sample)) == [0, 5, 10, 15]
    assert numbers(LoadVideo(step_size=2)(None, sample)) == list(range(1, 50, 2))
    (clip,) = LoadVideo(clip_length=8, random_clips=1)(None, sample)
    assert np.diff(numbers(clip)).tolist() == [1] * 7


def test_a_deep_sample_keeps_its_values_or_is_refused(tmp_path):
    values = np.random.default_rng(0).integers(65536, size=(4, 16, 32), dtype=np.uint16)

    def sample(name, times):
        frames = [av.VideoFrame.from_ndarray(frame, "gray16le") for frame in values]
        with av.open(str(tmp_path / name), "w") as container:
            stream = container.add_stream("ffv1", 25, height=16, width=32, pix_fmt="gray16le")
            for frame, time in zip(frames, times, strict=True):
                frame.pts = time
                container.mux(stream.encode(frame))
        return pad_samples([tmp_path / name], flip=True)[0]

    load = LoadVideo(color="gray")
    assert np.array_equal(load(None, sample("even.mkv", range(4))), values[:, :, ::-1])
    with pytest.raises(LoadError, match="that reader keeps 8 bits"):
        load(None, uneven := sample("uneven.mkv", [0, 1, 5, 6]))
    assert LoadVideo(bits=8)(None, uneven).dtype == np.uint8


def test_a_bob_image_is_a_video_of_one_frame(samples, tmp_path):
    class Inverted(BioFile):
        def load(self, directory=None, extension=None):
            return ~bob.io.base.load(self.make_path(directory, extension))

    turned = BioFile(1, "exif_6", 1, str(samples / "images"), ".jpg")
    assert np.array_equal(LoadVideo()(None, turned), [LoadImage(color="rgb")(None, turned)])
    Image.fromarray(picture(5)).save(tmp_path / "a.png")
    assert numbers(~LoadVideo(fps=5)(None, Inverted(1, "a", 1, str(tmp_path), ".png"))) == [5]
