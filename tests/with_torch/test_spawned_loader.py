"""Windows and macOS spawn a `DataLoader`'s workers. `scripts/test-windows` runs this too."""

from pathlib import Path

import pytest
from archives import contents_of, write_tar
from streams import exact, frames_of, unbatched
from torch.utils.data import DataLoader

from bob.bio.generator import FolderDatabase
from bob.bio.generator.torch import BioIterableDataset


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_spawned_workers_give_the_stream_of_videos_in_a_tar(videos, tmp_path):
    write_tar(tmp_path / "videos.tar", contents_of(Path(videos.original_directory)))
    gen = frames_of(videos, shuffle=True)
    dataset = frames_of(FolderDatabase(tmp_path / "videos.tar"), BioIterableDataset, shuffle=True)
    loader = DataLoader(dataset, 8, num_workers=2, multiprocessing_context="spawn")
    assert exact(unbatched(loader)) == exact(gen())
