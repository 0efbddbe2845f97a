"""`record_to_target` on Bob's samples."""

import numpy as np
import pytest
from bob_data import pad_samples
from media import numbers, write_numbered

from bob.bio.generator import BioGenerator


@pytest.mark.parametrize("multiple_samples", [True, False])
def test_a_pad_sample_has_the_frames_that_bob_selects(tmp_path, multiple_samples):
    (sample,) = pad_samples([write_numbered(tmp_path / "v.mp4", 30)], max_number_of_frames=4)

    def target(record):
        assert record.biofile is sample
        return record.frames, record.times

    for cache in (None, tmp_path / "cache", tmp_path / "cache"):
        gen = BioGenerator(None, [sample], None, None, multiple_samples, record_to_target=target, cache=cache)
        ((data, (frames, times), _),) = gen.batches(8)
        assert frames.ravel().tolist() == numbers(data.reshape(-1, *data.shape[-3:])) == [3, 11, 18, 26]
        assert np.array_equal(times, frames / 25)


def test_own_load_data_that_returns_bobs_video_has_its_frame_numbers(tmp_path):
    (sample,) = pad_samples([write_numbered(tmp_path / "v.mp4", 30)], max_number_of_frames=4)
    gen = BioGenerator(None, [sample], lambda _, one: one.data, None, True, record_to_target=lambda r: r.frames)
    ((data, frames, _),) = gen.batches(8)
    assert frames.tolist() == numbers(data) == [3, 11, 18, 26]
