"""Our scores and rates beside those of Bob and scikit-learn."""

import re
import shutil
from pathlib import Path

import bob.measure
import numpy as np
import pytest
from bob.bio.base.algorithm import Distance
from bob.bio.base.database import CSVDatabase, FileSampleLoader
from bob.bio.base.pipelines import PipelineSimple
from bob.bio.base.script.commands import metrics as bio_metrics
from bob.pad.base.error_utils import apcer_bpcer
from bob.pad.base.script.pad_commands import metrics as pad_metrics
from bob.pipelines import wrap
from bob_data import pad_samples
from click.testing import CliRunner
from PIL import Image
from protocols import files_of, random_outputs, tied_scores
from sklearn.metrics import roc_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bob.bio.generator import BioGenerator
from bob.bio.generator.evaluation import AttackScores, Outputs, Scores, Trials, collect


@pytest.mark.parametrize("seed", range(60))
def test_rates_agree_with_scikit_learn(seed):
    values, is_genuine = tied_scores(seed)
    scores = Scores(values, is_genuine)
    fars, tars, _ = roc_curve(is_genuine, values, drop_intermediate=False)
    # The EER is where the joined corners cross the falling diagonal.
    assert scores.eer() == pytest.approx(np.interp(1, fars + tars, fars), abs=1e-12)
    assert [scores.tar_at(far) for far in fars] == [tars[fars <= far].max() for far in fars]
    assert scores.min_dcf(0.05) == pytest.approx((0.05 * (1 - tars) + 0.95 * fars).min() / 0.05)


@pytest.mark.parametrize("seed", range(60))
def test_attack_rates_agree_with_bob(seed):
    values, is_bonafide = tied_scores(seed)
    types = np.random.default_rng(seed).choice(["print", "mask"], len(values))
    files = files_of(is_bonafide=is_bonafide, attack_type=types)
    scores, genuine, attacks = AttackScores(files, Outputs(files, values)), values[is_bonafide], values[~is_bonafide]
    ours, theirs = scores.threshold(), bob.measure.eer_threshold(attacks, genuine)
    # Where two thresholds are equally good, Bob's rounding picks one.
    our_gap, their_gap = (abs(np.subtract(*bob.measure.farfrr(attacks, genuine, one))) for one in (ours, theirs))
    assert our_gap == pytest.approx(their_gap, abs=1e-12)
    by_type = [values[~is_bonafide & (types == name)] for name in set(types[~is_bonafide])]
    for threshold in (ours, *values[:5]):
        assert (scores.apcer(threshold), scores.bpcer(threshold)) == pytest.approx(
            apcer_bpcer(threshold, genuine, *by_type)[1:]
        )
        assert scores.hter(threshold) == pytest.approx(np.mean(bob.measure.farfrr(attacks, genuine, threshold)))


def embed(images):
    return np.array([np.asarray(image)[::8, ::8].ravel() - 100.0 for image in images])


@pytest.mark.parametrize("has_matching_list", [False, True])
def test_orl_gets_the_scores_of_bobs_pipeline(samples, tmp_path, has_matching_list):
    shutil.copytree(samples / "bob/orl_protocols", tmp_path / "orl", copy_function=shutil.copyfile)
    loader = FileSampleLoader(bob.io.base.load, dataset_original_directory=str(samples / "orl"), extension=".pgm")

    def orl():
        return CSVDatabase(
            name="atnt", protocol="idiap_protocol", dataset_protocols_path=str(tmp_path / "orl"), transformer=loader
        )

    if has_matching_list:
        references = [one.template_id for one in orl().references()]
        probes = [one.template_id for one in orl().probes()]
        pairs = [f"{probe},{one}\n" for n, probe in enumerate(probes) for one in references[n % 3 :: 3]]
        (dev := tmp_path / "orl/idiap_protocol/dev").chmod(0o700)
        (dev / "for_matching.csv").write_text("probe_template_id,enroll_template_id\n" + "".join(pairs))
    database = orl()
    pipeline = PipelineSimple(make_pipeline(wrap(["sample"], FunctionTransformer(embed))), Distance())
    expected = pipeline([], database.references(), database.probes(), score_all_vs_all=not has_matching_list)
    trials = Trials.from_bob(database)
    scores = trials.score(collect(embed, BioGenerator(database, trials.files)))
    assert (len(trials.files), len(trials)) == (200, 667 if has_matching_list else 2000)
    # Bob's score is minus the cosine distance.
    assert scores.values - 1 == pytest.approx([one.data for probe in expected for one in probe], abs=1e-12)
    assert scores.is_genuine.tolist() == [one.subject_id == probe.subject_id for probe in expected for one in probe]
    if not has_matching_list:
        by_probe = zip(scores.values.reshape(100, 20), scores.is_genuine.reshape(100, 20), strict=True)
        curve = bob.measure.cmc([(values[~genuine], values[genuine]) for values, genuine in by_probe])
        assert [scores.rank(k) for k in range(1, 20)] == pytest.approx(curve[:19])
        assert np.array_equal(
            Trials(database, database.references(), database.probes()).score(random_outputs(trials.files)).values,
            trials.score(random_outputs(trials.files)).values,
        )


def test_bobs_commands_read_our_files(tmp_path):
    files = files_of(subject_id=["NA", "NA", "=1", "=1", "01", "01", "1", "1"], is_bonafide=[1, 0] * 4)
    scores = Trials(None, files).score(random_outputs(files[1:]), missing="reject")
    scores.save(tmp_path / "bio.csv")
    threshold = np.median(scores.values)
    printed = CliRunner().invoke(bio_metrics, [str(tmp_path / "bio.csv"), "-T", str(threshold)], catch_exceptions=False)
    genuine, impostor = (scores.values[np.isfinite(scores.values) & (scores.is_genuine == kind)] for kind in (1, 0))
    assert f"({(impostor >= threshold).sum()}/18)" in printed.output
    assert f"({(genuine < threshold).sum()}/3)" in printed.output
    AttackScores(files, Outputs(files, [5, 1, 6, 2, 7, 3, 0, 4])).save(tmp_path / "pad.csv")
    printed = CliRunner().invoke(pad_metrics, [str(tmp_path / "pad.csv"), "-c", "eer"], catch_exceptions=False)
    assert re.search(r"APCER_AP +25.0%\s+BPCER +25.0%", printed.output), printed.output


@pytest.mark.parametrize("values", [[-np.inf, 1, 2, 0.5], [0, 0, 0, 0]])
def test_plots_show_both_kinds(tmp_path, values):
    Scores(values, [1, 1, 0, 0]).plot(tmp_path / "plot.png")
    red, _, blue = np.moveaxis(np.asarray(Image.open(tmp_path / "plot.png").convert("RGB"), int), 2, 0)
    assert (red > blue + 50).any() and (blue > red + 50).any()


def test_bobs_attack_samples_are_scored(videos):
    paths = sorted(Path(videos.original_directory, "id0").iterdir())[:2]
    samples = pad_samples(paths)
    outputs = collect(lambda data: data.mean(axis=(1, 2, 3)), BioGenerator(None, samples, multiple_samples=True))
    scores = AttackScores(samples, outputs)
    assert scores.is_bonafide.tolist() == [True, False] and "  of print" in scores.report()
    assert scores.values == pytest.approx([np.mean(list(sample.data)) for sample in samples])
