"""Images behind Bob's own file class."""

import numpy as np
import pytest
from media import picture
from PIL import Image

from bob.bio.generator import BioGenerator, LoadError, LoadImage


def load(path, load_data):
    from bob.bio.base.database import BioFile

    file = BioFile("id", path.stem, 1, original_directory=str(path.parent), original_extension=path.suffix)
    return next(BioGenerator(None, [file], load_data)())[0].transpose(1, 2, 0)


@pytest.mark.parametrize("load_data", [None, LoadImage()])
def test_a_tiff_is_as_stored_so_that_annotations_fit(tmp_path, load_data):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(picture(1)).save(path := tmp_path / "a.tif", exif=exif)
    assert np.array_equal(load(path, load_data), picture(1))


@pytest.mark.parametrize("load_data", [None, LoadImage()])
def test_a_jpeg_that_lacks_data_is_refused(tmp_path, load_data):
    Image.fromarray(picture(1)).save(path := tmp_path / "a.jpg")
    assert load(path, load_data).shape == picture(1).shape
    path.write_bytes(path.read_bytes()[:-200] + b"\xff\xd9")
    with pytest.raises(LoadError, match="cut off or damaged"):
        load(path, load_data)


def test_a_format_that_bob_lacks_loads(tmp_path):
    Image.fromarray(picture(1)).save(path := tmp_path / "a.webp", lossless=True)
    assert np.array_equal(load(path, None), picture(1))
