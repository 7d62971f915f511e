"""Grimace scales, and ratings over REST."""

import csv
import json
from pathlib import Path

import pytest

from support.commands import run_wince
from support.server import parse_problem_response
from wince.scales import Rule, list_scales

SCALES = list_scales(Path("none"))


def build_cat_rating(*levels, **fields):
    return {"scale": "cat", "scores": dict(zip(SCALES["cat"].unit_names, levels, strict=True)), **fields}


def test_six_scales_ship_and_only_two_have_a_rule():
    assert {name: len(scale.units) for name, scale in SCALES.items()} == {
        "calf": 6, "cat": 5, "cattle": 7, "horse": 6, "mouse": 5, "sheep": 5,
    }  # fmt: skip
    assert [name for name, scale in SCALES.items() if scale.rule] == ["cat", "cattle"]


@pytest.mark.parametrize(
    ("levels", "expected_verdict"),
    [
        ((1, 1, 1, 0, 0), "no_pain_signs"),
        ((1, 1, 1, 1, 0), "pain_signs"),
        ((1, 1, 0, 0, None), "inconclusive"),
        ((1, 0, 0, 0, None), "no_pain_signs"),
        ((2, 2, None, None, None), "pain_signs"),
        ((None,) * 5, "inconclusive"),
    ],
)
def test_missing_unit_never_counts_as_zero(levels, expected_verdict):
    assert SCALES["cat"].rule.decide_verdict(build_cat_rating(*levels)["scores"]) == expected_verdict


@pytest.mark.parametrize(
    ("level", "expected_verdict"), [(0, "no_pain_signs"), (2, "inconclusive"), (None, "inconclusive")]
)
def test_cattle_rule_is_never_negative_with_a_marked_sign(level, expected_verdict):
    scores = dict.fromkeys(SCALES["cattle"].unit_names, 0) | {"ears_frontal": level}
    assert SCALES["cattle"].rule.decide_verdict(scores) == expected_verdict


def test_missing_unit_with_negative_weight_is_inconclusive():
    assert Rule(weights={"a": 1, "b": -1}, cut_off=1, source="").decide_verdict({"a": 2, "b": None}) == "inconclusive"


def test_rater_is_blinded_until_they_have_scored(server, farm, photo):
    record = server.upload(photo, farm.farmer, animal="7").json()
    first_rater, second_rater = farm.vet, server.create_key(farm.name, role="vet")
    assessment_path, animal_path = f"/v1/assessments/{record['id']}/scores", f"/v1/animals/{record['animal_id']}/scores"
    for path in (assessment_path, animal_path):
        rating = server.request("POST", path, first_rater, json=build_cat_rating(2, 2, None, 0, 1)).json()
        assert (rating["total"], rating["verdict"]) == (None, "pain_signs")
        blinded = server.get(path, second_rater).json()
        assert (blinded["items"], blinded["hidden"], blinded.get("model")) == ([], 1, None)
        assert len(server.list_items(path, farm.farmer)) == 1
        assert server.request("POST", path, second_rater, json=build_cat_rating(0, 1, 0, 0, 1)).json()["total"] == 2
        assert [rating["scores"]["muzzle_tension"] for rating in server.list_items(path, second_rater)] == [None, 0]
        duplicate = server.request("POST", path, second_rater, json=build_cat_rating(2, 2, 2, 2, 2))
        assert parse_problem_response(duplicate) == (409, "conflict")
    later_rating = build_cat_rating(0, 0, 0, 0, 0, occasion="After")
    assert server.request("POST", animal_path, first_rater, json=later_rating).is_success
    assert server.get(animal_path, second_rater).json()["hidden"] == 1
    assert server.get(assessment_path, second_rater).json()["model"]["verdict"] == "inconclusive"
    assert server.list_items("/v1/scoring-queue", second_rater) == []
    mouse_rating = {"scale": "mouse", "scores": dict.fromkeys(SCALES["mouse"].unit_names, 0)}
    assert server.request("POST", assessment_path, second_rater, json=mouse_rating).json()["saw_verdict_first"]


@pytest.mark.parametrize(
    ("body", "expected_code"),
    [
        ({"scale": "cat", "scores": {"ear_position": 1}}, "invalid_request"),
        (build_cat_rating(0, 0, 0, 0, 3), "invalid_request"),
        (build_cat_rating(0, 0, 0, 0, True), "invalid_request"),
        (build_cat_rating(0, 0, 0, 0, 0) | {"scale": "yak"}, "unknown_scale"),
    ],
)
def test_invalid_rating_is_rejected(server, farm, body, expected_code):
    animal_id = server.request("POST", "/v1/animals", farm.vet, json={"tag": "7"}).json()["id"]
    response = server.request("POST", f"/v1/animals/{animal_id}/scores", farm.vet, json=body)
    assert parse_problem_response(response) == (422, expected_code)


def test_custom_scale_is_loaded_without_a_restart(server):
    custom_scale = SCALES["mouse"].model_dump() | {"name": "rat", "species": "rat"}
    (scale_directory := server.data_dir / "scales").mkdir()
    (scale_directory / "rat.json").write_text(json.dumps(custom_scale), "utf-8-sig")
    (scale_directory / "broken.json").write_text("{")
    assert [scale["name"] for scale in server.list_items("/v1/scales")] == [*SCALES, "rat"]
    assert "broken.json is not a scale" in run_wince("scales", "list", "--data-dir", server.data_dir).stderr


def test_stored_ratings_are_compared_with_the_model_and_exported(server, farm, public_data, tmp_path):
    rater_keys = [farm.vet, server.create_key(farm.name, role="vet")]
    for number in range(10, 22):
        photo_path = public_data / f"sheep/faces/00{number}.jpg"
        record = server.upload(photo_path, farm.farmer, animal=number, species="sheep").json()
        eyes_score, ears_score = (record["result"]["regions"][name]["score"] for name in ("eyes", "ears"))
        scores = dict.fromkeys(SCALES["sheep"].unit_names)
        if eyes_score and ears_score:  # The raters agree with the model on eyes, and contradict it on ears.
            scores |= {"orbital_tightening": int(eyes_score > 0.15), "ear_position": int(ears_score < 0.08)}
        for key in rater_keys:
            path = f"/v1/assessments/{record['id']}/scores"
            assert server.request("POST", path, key, json={"scale": "sheep", "scores": scores}).is_success
    variables = {"WINCE_DATA_DIR": str(server.data_dir), **server.variables}
    arguments = "scales", "analyse", "--farm", farm.name, "--scale", "sheep", "--json"
    analysis = json.loads(run_wince(*arguments, cwd=tmp_path, **variables).stdout)
    assert analysis["agreement"]["eyes"]["spearman"] > 0.7
    assert analysis["agreement"]["ears"]["spearman"] < -0.7
    assert analysis["icc"]["orbital_tightening"]["value"] == pytest.approx(1, abs=0.001)
    assert "lda" in analysis["skipped"]

    server.request("PUT", f"/v1/farms/{farm.name}/training-consent", farm.farmer, json={"shares_for_training": True})
    output_directory = tmp_path / "dataset"
    process = run_wince("dataset", "export", output_directory, "--species", "sheep", **variables)
    assert process.stdout.startswith("Copied 12 ")
    rows = list(csv.DictReader((output_directory / "scores-sheep.csv").read_text("utf-8-sig").splitlines()))
    assert [(output_directory / row["file"]).is_file() and row["nostril_shape"] for row in rows] == [""] * 24
