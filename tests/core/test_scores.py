"""Error rates, reports and score files. tests/with_bob/test_bob_scores.py compares them with other libraries."""

import csv
import sys

import numpy as np
import pytest
from protocols import files_of, random_outputs, row_of, tied_scores, unpacked

from bob.bio.generator import ManifestDatabase
from bob.bio.generator.evaluation import AttackScores, Outputs, Scores, Trials


def attack_scores(values, is_bonafide, **columns):
    files = files_of(is_bonafide=is_bonafide, **columns)
    return AttackScores(files, Outputs(files, values))


def test_ties_form_a_diagonal():
    assert Scores([1, 2, 2, 3, 0, 0, 1, 2, 2], [1] * 4 + [0] * 5).eer() == pytest.approx(1 / 3)
    assert [Scores(values, [1, 0]).eer() for values in ([1, 0], [0, 0], [0, 1])] == [0, 0.5, 1]


@pytest.mark.parametrize("seed", range(40))
def test_rates_equal_a_search_of_all_thresholds_in_any_order(seed):
    values, is_genuine = tied_scores(seed)
    scores = Scores(values, is_genuine)
    accepted = values >= np.r_[values, np.inf][:, None]
    fars, tars = accepted[:, ~is_genuine].mean(axis=1), accepted[:, is_genuine].mean(axis=1)
    for far in (0, *np.unique(fars), *np.linspace(1 / (~is_genuine).sum(), 1, 7)):
        assert scores.tar_at(far) == tars[fars <= far].max()
    assert scores.min_dcf(0.01, 10) == pytest.approx((0.1 * (1 - tars) + 0.99 * fars).min() / 0.1)
    assert scores.min_dcf(0.9) == pytest.approx((0.9 * (1 - tars) + 0.1 * fars).min() / 0.1)
    assert Scores(values[::-1], is_genuine[::-1]).report() == scores.report()


def fold_by_fold(is_accepted, is_genuine, folds):
    """`is_accepted` has a row for each threshold, with the strictest first."""
    correct = is_accepted == is_genuine
    found = [correct[correct[:, folds != fold].mean(axis=1).argmax(), folds == fold].mean() for fold in set(folds)]
    return np.mean(found), np.std(found)


@pytest.mark.parametrize("seed", range(8))
def test_accuracy_takes_each_threshold_from_the_other_folds(seed):
    rng = np.random.default_rng(seed)
    is_genuine, folds = rng.random(203) < 0.5, np.repeat(range(10), [21] * 3 + [20] * 7)
    cosines = np.round(np.tanh(rng.normal(is_genuine * 0.5, 0.4)), 2 + seed % 3)
    on_the_grid = 2 - 2 * cosines < np.arange(0, 4, 0.01)[:, None]
    assert Scores(cosines, is_genuine, 10).accuracy() == pytest.approx(fold_by_fold(on_the_grid, is_genuine, folds))
    others = 30 * cosines
    at_each_score = others >= np.unique(others)[::-1, None]
    assert Scores(others, is_genuine, folds).accuracy() == pytest.approx(fold_by_fold(at_each_score, is_genuine, folds))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Scores([0.5, np.nan], [1, 0]), "trial 1 is nan"),
        (lambda: Scores([np.inf, 0], [1, 0]), "trial 0 is inf"),
        (lambda: Scores([1, 2], [1, 0, 0]), "one score, label and fold"),
        (lambda: Scores([], []), "one score, label and fold"),
        (lambda: Scores([1, 2], ["True", "False"]), "Use booleans"),
        (lambda: Scores([1, 2, 3], [1, 0, -1]), "Use booleans"),
        (lambda: Scores([1, 2], [1, 1]).eer(), "no impostor score"),
        (lambda: Scores([1, 2], [0, 0], 2).accuracy(), "no genuine score"),
        (lambda: Scores([1, 2], [1, 0]).accuracy(), "two or more folds"),
        (lambda: Scores(range(100), np.arange(100) > 98).tar_at(0.01), "99 impostor trials are too few"),
        (lambda: Scores([1, 2], [1, 0]).tar_at(5), "Use a fraction"),
        (lambda: Scores([1, 2], [1, 0]).min_dcf(1), "Use a probability"),
        (lambda: Scores([1, 2], [1, 0]).rank(), "needs each trial's probe"),
        (lambda: Scores([1, 2], [1, 0]).report(by="gender"), "know no files"),
        (lambda: attack_scores([1, 2], [1, "maybe"]), "'maybe', which could mean"),
        (lambda: attack_scores([1, 2], [1, None]), "'f1' has no is_bonafide"),
        (lambda: attack_scores([[1, 2], [3, 4]], [1, 0]), "needs one score"),
        (lambda: attack_scores([1, 2], [0, 0], attack_type=["print", "Print"]), "look like one"),
        (lambda: attack_scores([1, 2], [1, 1]).apcer(0), "no attack score"),
        (lambda: attack_scores([1, 2], [1, 0]).acer(np.nan), "threshold is NaN"),
        (lambda: AttackScores(files_of(is_bonafide=[1, 0]), Outputs(["f0"], [1])), "1 of the 2 files have no output"),
        (lambda: Outputs(["a", "b"], [[1, 2], [3, np.nan]]), "'b' holds a NaN"),
        (lambda: Outputs(["a", "b"], [1]), "2 keys"),
    ],
)
def test_no_number_comes_from_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_report_marks_what_the_trials_cannot_show():
    report = Scores([-np.inf, *range(101)], [1, *[0] * 100, 1]).report()
    assert row_of(report, "TAR at FAR 1e-2") == ["50.000%"]
    assert row_of(report, "TAR at FAR 1e-3") == ["too few impostors"]
    assert "1 genuine and 0 impostor trials have no score" in report
    assert row_of(Scores([1, 2], [1, 1]).report(), "EER") == ["no impostor score"]


def people(names="aabbccdd"):
    files = files_of(subject_id=list(names), gender=list("ffffmmmm"), shot=[1, 2] * 4)
    return files, random_outputs(files)


def test_a_report_has_a_column_for_each_value():
    files, outputs = people()
    scores = Trials(None, files).score(outputs)
    report = scores.report(by="gender")
    assert report.splitlines()[0].split() == ["all", "f", "m", "mixed"]
    assert row_of(report, "Impostor trials") == ["24", "4", "4", "16"]
    alone = [f"{Trials(None, some).score(outputs).eer():.3%}" for some in (files, files[:4], files[4:])]
    assert row_of(report, "EER") == [*alone, "no genuine score"]
    assert scores.report(by=lambda file: file.gender) == report
    with pytest.raises(ValueError, match="attributes: gender, shot"):
        scores.report(by="sex")
    # All references are of shot 1, so the probes decide.
    report = Trials(None, files[::2], files).score(outputs).report(by="shot")
    assert row_of(report, "Genuine trials") == ["4", "0", "4"]


@pytest.mark.parametrize("has_probes", [False, True])
def test_a_saved_file_gives_the_same_scores_and_holds_no_formula(tmp_path, has_probes):
    files, outputs = people(["=1+1", "=1+1", "NA", "NA", "'=1+1", "'=1+1", 'Ng, "É"', 'Ng, "É"'])
    trials = Trials(None, files[::2], files[1::2]) if has_probes else Trials(None, files)
    scores = trials.score(Outputs(files[:-1], outputs.values[:-1]), missing="reject")
    scores.save(tmp_path / "scores.csv")
    loaded = Scores.load(tmp_path / "scores.csv")
    assert np.array_equal(loaded.values, scores.values) and np.array_equal(loaded.is_genuine, scores.is_genuine)
    assert loaded.report("gender").split("Note")[0] == scores.report("gender").split("Note")[0]
    assert "Rank 1" in loaded.report() and "have no score" in loaded.report()
    with open(tmp_path / "scores.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["bio_ref_subject_id"] for row in rows} == {"'=1+1", "'NA", "''=1+1", 'Ng, "É"'}
    assert rows[-1]["score"] == "nan"
    loaded.save(tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_bytes() == (tmp_path / "scores.csv").read_bytes()


def test_scores_without_identities_keep_their_labels_and_folds(tmp_path):
    scores = Scores(*tied_scores(3), folds=3)
    scores.save(tmp_path / "scores.csv")
    assert Scores.load(tmp_path / "scores.csv").report() == scores.report()


def test_a_score_file_from_a_spreadsheet_loads(tmp_path):
    text = "\ufeffMy run\r\nProbe Subject ID;bio_ref_subject_id;Score;\r\n01;1;0,25;\r\n;;;\r\n1;1; 0,5\r\n"
    (tmp_path / "scores.csv").write_bytes(text.encode())
    scores = Scores.load(tmp_path / "scores.csv")
    assert (scores.values.tolist(), scores.is_genuine.tolist()) == ([0.25, 0.5], [False, True])


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        (Scores, "probe_subject_id,bio_ref_subject_id,score\na,a,1\n\na,b,high\n", "line 4: its score 'high'"),
        (Scores, "probe_subject_id,bio_ref_subject_id,score\na,a,1\na,b", "line 3: its 'score' is empty"),
        (Scores, "probe_subject_id,bio_ref_subject_id,score\na,a,0,5\n", "line 2: it has more cells"),
        (Scores, 'probe_subject_id,bio_ref_subject_id,score\n"a,a,1\n', "line 2: .* Check its quotes"),
        (Scores, "probe_subject_id,bio_ref_subject_id,score\n", "no score follows"),
        (Scores, "is_bonafide,attack_type,score\nTrue,,1\n", "AttackScores.load those of"),
        (AttackScores, "is_bonafide,score\nTrue,1\nunsure,2\n", "line 3: its is_bonafide is 'unsure'"),
    ],
)
def test_a_malformed_score_file_names_its_line(tmp_path, kind, text, message):
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        kind.load(tmp_path / "scores.csv")


def test_the_apcer_is_that_of_the_worst_type(tmp_path):
    values, types = [0.9, 0.5, 0.4, 0.8, 0.6, 0.1, 0.2, 0.3], [None] * 4 + ["mask", "mask", "print", "print"]
    scores = attack_scores(values, ["real"] * 4 + ["spoof"] * 4, attack_type=types, phone=[1, 2] * 4)
    assert [rate(0.5) for rate in (scores.apcer, scores.bpcer, scores.acer, scores.hter)] == [0.5, 0.25, 0.375, 0.25]
    assert (scores.threshold(), scores.threshold(bpcer=0.3), scores.threshold(bpcer=0)) == (0.45, 0.5, 0.4)
    assert "from these very scores" in scores.report()
    dev = attack_scores([0.3, 0.2], [1, 0])
    report = scores.report(dev, by="phone")
    assert "very scores" not in report and "2 of these files' keys are in dev too" in report
    assert row_of(report, "  of print") == ["50.000%", "0.000%", "100.000%"]
    scores.save(tmp_path / "scores.csv")
    assert AttackScores.load(tmp_path / "scores.csv").report(dev, by="phone") == report


def test_attacks_without_a_type_are_marked_and_oulus_labels_are_types():
    assert "no attack_type" in attack_scores([3, 2, 1], [1, -1, -1]).report()
    assert attack_scores([3, 2, 1], ["+1", "-1", "-2"]).apcer(1.5) == 1


def test_an_attack_file_counts_once_and_a_missing_one_is_rejected_on_request():
    files = files_of(is_bonafide=[1, 1, 0])
    scores = AttackScores(files + files, Outputs(files[1:], [2, 1]), missing="reject")
    assert (len(scores), scores.bpcer(-np.inf)) == (3, 0.5)
    assert "1 bona fide and 0 attack trials have no score" in scores.report()


def test_outputs_average_the_rows_of_a_key_and_are_saved_whole(tmp_path):
    outputs = Outputs([b"b", "é", np.str_("b"), b"\xff"], np.array([[1, 2], [3, 4], [2, 4], [5, 6]], np.float16))
    outputs.notes = ["A note."]
    outputs.save(tmp_path / "outputs")
    loaded = Outputs.load(tmp_path / "outputs")
    assert (loaded.keys, loaded.notes) == (outputs.keys, ["A note."])
    assert [loaded[key].tolist() for key in ("b", "é".encode(), b"\xff")] == [[1.5, 3], [3, 4], [5, 6]]
    (tmp_path / "outputs").write_bytes((tmp_path / "outputs").read_bytes()[:-30])
    np.savez(tmp_path / "newer.npz", format="bob.bio.generator outputs", version=2)
    for name in ("outputs", "newer.npz"):
        with pytest.raises(ValueError, match="not a whole file of outputs, version 1"):
            Outputs.load(tmp_path / name)


def test_a_plot_without_matplotlib_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ModuleNotFoundError, match="'plots' extra"):
        Scores([1, 0], [1, 0]).plot(tmp_path / "det.png")


def test_rawgat_gives_its_published_rate(samples, tmp_path):
    folder = samples / "protocols/asvspoof2019"
    keys = unpacked(folder / "ASVspoof2019.LA.cm.eval.trl.txt.gz", tmp_path)
    columns = ["subject_id", "path", None, "attack_type", "is_bonafide"]
    files = ManifestDatabase(keys, columns=columns, add_extension=".flac").objects()
    names, values = np.loadtxt(folder / "rawgat_st_mul_scores.txt.gz", str, usecols=(0, 3), unpack=True)
    attacks = AttackScores(files, Outputs(names, values.astype(float)))
    assert attacks.eer() == pytest.approx(0.01060503, abs=1e-8)
    assert attacks.hter(attacks.threshold()) == pytest.approx(0.01060135, abs=1e-8)
    assert attacks.report().count("  of A") == 13
    scores = Scores(attacks.values, attacks.is_bonafide)
    assert (scores.min_dcf(0.01), scores.tar_at(0.001)) == pytest.approx((0.178044, 0.907002), abs=1e-6)
    kinds, values = np.loadtxt(next(folder.glob("*.asv.*")), str, usecols=(1, 2), unpack=True)
    speakers = attack_scores(values[kinds != "spoof"].astype(float), kinds[kinds != "spoof"] == "target")
    assert speakers.hter(speakers.threshold()) == pytest.approx(0.02457784, abs=1e-8)


def test_casia_surf_gives_bobs_rate(samples, tmp_path):
    listed = unpacked(samples / "protocols/casia_surf/val_private_list.txt.gz", tmp_path)
    files = ManifestDatabase(listed, columns=["path", "depth_path", "ir_path", "is_bonafide"]).objects()
    values = np.loadtxt(samples / "protocols/casia_surf/val_scores.csv.gz", delimiter=",", skiprows=1, usecols=0)
    scores = AttackScores(files, Outputs(files, values))
    assert (scores.is_bonafide.sum(), len(scores)) == (2994, 2994 + 6614)
    assert scores.hter(scores.threshold()) == pytest.approx(0.00134838, abs=1e-8)


def test_bobs_own_files_give_bobs_rates(samples):
    scores = AttackScores.load(samples / "protocols/bob_pad/scores-dev.csv")
    threshold = scores.threshold()
    found = threshold, scores.apcer(threshold), scores.bpcer(threshold), scores.hter(threshold)
    assert found == pytest.approx((-0.148136, 0.168737, 0.155, 0.155), abs=1e-6)
    tables = [np.loadtxt(samples / f"protocols/bob_measure/{group}-1.txt") for group in ("dev", "test")]
    dev, test = (attack_scores(*table[~np.isnan(table[:, 1])].T[::-1]) for table in tables)
    assert dev.threshold() == pytest.approx(-0.00802529, abs=1e-8)
    found = [rate(dev.threshold()) for rate in (dev.apcer, dev.bpcer, test.apcer, test.bpcer)]
    assert found == pytest.approx([31 / 495, 28 / 451, 27 / 479, 29 / 473])
