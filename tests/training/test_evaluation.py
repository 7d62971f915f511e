"""`wince evaluate`: metrics, controls for confounding, observations, and the exclusion of training animals."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score

from support.datasets import hide_progress, run_checked, write_labels
from support.releases import extract_released_bundle
from wince import WinceError
from wince.bundles.discovery import load_bundle
from wince_training.evaluation.metrics import compute_metrics
from wince_training.pain.dataset import Dataset, count_animals, read_dataset
from wince_training.pain.provenance import Outcome, TrainingProvenance

CATTLE = load_bundle("cattle")
SETTING_CONTROLS = ("sham_crop", "mean_colour", "face_blanked")
FENCE_SHADOW = np.where(np.arange(480) % 12 < 4, 0.7, 1.0)[:, None]
# A flat background would be cropped as a border.
GROUND_TEXTURE = 1 + 0.06 * np.sin(np.add.outer(np.arange(480), np.arange(480)) / 9)[..., None]
GRASS, STRAW = np.array([70, 130, 60]), np.array([200, 170, 110])


def write_dataset(directory, cows, confound):
    """Write two photos of each animal at each of two time points. No face shows its label.

    `confound` is "background" or "light" for the one that follows the label, or None. The other is balanced.
    """
    # The encoder is trained to ignore lighting, so only a deep shadow shows clearly in its features.
    shadow = FENCE_SHADOW**2.5 if confound == "light" else FENCE_SHADOW
    random, rows = np.random.default_rng(0), []
    for tag, (pixels, _) in enumerate(cows):
        for is_pain, take in np.ndindex(2, 2):
            has_straw = is_pain if confound == "background" else take
            has_shadow = is_pain if confound == "light" else take
            image = GROUND_TEXTURE * (STRAW if has_straw else GRASS)
            image[::40] *= 0.3 if has_straw else 1
            image[80:400, 80:400] = pixels
            image = image * (shadow if has_shadow else 1) + random.normal(0, 1, image.shape)
            name = f"{tag}-{is_pain}-{take}.png"
            Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(directory / name, compress_level=1)
            rows.append((name, tag, is_pain, ["before", "after"][is_pain]))
    return write_labels(directory, rows, ["timepoint"])


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def evaluate(torch, cache_directory):
    from wince_training.evaluation.cross_validation import EvaluationOptions
    from wince_training.evaluation.evaluator import evaluate_bundle

    options = EvaluationOptions(3, 1, cache_directory, hide_progress)
    return lambda dataset, bundle=CATTLE, recipe=None: evaluate_bundle(dataset, bundle, recipe, options)


@pytest.fixture(scope="module")
def unconfounded(cows, tmp_path_factory):
    return read_dataset(write_dataset(tmp_path_factory.mktemp("unconfounded"), cows[:10], None))


def test_metrics_match_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.random(200) < 0.3
    scores = (random.random(200) * 0.7 + 0.3 * labels).round(1)
    run = [Outcome(score, "pain_signs" if score > 0.5 else "no_pain_signs") for score in scores]
    metrics = compute_metrics([run], labels, np.arange(200))
    copies = [Outcome(score, "inconclusive") for score in scores.repeat(5)]
    assert metrics.auc.value == pytest.approx(roc_auc_score(labels, scores), abs=0.001)
    assert metrics.macro_f1.value == pytest.approx(f1_score(labels, scores > 0.5, average="macro"), abs=0.001)
    assert metrics.auc.low < metrics.auc.value
    assert compute_metrics([copies], labels.repeat(5), np.arange(1000) // 5).auc == metrics.auc
    perfect = [Outcome(float(label), "pain_signs" if label else "no_pain_signs") for label in labels[:20]]
    assert compute_metrics([perfect], labels[:20], np.arange(20)).sensitivity.low < 0.7


def test_unconfounded_data_gives_no_warning(evaluate, unconfounded):
    report = evaluate(unconfounded, recipe="default").report
    assert report.warnings == []
    assert all(abs(report.controls[name].auc.value - 0.5) < 0.15 for name in SETTING_CONTROLS)


def test_background_confound_is_reported_in_json_page_and_terminal(cows, tmp_path):
    options = "--folds", 3, "--seeds", 1, "--out", tmp_path / "report", "--data-dir", tmp_path / "data"
    process = run_checked("evaluate", write_dataset(tmp_path, cows[:8], "background"), *options)
    report = json.loads((tmp_path / "report/evaluation.json").read_text())
    aucs = {name: report["controls"][name]["auc"]["value"] for name in SETTING_CONTROLS}
    assert min(aucs["face_blanked"], aucs["mean_colour"]) > 0.9
    assert aucs["sham_crop"] < 0.7
    [warning] = report["warnings"]
    assert "the face blanked" in warning
    assert "patch" not in warning
    for text in (warning, process.stderr, (tmp_path / "report/evaluation.html").read_text()):
        assert "The setting alone predicts the label" in text
    assert "by observation" in process.stdout


def test_sham_crop_detects_a_confound_in_the_light(evaluate, cows, tmp_path):
    report = evaluate(read_dataset(write_dataset(tmp_path, cows[:8], "light")), recipe="default").report
    assert report.controls["sham_crop"].auc.value > 0.8
    assert "a patch of the face" in report.warnings[0]


def test_warning_uses_observations_when_files_are_not_significant(torch):
    from wince_training.evaluation.controls import build_warnings

    labels = np.arange(20) % 2 == 1
    chance, perfect = (
        {"mean_colour": compute_metrics([[Outcome(score, "inconclusive") for score in scores]], labels, np.arange(20))}
        for scores in ([0.5] * 20, labels.astype(float))
    )
    assert build_warnings(chance, chance) == []
    assert "AUC of 1.00 (0.72 to 1.00) by observation" in build_warnings(chance, perfect)[0]
    assert "by observation" not in build_warnings(perfect, perfect)[0]


def test_blanked_image_and_sham_crop_exclude_every_region(cows, assessor):
    from wince.media.frame import RgbFrame
    from wince.media.photo import Photo
    from wince.runtime.loader import load_sessions
    from wince.tasks.facial_pain.pipeline import FacialPainPipeline
    from wince_training.pain.control_features import compute_face_mask, locate_sham_crop

    pipeline = FacialPainPipeline(CATTLE.manifest, load_sessions(CATTLE, "openvino")["half"])
    for pixels, _ in cows[:8]:
        [[detection]] = pipeline.track_faces(Photo(frame := RgbFrame.from_pixels(pixels), None))
        face, aligner = detection.face, pipeline.aligner
        indices = [index for part in aligner.part_keypoints for index in part if face.visible_mask[index]]
        columns, rows = (face.points_xy[indices] / 5).clip(0, 63).astype(int).T
        assert compute_face_mask(frame, face, aligner, 64)[rows, columns].all()
        crop = locate_sham_crop(face, aligner)
        assert np.linalg.norm(face.points_xy[indices] - [crop.x, crop.y], axis=1).min() > crop.side / 2


def test_observations_pool_the_files_of_an_animal_at_a_timepoint(evaluate, unconfounded):
    evaluation = evaluate(unconfounded, recipe="default")
    pooled = evaluation.report.by_observation
    assert (pooled.overall.files, pooled.overall.pain_files, pooled.overall.animals) == (20, 10, 10)
    assert set(SETTING_CONTROLS) < set(pooled.controls)
    for row in pooled.observations:
        scores = [
            outcome.score
            for sample, outcome in zip(evaluation.samples, evaluation.runs[0], strict=True)
            if (sample.example.tag, sample.example.timepoint) == (row.animal, row.timepoint)
        ]
        scored = [score for score in scores if score is not None]
        assert (row.files, row.score) == (2, pytest.approx(np.mean(scored), abs=1e-4) if scored else None)
    without_timepoints = Dataset([replace(example, timepoint="") for example in unconfounded.examples], 0, set())
    assert evaluate(without_timepoints, recipe="default").report.by_observation is None


@pytest.mark.parametrize(
    ("positive_count", "negative_count", "expected"),
    [(4, 6, "pain_signs"), (3, 7, "no_pain_signs"), (3, 5, "inconclusive"), (0, 5, "inconclusive")],
)
def test_observation_verdict_follows_the_pain_ratio(torch, positive_count, negative_count, expected):
    from wince_training.evaluation.observations import pool_outcomes

    verdicts = ["pain_signs"] * positive_count + ["no_pain_signs"] * negative_count + ["inconclusive"] * 10
    outcomes = [*(Outcome(0.4, verdict) for verdict in verdicts[:10]), Outcome(None, "inconclusive")]
    assert pool_outcomes(outcomes, 0.3) == (0.4, expected)


def copy_bundle_with_provenance(directory, examples, held_out=()):
    """Copy the cattle bundle, which has no learned classifier, as if its encoder had been trained on `examples`."""
    from wince_training.common.export import update_bundle

    provenance = TrainingProvenance.from_examples(examples).model_copy(update={"held_out": dict(held_out)})
    return update_bundle(shutil.copytree(CATTLE.directory, directory / "base"), {}, provenance.to_files())


@pytest.mark.parametrize("recipe", [None, "default"])
def test_animals_that_the_encoder_saw_are_excluded(evaluate, unconfounded, recipe, tmp_path):
    bundle = copy_bundle_with_provenance(tmp_path, unconfounded.examples[:12:4])
    evaluation = evaluate(unconfounded, bundle, recipe)
    assert {sample.example.tag for sample in evaluation.samples} == set("3456789")
    assert "12 files of animals that it was trained on are excluded" in evaluation.report.method
    with pytest.raises(WinceError, match="has seen 3 of these animals"):
        evaluate(Dataset(unconfounded.examples[:20], 0, set()), bundle, recipe)


def test_recorded_out_of_fold_outcomes_replace_scores_of_training_animals(evaluate, unconfounded, tmp_path):
    from wince_training.evaluation.evaluator import record_evaluation

    held_out = {
        example.digest: Outcome(0.1 + 0.8 * example.is_pain, "inconclusive") for example in unconfounded.examples
    }
    bundle = copy_bundle_with_provenance(tmp_path, unconfounded.examples, held_out)
    evaluation = evaluate(unconfounded, bundle)
    assert evaluation.report.overall.auc.value == 1
    assert "For 10 training animals" in evaluation.report.method
    provenance = TrainingProvenance.from_bundle(bundle)
    updated = record_evaluation(evaluation, bundle.directory)
    assert TrainingProvenance.from_bundle(updated) == provenance
    assert "observations" not in updated.manifest.figures["by_observation"]


def test_derived_bundle_inherits_the_animals_that_the_encoder_saw(evaluate, unconfounded, cache_directory, tmp_path):
    from wince_training.common.export import BundleTarget
    from wince_training.evaluation.evaluator import record_evaluation
    from wince_training.pain.training import train_pain_classifier

    base, target = (
        copy_bundle_with_provenance(tmp_path, unconfounded.examples[:8]),
        BundleTarget(tmp_path / "b", "b", "1"),
    )
    bundle = train_pain_classifier(unconfounded, base, "default", target, cache_directory, hide_progress)
    evaluation = evaluate(unconfounded, bundle)
    assert count_animals(sample.example for sample in evaluation.samples) == 8
    assert len(TrainingProvenance.from_bundle(record_evaluation(evaluation, target.directory)).held_out) == 32


def test_unrelated_animal_with_the_tag_of_an_encoder_animal_is_not_excluded(torch, unconfounded, tmp_path):
    provenance = TrainingProvenance.from_bundle(copy_bundle_with_provenance(tmp_path, unconfounded.examples))
    unrelated = [replace(example, digest=example.digest[::-1]) for example in unconfounded.examples]
    assert provenance.find_seen_animals(unrelated) == set()
    assert len(provenance.find_seen_animals([*unrelated, unconfounded.examples[0]])) == 10


def test_training_rejects_an_encoder_without_appearance_features(torch, unconfounded, tmp_path):
    from wince_training.common.export import BundleTarget
    from wince_training.pain.training import train_pain_classifier

    base = load_bundle("cattle", extract_released_bundle("0.1.0", "cattle", tmp_path / "base"))
    subset, target = Dataset(unconfounded.examples[:20], 0, set()), BundleTarget(tmp_path / "new", "new", "1")
    with pytest.raises(WinceError, match="gives 96 features, not 1376"):
        train_pain_classifier(subset, base, "default", target, tmp_path / "cache", hide_progress)
