"""Worker processes import the user's modules anew."""

import importlib
import sys
import warnings

import numpy as np
import pytest
from in_processes import NewWorkers

from bob.bio.generator import Augment, BioGenerator, BioGeneratorError, LoadImage
from bob.bio.generator._stream.executors import choice


@pytest.fixture
def import_new(tmp_path, monkeypatch):
    """Writes a module with a function `double` into a folder that was not on the path, and imports it."""

    def write_and_import(first_lines=""):
        (tmp_path / "users_module.py").write_text(f"{first_lines}\ndef double(data): return 2 * data\n")
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module("users_module")

    yield write_and_import
    sys.modules.pop("users_module", None)


def through(steps):
    def load(database, name):
        return [step(int(name)) for step in steps]

    return BioGenerator(None, ["1", "2"], load, processes=1)


def test_running_workers_find_a_folder_that_was_added_since_they_started(import_new):
    gen = through(steps := [abs])
    assert [data for data, _, _ in gen()] == [[1], [2]]
    steps[0] = import_new().double
    assert [data for data, _, _ in gen()] == [[2], [4]]


def test_a_module_that_the_workers_cannot_import_is_named_with_the_remedy(import_new, tmp_path):
    gen = through([import_new().double])
    sys.path.remove(str(tmp_path))
    with pytest.raises(BioGeneratorError, match=r"No module named 'users_module'.*must be on sys\.path"):
        list(gen())


def test_a_warning_of_an_import_is_not_given_again(import_new):
    with pytest.warns(UserWarning, match="Old module"):
        module = import_new("import warnings; warnings.warn('Old module')")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert [data for data, _, _ in through([module.double])()] == [[2], [4]]


def test_an_augment_sees_a_modules_setting_in_default_workers_or_is_refused(import_new, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(choice, "cores_of_rank", lambda: 2)
    monkeypatch.setattr(choice, "_LEAST_RECORDS_WITH_PYTHON", 1)
    module = import_new("GAIN = 1\ndef brighten(data): return GAIN * data")
    np.save(tmp_path / "a.npy", np.ones((4, 4), np.uint8))
    module.GAIN = 5
    gen = BioGenerator(None, [tmp_path / "a.npy"], LoadImage(), transform=Augment(module.brighten))
    new_workers = NewWorkers()
    assert ([data.max() for data, _, _ in gen()], len(new_workers()), caplog.text) == ([5], 2, "")
    with pytest.raises(BioGeneratorError, match="other pixels in a worker"):
        list(BioGenerator(None, gen.biofiles, LoadImage(), transform=Augment(module.brighten), processes=1)())
