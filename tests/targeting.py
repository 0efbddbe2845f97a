"""What the tests of `record_to_target` under each framework share."""

import numpy as np
from media import shown, write_numbered

from bob.bio.generator import FolderDatabase, LoadVideo

LOADERS = {
    "frames": LoadVideo(),
    "spread": LoadVideo(max_number_of_frames=4),
    "random": LoadVideo(selection_style="random", max_number_of_frames=3),
    "clips": LoadVideo(clip_length=3, clip_step=2, clip_hop=1),
    "clips of random frames": LoadVideo(selection_style="random", max_number_of_frames=4, clip_length=2),
    "random clips at a rate": LoadVideo(fps=20, clip_length=3, random_clips=2),
}


_LENGTHS = 13, 5, 9


def ticks(file):
    """When each frame of a video is shown, in 25ths of a second. The steps are uneven, and the first is not at 0."""
    return 3 + np.cumsum(1 + (np.arange(_LENGTHS[file]) + file) % 3)


def make_uneven_videos(root):
    for file, length in enumerate(_LENGTHS):
        write_numbered(root / f"id{file % 2}" / f"v{file}.mp4", length, file, times=ticks(file).tolist())
    return FolderDatabase(root)


def where(record):
    return {"file": int(record.biofile.path[-1]), "label": record.label, "place": (record.frames, record.times)}


def check_target(data, target):
    """The target that `where` made fits what the pictures show."""
    data, (frames, times) = np.asarray(data), map(np.asarray, target["place"])
    assert (frames.dtype, times.dtype) == (np.int64, np.float64)
    assert frames.shape == times.shape == data.shape[:-3]
    file = int(target["file"])
    assert [shown(picture) for picture in data.reshape(-1, *data.shape[-3:])] == [(file, n) for n in frames.flat]
    assert np.array_equal(times, (ticks(file)[frames] - ticks(file)[0]) / 25)
    assert int(target["label"]) == file % 2


def check_batches(batches):
    """Gives the number of records."""
    count = 0
    for data, target, *_ in batches:
        for row in range(len(data)):
            place = tuple(part[row] for part in target["place"])
            check_target(data[row], {"file": target["file"][row], "label": target["label"][row], "place": place})
        count += len(data)
    return count
