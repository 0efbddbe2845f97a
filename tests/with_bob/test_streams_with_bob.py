"""Bob's samples lead a capture."""

import numpy as np
import pytest
from bob_data import pad_samples
from captures import heard_at, packets, seen_at, steady, write_capture

from bob.bio.generator import BioGenerator, LoadAudio, LoadStreams, LoadVideo


@pytest.mark.parametrize("start", [0, 400])
def test_sound_meets_the_frames_under_bobs_numbers(tmp_path, start):
    """Bob's reader fills the time before a late picture with copies of its first frame."""
    samples = pad_samples(
        [write_capture(tmp_path / "a.mkv", steady(25, 1600, start), packets(1600))], max_number_of_frames=4
    )
    load = LoadStreams({"color": LoadVideo(), "sound": LoadAudio()})
    records = [data for data, _, _ in BioGenerator(None, samples, load, None, True)()]
    heard = heard_at([data["sound"][0] for data in records])
    assert len(records) == 4 and np.allclose([seen_at(data["color"]) for data in records], np.maximum(heard, start))
