"""What `on_error="skip"` may pass over, and what it tells."""

import errno

import numpy as np
import pytest
from media import box, make_videos, write_json

from bob.bio.generator import AnnotationCrop, BioGenerator, FolderDatabase, LoadError, LoadVideo, ServerError


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"processes": 1}])
def test_a_file_with_no_record_is_an_error(options):
    def generator(**more):
        return BioGenerator(None, ["2", "0", "1"], lambda _, name: [1] * int(name), None, True, **options, **more)

    with pytest.raises(LoadError, match=r"'0'.* yields no record"):
        list(generator()())
    gen = generator(on_error="skip")
    assert (len(list(gen())), gen.skipped) == (3, [b"0"])


def test_many_bad_files_give_few_lines_and_their_count(caplog):
    gen = BioGenerator(None, list(map(str, range(1300))), lambda _, name: 1 // (int(name) < 66), on_error="skip")
    assert [len(list(gen())) for _ in range(3)] == [66] * 3
    assert len(caplog.records) == 20 + 3
    assert "1,234 of the 1,300 files were skipped" in caplog.records[-1].message


def test_an_epoch_in_which_nothing_loads_is_an_error(tmp_path):
    np.save(path := tmp_path / "a.npy", np.zeros((2, 2)))
    gen = BioGenerator(None, [path, path], on_error="skip")
    path.unlink()
    with pytest.raises(LoadError, match="None of the 2 files loads"):
        list(gen())


@pytest.mark.parametrize("error", [ConnectionResetError(), TimeoutError(), OSError(errno.ESTALE, "Stale file handle")])
def test_trouble_with_the_network_is_never_skipped(error):
    def load(database, name):
        if name == "b":
            raise RuntimeError("The client gives up.") from error
        return 1

    gen = BioGenerator(None, ["a", "b"], load, on_error="skip")
    with pytest.raises(ServerError, match="Cannot reach 'b'"):
        list(gen())
    assert gen.skipped == []


def test_faces_in_single_frames_make_no_clip_that_stands_still(tmp_path):
    make_videos(tmp_path / "videos", [20], identities=1)
    write_json(tmp_path / "faces/id0/v000.json", {frame: box(0, 0, 9, 9) for frame in range(0, 20, 5)})
    database = FolderDatabase(tmp_path / "videos", tmp_path / "faces")
    with pytest.raises(LoadError, match=r"a clip would not move.*missing='nearest'"):
        LoadVideo(8, crop=AnnotationCrop(), clip_length=4)(database, database.objects()[0])
