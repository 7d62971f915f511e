"""Training, evaluating and promoting a pain classifier."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from support.datasets import hide_progress, run_checked, write_labels
from support.media import write_clip, write_jittered_clip
from support.polling import wait_until
from support.server import Server, parse_problem_response
from wince import Assessor, WinceError
from wince.bundles.bundle import Bundle
from wince.bundles.discovery import load_bundle
from wince.schemas.manifest import Evaluation
from wince_api.storage.keys import get_media_key
from wince_training.pain.dataset import Dataset, read_dataset
from wince_training.pain.features import extract_features
from wince_training.signs.synthesis import narrow_eye

CATTLE = load_bundle("cattle")
EYE_OPENINGS = [1.0, 0.85, 0.7, 0.55, 0.4, 0.25]
# The same twelve frames, ordered as a slow blink and as a flutter.
BLINK, FLUTTER = [0, 1, 2, 3, 4, 5, 5, 4, 3, 2, 1, 0], [3, 0, 4, 1, 5, 2, 5, 0, 4, 1, 3, 2]


def write_blinking_clip(path, cow, order, seed):
    pixels, eyes = cow
    frames = [narrow_eye(narrow_eye(pixels, eyes[:4], opening), eyes[4:], opening) for opening in EYE_OPENINGS]
    start = int(np.random.default_rng(seed).integers(8, 36))
    return write_clip(path, [frames[index] for index in [0] * start + order + [0] * (44 - start)])


@pytest.fixture(scope="module")
def trained(cows, tmp_path_factory):
    """A server with ten animals, each examined once in pain and once not, and a bundle that was trained on them."""
    directory = tmp_path_factory.mktemp("trained")
    with Server(directory / "data") as server:
        farm, farm_without_consent = server.create_farm(), server.create_farm()
        data_option = "--data-dir", server.data_dir

        blank_clip = write_clip(directory / "blank.mp4", [np.zeros((16, 320, 3), np.uint8)] * 2)

        def upload_examined_clip(farm, clip, tag, verdict, is_assessed=False):
            """Unless `is_assessed`, the server assesses a blank clip, which `clip` then replaces in the store."""
            response = server.upload(clip if is_assessed else blank_clip, farm.farmer, animal=tag)
            server.store.write_object(get_media_key(response.json()["id"]), [clip.read_bytes()])
            url = response.headers["location"]
            review = {"verdict": verdict, "examined": True, "saw_verdict_first": False}
            assert server.request("POST", f"{url}/reviews", farm.vet, json=review).is_success
            return url

        for tag, cow in enumerate(cows[:10]):
            negative_clip = write_blinking_clip(directory / "negative.mp4", cow, BLINK, tag)
            positive_clip = write_blinking_clip(directory / "positive.mp4", cow, FLUTTER, 99 - tag)
            upload_examined_clip(farm, negative_clip, tag, "no_pain_signs")
            latest_url = upload_examined_clip(farm, positive_clip, tag, "pain_signs", is_assessed=tag == 9)
        upload_examined_clip(farm_without_consent, negative_clip, "1", "pain_signs")
        server.request(
            "PUT", f"/v1/farms/{farm.name}/training-consent", farm.farmer, json={"shares_for_training": True}
        )
        export_output = run_checked("dataset", "export", dataset := directory / "dataset", *data_option).stdout
        bundle = run_checked("train", "pain", dataset, "--name", "ours", *data_option).stdout.strip()
        shutil.copytree(bundle, unevaluated_bundle := directory / "unevaluated")
        options = "--folds", 3, "--seeds", 1, "--out", directory / "report", "--json"
        report = json.loads(run_checked("evaluate", dataset, "--model", bundle, *options, *data_option).stdout)
        yield SimpleNamespace(**locals())


def test_lstm_learns_a_label_that_only_brief_motion_shows(trained):
    assert trained.report["overall"]["auc"]["value"] >= 0.8  # Each fold trains on only six or seven animals.
    assert trained.report["controls"]["without_motion"]["auc"]["value"] <= 0.65
    assert "Calibration" in (trained.directory / "report/evaluation.html").read_text()


def test_bundle_trained_on_reviews_is_promoted_and_rolled_back(trained, cows, tmp_path):
    server, farm, data_option = trained.server, trained.farm, trained.data_option
    # The shipped bundle has to assess each clip that it is compared on, so the table lists only five of the animals.
    (table_path := trained.dataset / ".five-animals.csv").write_bytes(
        b"".join((trained.dataset / "labels.csv").read_bytes().splitlines(keepends=True)[:11])
    )
    options = "--dataset", table_path, *data_option
    assert "Copied 20 captures" in trained.export_output
    assert "Left out 1, because the farm has not agreed" in trained.export_output
    rejected = run_checked("bundle", "promote", trained.unevaluated_bundle, *options, status=2)
    assert "Run `wince evaluate`" in rejected.stderr
    run_checked("bundle", "promote", trained.bundle, *options)
    assert "current      ours" in run_checked("bundle", "list", *data_option).stdout

    clips = [write_blinking_clip(tmp_path / f"{n}.mp4", cows[12], order, 0) for n, order in enumerate((BLINK, FLUTTER))]
    records = [server.upload(clip, farm.farmer).json() for clip in clips]
    assert [record["result"]["verdict"] for record in records] == ["no_pain_signs", "pain_signs"]
    assert records[0]["result"]["model"] | {"version": ""} == {"name": "ours", "version": "", "basis": "facial_signs"}

    original, results_url = server.get(trained.latest_url, farm.vet).json()["result"], f"{trained.latest_url}/results"
    assert server.request("POST", results_url, farm.vet).status_code == 202
    rescored = wait_until(lambda: server.list_items(results_url, farm.vet)[1]["result"])
    assert (rescored["model"]["name"], rescored["verdict"]) == ("ours", "pain_signs")
    assert server.request("POST", results_url, farm.vet).status_code == 200
    assert server.get(trained.latest_url, farm.vet).json()["result"] == original

    regression = run_checked("bundle", "promote", CATTLE.directory, *options, status=1)
    assert "not promoted, because its AUC is lower" in regression.stderr
    run_checked("bundle", "rollback", *data_option)
    assert server.upload(clips[1], farm.farmer).json()["result"]["model"]["name"] == "cattle"
    assert server.get(f"/v1/assessments/{records[1]['id']}/heat/eyes.jpg", farm.vet).content[:2] == b"\xff\xd8"
    assert parse_problem_response(server.upload(clips[1], farm.farmer, species="goat")) == (422, "unknown_species")


def test_evaluation_rejects_training_animals_with_changed_labels_or_files(trained):
    from wince_training.evaluation.cross_validation import EvaluationOptions
    from wince_training.evaluation.evaluator import evaluate_bundle

    bundle, examples = Bundle.from_directory(Path(trained.bundle)), read_dataset(trained.dataset).examples
    relabelled = [replace(example, is_pain=not example.is_pain) for example in examples]
    new_files = [replace(example, digest=example.digest[::-1], farm="", tag=f"00{example.tag}") for example in examples]
    options = EvaluationOptions(3, 1, trained.directory, hide_progress)
    for changed in (relabelled, new_files):
        with pytest.raises(WinceError, match="has seen 10 of these animals"):
            evaluate_bundle(Dataset(changed, 0, set()), bundle, None, options)


def test_classifier_trained_on_clips_gives_no_negative_verdict_for_a_photo(trained, negative_photo):
    assert Assessor(model=trained.bundle).assess(negative_photo).result.verdict != "no_pain_signs"


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_pipeline_score_matches_training_score(trained, recipe, tmp_path, monkeypatch):
    from wince_training.common.export import BundleTarget
    from wince_training.pain import training

    fitted, fit_classifier = [], training.RECIPES[recipe]
    monkeypatch.setitem(training.RECIPES, recipe, lambda *args: fitted.append(fit_classifier(*args)) or fitted[0])
    monkeypatch.setattr("wince_training.pain.classifiers.zhang2025.EPOCH_COUNT", 3)
    subset = Dataset([example for example in read_dataset(trained.dataset).examples if example.tag in "012"], 0, set())
    cache_directory, target = trained.server.data_dir / "cache", BundleTarget(tmp_path, "a", "1")
    bundle = training.train_pain_classifier(subset, CATTLE, recipe, target, cache_directory, hide_progress)
    assert json.loads((tmp_path / "manifest.json").read_text())["format"] == 3
    samples = extract_features(subset.examples[:2], CATTLE, recipe, cache_directory, hide_progress)
    for runtime, tolerance in (("openvino", 0.01), ("torch", 0.06)):  # The cached features are OpenVINO's.
        assessor = Assessor(model=bundle, runtime=runtime)
        for sample in samples:
            result = assessor.assess(sample.example.path).result
            assert result.score == pytest.approx(fitted[0].predict_score(sample.features), abs=tolerance)


def test_labels_that_only_identify_the_animal_evaluate_at_chance(cows, tmp_path):
    from wince_training.evaluation.cross_validation import CrossValidator, EvaluationOptions
    from wince_training.evaluation.evaluator import evaluate_bundle
    from wince_training.pain.classifiers.default import fit_classifier

    random, rows = np.random.default_rng(0), []
    for tag, ((pixels, _), label) in enumerate(zip(cows, random.permutation(["pain", "no_pain"] * 10), strict=True)):
        for take in range(3):
            scenes = [(pixels // 2 * 2 + take % 2, 1.7 + take / 6)]
            write_jittered_clip(tmp_path / f"{tag}-{take}.mp4", scenes, rate=6, size=(320, 320))
            rows.append((f"{tag}-{take}.mp4", tag, label))
    options = EvaluationOptions(3, 1, tmp_path / "cache", hide_progress)
    evaluation = evaluate_bundle(read_dataset(write_labels(tmp_path, rows)), CATTLE, "default", options)
    auc = evaluation.report.overall.auc
    assert auc.low <= 0.5 <= auc.high

    def cross_validate_auc(validator):
        runs = validator.cross_validate("", lambda *args: fit_classifier(*args, with_motion=False))
        return validator.compute_metrics(runs).auc.value

    # With 20 animals, the AUC of one random labelling has a standard deviation of about 0.15.
    split_by_animal, aucs = CrossValidator(evaluation.samples, options), []
    for _ in range(8):
        split_by_animal.labels = random.permutation([True, False] * 10)[split_by_animal.groups]
        aucs.append(cross_validate_auc(split_by_animal))
    assert np.mean(aucs) < 0.62

    split_by_file = CrossValidator(evaluation.samples, options)
    split_by_file.groups = np.arange(len(rows))
    assert cross_validate_auc(split_by_file) > 0.9


def test_inconclusive_band_limits_the_errors_within_each_view(torch):
    from wince_training.pain.classifiers.default import select_thresholds

    # Negatives are mostly frontal, positives mostly in profile, and a profile raises the score of either.
    counts = [4000, 100, 500, 500]
    labels, views = np.repeat([False, True, False, True], counts), np.repeat(["front"] * 2 + ["profile"] * 2, counts)
    scores = expit(np.random.default_rng(0).normal(2.5 * labels + 2 * (views == "profile") - 2.5))
    negative_threshold, positive_threshold = select_thresholds(scores, labels, np.arange(len(labels)), views)
    assert (scores[labels & (views == "front")] <= negative_threshold).mean() == pytest.approx(0.08, abs=0.011)
    assert (scores[~labels & (views == "profile")] > positive_threshold).mean() == pytest.approx(0.15, abs=0.011)


@pytest.mark.parametrize(
    ("change", "is_clinical"),
    [
        ({}, True),
        ({"all_examined": False}, False),
        ({"unflagged_animals": 0}, False),
        ({"auc_low": 0.5}, False),
        (None, False),
    ],
)
def test_clinical_basis_requires_examined_animals(change, is_clinical, tmp_path):
    evidence = Evaluation(
        pain_animals=20, calm_animals=20, all_examined=True, unflagged_animals=20, auc=0.9, auc_low=0.8
    )
    claims = {"basis": "clinical", "evaluation": None if change is None else evidence.model_copy(update=change)}
    manifest = load_bundle("sheep").manifest.model_copy(update=claims)
    (tmp_path / "manifest.json").write_text(manifest.model_dump_json(by_alias=True))
    if is_clinical:
        assert Bundle.from_directory(tmp_path).manifest.basis == "clinical"
    else:
        with pytest.raises(WinceError, match="cannot be clinical"):
            Bundle.from_directory(tmp_path)
