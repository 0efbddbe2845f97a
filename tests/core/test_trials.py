"""Test protocols: their lists, their files, and the scores of their trials."""

import itertools
import os
import pickle

import numpy as np
import pytest
from archives import png, write_folder, write_tar, write_zip
from protocols import (
    IJB_MEDIA,
    IJB_PAIRS,
    cosine,
    files_of,
    first_pixels,
    ijb_contents,
    lfw_images,
    lfw_lines,
    random_outputs,
    unpacked,
)

from bob.bio.generator import AnnotationCrop, BioGenerator, FolderDatabase, LoadImage, ManifestDatabase
from bob.bio.generator.evaluation import Outputs, Scores, Trials, _cosines


def written(folder, lines):
    (path := folder / "list.txt").write_text("\n".join(lines) + "\n")
    return path


def scored(trials):
    outputs = random_outputs(trials.files)
    return trials.score(outputs), outputs


def test_all_against_all_compares_each_two_files_once():
    files = files_of(subject_id=list("aabbc"))
    trials = Trials(None, files + files[:2])
    scores, outputs = scored(trials)
    pairs = list(itertools.combinations(files, 2))
    assert (len(trials), trials.files) == (10, files)
    assert scores.values == pytest.approx([cosine(outputs[one], outputs[other]) for one, other in pairs], abs=1e-12)
    assert scores.is_genuine.tolist() == [one.subject_id == other.subject_id for one, other in pairs]
    overlapping = Trials(None, files[:3], files[2:])
    assert (len(overlapping), overlapping.files) == (8, files)


@pytest.mark.parametrize("seed", range(6))
def test_rank_counts_the_probes_that_have_a_mate(seed):
    files = files_of(subject_id=np.random.default_rng(seed).integers(9, size=24).tolist())
    outputs = random_outputs(files, 3, seed)
    for references, probes in ((files, None), (files[:10], files[10:])):
        ranks = []
        for probe in probes or files:
            others = sorted(set(references) - {probe}, key=lambda one: -cosine(outputs[one], outputs[probe]))
            ranks += [place for place, one in enumerate(others, 1) if one.subject_id == probe.subject_id][:1]
        scores = Trials(None, references, probes).score(outputs)
        assert [scores.rank(k) for k in (1, 3)] == [np.mean(np.array(ranks) <= k) for k in (1, 3)]


def test_a_model_that_gives_one_vector_for_all_identifies_nobody():
    files = files_of(subject_id=list("aabb"))
    scores = Trials(None, files).score(Outputs(files, [[1, 0]] * 4))
    assert (scores.rank(), scores.eer(), scores.tar_at(0.5)) == (0, 0.5, 0)


@pytest.mark.parametrize("scores_a_trial", [0, 1000])
def test_blocks_and_single_pairs_give_the_same_cosines(monkeypatch, scores_a_trial):
    monkeypatch.setattr(_cosines, "_MOST_SCORES_A_TRIAL", scores_a_trial)
    monkeypatch.setattr(_cosines, "_BLOCK_SCORES", 200)
    rng = np.random.default_rng(0)
    vectors = _cosines.unit_vectors(rng.normal(size=(400, 5)), [])
    references, probes = rng.integers(400, size=700), rng.integers(100, 160, 700)
    expected = (vectors[references] * vectors[probes]).sum(axis=1)
    assert _cosines.cosines(vectors, references, probes) == pytest.approx(expected, abs=1e-12)


def test_a_cohort_gives_adaptive_s_norm():
    files, cohort = files_of(subject_id=list("aab")), np.random.default_rng(1).normal(size=(12, 8))
    outputs, expected = random_outputs(files), []
    for one, other in itertools.combinations(outputs.values, 2):
        highest = [sorted(cosine(side, member) for member in cohort)[-5:] for side in (one, other)]
        expected.append(np.mean([(cosine(one, other) - np.mean(some)) / np.std(some) for some in highest]))
    assert Trials(None, files).score(outputs, cohort=cohort, top=5).values == pytest.approx(expected)
    for bad, message in ((cohort[:, :4], "two or more vectors of 8"), (cohort[[0, 0]], "all equal")):
        with pytest.raises(ValueError, match=message):
            Trials(None, files).score(outputs, cohort=bad)


@pytest.mark.parametrize(
    ("keys", "values", "message"),
    [
        ("f0 f1", [[1, 2], [3, 4]], "1 of the 3 files have no output, such as 'f2'"),
        ("f0_0 f1_0", [[1, 2], [3, 4]], "none of the files' keys, such as 'f0'. Theirs are such as 'f0_0'"),
        ("f0 f1 f2", [[0, 2], [0, 0], [3, 4]], "'f1' is all zeros"),
        ("f0 f1 f2", [1, 2, 3], "needs a vector"),
        ("f0 f1 f2", np.ones((3, 2, 2)), "needs a vector"),
    ],
)
def test_incomplete_outputs_are_an_error(keys, values, message):
    with pytest.raises(ValueError, match=message):
        Trials(None, files_of(subject_id=list("aab"))).score(Outputs(keys.split(), values))


def test_files_need_an_identity_and_a_key_of_their_own():
    with pytest.raises(ValueError, match="'f0' has no identity"):
        Trials(None, files_of(shot=[1, 2]))
    with pytest.raises(ValueError, match="no trial"):
        Trials(None, files_of(subject_id=["a"]))
    twins = ManifestDatabase.from_rows([{"path": f"a.{kind}", "subject_id": "a"} for kind in ("png", "jpg")])
    with pytest.raises(LookupError, match="Two files have one key"):
        Trials(twins, twins.objects())


@pytest.mark.parametrize("kind", ["folder", "zip", "database"])
def test_lfw_loads_each_image_once_from_any_root(tmp_path, kind):
    if kind == "zip":
        write_zip(root := tmp_path / "lfw.zip", {f"lfw/{name}": image for name, image in lfw_images().items()})
    else:
        write_folder(root := tmp_path / "lfw", lfw_images(people=22))
    trials = Trials.from_lfw(written(tmp_path, lfw_lines()), FolderDatabase(root) if kind == "database" else root)
    assert len(trials) == len(trials.files) == 40
    assert first_pixels(trials) == {f"P_{p}/P_{p}_000{shot}": 10 * p + shot for p in range(20) for shot in (1, 2)}
    scores, outputs = scored(trials)
    assert scores.values[-1] == pytest.approx(cosine(outputs["P_19/P_19_0001"], outputs["P_0/P_0_0002"]))
    assert scores.is_genuine.tolist() == [True, True, False, False] * 10
    assert scores.folds.tolist() == np.repeat(range(10), 4).tolist()
    assert "Rank" not in scores.report()


def test_lfw_keeps_its_folds_without_a_header_and_as_a_spreadsheet_saves_it(tmp_path):
    expected = scored(Trials.from_lfw(written(tmp_path, lfw_lines()), tmp_path))[0].report()
    for lines in (lfw_lines()[1:], ["# LFW", *(line.replace("\t", ";") + ";\r" for line in lfw_lines()), ";;;"]):
        assert scored(Trials.from_lfw(written(tmp_path, lines), tmp_path))[0].report() == expected


def calfw_lines():
    matches = [f"P_{person}_000{shot}.jpg {person // 2 + 1}" for person in range(20) for shot in (1, 2)]
    return matches + [f"P_{person + other}_0001.jpg 0" for person in range(20) for other in (0, 1)]


def test_each_fold_of_calfw_takes_from_both_halves(tmp_path):
    trials = Trials.from_lfw(written(tmp_path, calfw_lines()), tmp_path)
    scores, outputs = scored(trials)
    assert scores.is_genuine.tolist() == [True] * 20 + [False] * 20
    assert scores.folds.tolist() == np.repeat(range(10), 2).tolist() * 2
    assert scores.values[20] == pytest.approx(cosine(outputs["P_0_0001"], outputs["P_1_0001"]))
    assert trials.files[0].subject_id == "P_0"


@pytest.mark.parametrize(
    ("read", "lines", "message"),
    [
        (Trials.from_lfw, lfw_lines()[:-1], "line 1: it announces 40 pairs, but 39 follow"),
        (Trials.from_lfw, [*lfw_lines()[:5], "P_1 1 two"], "line 6: it reads 'P_1 1 two'"),
        (Trials.from_lfw, ["P_1 1 P_1 2"], "line 1: it reads"),
        (Trials.from_lfw, [lfw_lines()[0], *sorted(lfw_lines()[1:], key=len)], "line 2: the fold that starts here"),
        (Trials.from_lfw, [], "no pair"),
        (Trials.from_lfw, calfw_lines()[1:], "line 3: it makes a pair with the next line"),
        (Trials.from_lfw, calfw_lines()[:-2], "line 78: the list ends"),
        (Trials.from_list, ["1 a/1.wav a/2.wav", "", "2 a/1.wav b/1.wav"], "line 3: it reads '2 a/1.wav b/1.wav'"),
        (Trials.from_list, ["1 a/1.wav a/2.wav"] * 2 + ["0 a/1.wav"], "line 3: it has 2 cells, not two files and a"),
        (Trials.from_list, ["# A title", "#N/A a.wav b.wav", "1.0 a.wav c.wav"], "line 2: it reads '#N/A"),
        (Trials.from_list, ["a b target", "a c 0.7"], "line 2: it reads"),
        (Trials.from_list, ["1 2 0", "0 2 1"], "both ends could be the label"),
    ],
)
def test_a_malformed_list_names_its_line(tmp_path, read, lines, message):
    with pytest.raises(ValueError, match=message):
        read(written(tmp_path, lines), tmp_path)


def test_voxcelebs_and_kaldis_orders_give_the_same_trials(tmp_path):
    write_folder(tmp_path / "root", {f"{name}.png": png(1) for name in ("a/1", "a/2", "b/1", "b/2")})
    voxceleb = Trials.from_list(written(tmp_path, ["1 a/1.png a/2.png", "0 a/1.png b/1.png"]), tmp_path / "root")
    database = FolderDatabase(tmp_path / "root")
    kaldi = Trials.from_list(written(tmp_path, ["a/1 a/2 target", "a/1\tb/1  nontarget"]), database)
    assert [file.key for file in kaldi.files] == [file.key for file in voxceleb.files] == ["a/1", "a/2", "b/1"]
    assert np.array_equal(scored(kaldi)[0].values, scored(voxceleb)[0].values)
    assert scored(kaldi)[0].is_genuine.tolist() == [True, False]
    with pytest.raises(ValueError, match="line 2: the database has no file 'c/1'"):
        Trials.from_list(written(tmp_path, ["a/1 a/2 target", "a/1 c/1 nontarget"]), database)
    # The labels count, also where the identities say otherwise.
    scores = scored(Trials.from_list(written(tmp_path, ["a/1 b/1 target", "a/1 a/2 nontarget"]), database))[0]
    scores.save(tmp_path / "scores.csv")
    assert Scores.load(tmp_path / "scores.csv").is_genuine.tolist() == [True, False]


def test_the_real_lists_have_their_published_sizes(samples, tmp_path):
    lfw = Trials.from_lfw(samples / "protocols/lfw/pairs.txt", tmp_path)
    assert (len(lfw), len(lfw.files), lfw.files[0].make_path()) == (6000, 7701, "Abel_Pacheco/Abel_Pacheco_0001.jpg")
    assert np.bincount(scored(lfw)[0].folds).tolist() == [600] * 10
    assert len(Trials.from_lfw(samples / "protocols/lfw/pairsDevTest.txt", tmp_path)) == 1000
    voxceleb = Trials.from_list(unpacked(samples / "protocols/voxceleb/veri_test2.txt.gz", tmp_path), tmp_path)
    speakers = {file.subject_id for file in voxceleb.files}
    counts = len(voxceleb), scored(voxceleb)[0].is_genuine.sum(), len(voxceleb.files), len(speakers)
    assert counts == (37611, 18802, 4708, 40)


def check_bin(path):
    trials = Trials.from_bin(path)
    pixels = first_pixels(trials)
    assert list(pixels.values()) == pytest.approx([10 * image for image in range(20) if image != 2], abs=2)
    scores, outputs = scored(trials)
    assert scores.is_genuine.tolist() == [True, False] * 5 and scores.folds.tolist() == list(range(10))
    assert scores.values[1] == pytest.approx(cosine(outputs[f"{path.stem}/0"], outputs[f"{path.stem}/3"]))


def test_the_sample_bins_give_their_images(samples):
    paths = list((samples / "protocols/bin").glob("*.bin"))
    assert len(paths) == 6
    for path in paths:
        check_bin(path)


@pytest.mark.parametrize("protocol", range(6))
def test_a_bin_of_any_protocol_is_read(tmp_path, protocol):
    images = [png(0 if image == 2 else 10 * image) for image in range(20)]
    arrays, labels = [np.frombuffer(image, np.uint8)[:, None] for image in images], np.arange(10) % 2 == 0
    for content in ((images, labels.tolist()), [arrays, list(labels)], (arrays, labels), (images, labels.astype(int))):
        (tmp_path / "set.bin").write_bytes(pickle.dumps(content, protocol))
        check_bin(tmp_path / "set.bin")


def test_a_bin_runs_no_code_and_a_damaged_one_is_an_error(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    whole = pickle.dumps(([png(1), png(2)], [True]))
    for content, message in (
        (pickle.dumps(([MakesAFolder()], [True])), "would run .*mkdir"),
        (pickle.dumps((np.array([png(1), png(2)], object), [True])), "something other than numbers"),
        (pickle.dumps(([png(1)], [True])), "1 images and 1 labels"),
        (pickle.dumps({"images": []}), "the instruction EMPTY_DICT"),
        *((whole[:length], "not a whole .bin") for length in range(0, len(whole), 7)),
    ):
        (tmp_path / "set.bin").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            Trials.from_bin(tmp_path / "set.bin")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("prefix", ["ijbb", "ijbc"])
def test_ijb_pools_media_and_brings_its_landmarks(tmp_path, prefix):
    if prefix == "ijbb":
        write_tar(root := tmp_path / "ijb.tar", {f"IJBB/{name}": data for name, data in ijb_contents(prefix).items()})
    else:
        write_folder(root := tmp_path, ijb_contents(prefix))
    trials = Trials.from_ijb(root)
    scores, outputs = scored(trials)
    templates = {}
    for template, medium in {row[1:] for row in IJB_MEDIA}:
        weighted = [outputs[str(n)] * n / 10 for n, *place in IJB_MEDIA if place == [template, medium]]
        templates[template] = templates.get(template, 0) + np.mean(weighted, axis=0)
    assert scores.values == pytest.approx([cosine(templates[one], templates[other]) for one, other, _ in IJB_PAIRS])
    assert scores.is_genuine.tolist() == [True, False, False, True]
    assert trials.database.annotations(trials.files[0])["reye"] == pytest.approx((51.7 / 4, 38.29 / 4 + 1), abs=1e-3)
    load = LoadImage(112, crop=AnnotationCrop(landmarks="arcface", border="black"))
    faces = [data for data, _, _ in BioGenerator(trials.database, trials.files, load)()]
    assert (faces[0].min(), faces[6][..., 50, 50].max(), faces[6][..., 50, -1].max()) == (20, 140, 0)
    rejecting = trials.score(Outputs(outputs.keys[1:], outputs.values[1:]), missing="reject")
    assert np.isinf(rejecting.values).tolist() == [True, True, False, True]
    assert "1 of the 7 files have no output" in rejecting.report()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("template_pair_label", b"3 12 0", b"\n3 12", "label.txt, line 4: it reads '3 12'"),
        ("template_pair_label", b"3 12 0", b"3 12 0.7", "line 3: it reads"),
        ("template_pair_label", b"3 12 0", b"3 12 257", "line 3: it reads"),
        ("template_pair_label", b"3 12 0", b"\n3 12 2", "line 4: .* must be 1 or 0"),
        ("template_pair_label", b"3 12 0", b"3 99 0", "line 3: .* lacks one"),
        ("template_pair_label", b"3 12 0", b"-1 12 0", "line 3: .* lacks one"),
        ("face_tid_mid", b"7.jpg 12 53\n", b"", "score.txt, line 7: .* templates has ended"),
        ("face_tid_mid", b"2.jpg 3 50\n", b"", "score.txt, line 2: .* another image"),
        ("name_5pts_score", b" 0.3\n", b" nan\n", "line 3: .* finite"),
    ],
)
def test_a_malformed_list_of_ijb_names_its_line(tmp_path, name, old, new, message):
    contents = ijb_contents()
    contents[f"meta/ijbc_{name}.txt"] = contents[f"meta/ijbc_{name}.txt"].replace(old, new)
    write_folder(tmp_path, contents)
    with pytest.raises(ValueError, match=message):
        Trials.from_ijb(tmp_path)
