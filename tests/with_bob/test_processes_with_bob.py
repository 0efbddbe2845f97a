"""Bob's own databases, files and samples in worker processes."""

from bob_data import bob_module, orl_biofiles, orl_database, pad_samples
from in_processes import NewWorkers, needs_proc
from media import write_numbered
from streams import exact, unbatched

from bob.bio.generator import BioGenerator

pytestmark = needs_proc


def check_alike(*arguments, **options):
    def epochs(processes):
        new_workers, gen = NewWorkers(), BioGenerator(*arguments, shuffle=True, processes=processes, **options)
        found = exact(gen()), exact(unbatched(gen.batches(1)))
        assert len(new_workers()) == processes
        return found

    expected = epochs(0)
    assert all(expected)
    assert epochs(2) == expected


def test_a_csv_databases_samples_and_sample_sets_and_old_style_files(samples):
    database = orl_database(samples)
    check_alike(database, [*database.background_model_samples(), *database.probes(), *orl_biofiles(samples)[:20]])


def test_pad_samples_and_old_style_video_files(samples, tmp_path, monkeypatch):
    """They share one test, because each worker takes seconds to import Bob's video packages."""
    # The workers need the stand-in too, and find it on this process's path.
    (tmp_path / "torchvision.py").write_text("import bob_data\nbob_data.stand_in_for_torchvision()\n")
    monkeypatch.syspath_prepend(tmp_path)
    make = bob_module("bob.bio.video.database").VideoBioFile
    write_numbered(tmp_path / "old.mov", 12)
    files = [
        *pad_samples([samples / "videos/face.avi", samples / "videos/face_uneven_times.avi"], max_number_of_frames=6),
        *pad_samples([write_numbered(tmp_path / "flipped.mp4", 12)], flip=True, selection_style="all"),
        make(1, "old", "old", str(tmp_path), ".mov", selection_style="spread", max_number_of_frames=4),
    ]
    check_alike(None, files, multiple_samples=True, frame_keys=True)
