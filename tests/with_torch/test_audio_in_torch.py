"""Sound in torch's loaders."""

import pytest
from sounds import voice, write_wav

from bob.bio.generator import BioGenerator, LoadAudio, LoadError

torch = pytest.importorskip("torch")

from bob.bio.generator.torch import BioIterableDataset  # noqa: E402


@pytest.fixture
def paths(tmp_path):
    return [write_wav(tmp_path / f"{number}.wav", voice(0.5 + number / 10, seed=number)) for number in range(4)]


@pytest.mark.parametrize("workers", [0, 2])
def test_each_epoch_has_the_generators_random_windows(paths, workers):
    arguments = None, paths, LoadAudio(seconds=0.25, random_windows=3), None, True
    gen = BioGenerator(*arguments, shuffle=True)
    loader = BioIterableDataset(*arguments, shuffle=True).loader(4, num_workers=workers)
    for _ in range(2):
        windows = torch.cat([data for data, _, _ in loader])
        assert windows.dtype == torch.float32 and windows.shape == (12, 4000)
        assert [row.tobytes() for row in windows.numpy()] == [data.tobytes() for data, _, _ in gen()]


def test_whole_files_are_padded(paths):
    ((batch, _, _),) = BioIterableDataset(None, paths, LoadAudio()).loader(4, pad=0)
    assert batch["data"].shape == (4, 12800) and batch["length"].tolist() == [8000, 9600, 11200, 12800]


def test_a_worker_whose_own_files_agree_still_notices_mixed_rates(paths, tmp_path):
    dataset = BioIterableDataset(None, [paths[0], write_wav(tmp_path / "slow.wav", voice(1), 8000)], LoadAudio())
    with pytest.raises(LoadError, match=r"slow\.wav.*sample rate is 8000 Hz"):
        list(torch.utils.data.DataLoader(dataset, None, num_workers=2))
