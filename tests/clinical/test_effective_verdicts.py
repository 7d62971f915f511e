"""The effective verdict of an assessment, the leading state of an animal, and the views that show them."""

import pytest

PAIN, NO_PAIN = "pain_signs", "no_pain_signs"


@pytest.mark.parametrize(
    ("model_verdict", "reviews", "expected"),
    [
        (NO_PAIN, [(PAIN, True), ("inconclusive", False)], (PAIN, "examination")),
        (NO_PAIN, [(PAIN, True), (NO_PAIN, False)], (PAIN, "examination")),
        (NO_PAIN, [(PAIN, True), (NO_PAIN, True)], (NO_PAIN, "examination")),
        (NO_PAIN, [(PAIN, False), ("inconclusive", True)], (PAIN, "review")),
        (PAIN, [("inconclusive", False), (None, True)], (PAIN, "model")),
    ],
)
def test_examination_outranks_a_review_which_outranks_the_model(clinic, model_verdict, reviews, expected):
    assessment_id = clinic.capture("1", model_verdict)
    for verdict, examined in reviews:
        clinic.review(assessment_id, verdict, examined)
    [record] = clinic.list_items("/assessments", verdict=expected[0], model_verdict=model_verdict)
    assert (record["effective_verdict"], record["verdict_source"]) == expected


def test_result_that_arrives_after_a_review_does_not_replace_it(clinic):
    clinic.review(assessment_id := clinic.upload("1"), NO_PAIN)
    clinic.assess(assessment_id, PAIN)
    assert (clinic.get(f"/assessments/{assessment_id}")["effective_verdict"], clinic.list_case_states()) == (
        NO_PAIN,
        [],
    )


@pytest.mark.parametrize("examined", [False, True])
def test_confirming_an_old_negative_capture_does_not_clear_the_animal(clinic, examined):
    old_id, recent_id = clinic.capture("1", NO_PAIN, days_ago=20), clinic.capture("1", NO_PAIN)
    clinic.examine(recent_id, diagnosis="Mastitis")
    clinic.review(old_id, NO_PAIN, examined)
    [animal] = clinic.list_items("/animals")
    state = animal["state"]
    assert (state["effective_verdict"], state["assessment_id"]) == (PAIN, recent_id)
    assert (state["case"]["state"], state["case"]["diagnosis"]) == ("open", "Mastitis")


def test_concern_on_a_negative_capture_does_not_clear_the_animal(clinic):
    clinic.examine(positive_id := clinic.capture("1"), diagnosis="Mastitis")
    concern_id = clinic.capture("1", NO_PAIN, concern="Worse today")
    state = clinic.list_items("/animals")[0]["state"]
    assert (state["effective_verdict"], state["assessment_id"]) == (PAIN, positive_id)
    assert state["case"]["assessment_id"] == concern_id


def test_closed_case_leads_until_the_next_capture(clinic):
    clinic.examine(clinic.capture("1"), outcome="recovered")
    assert clinic.list_items("/animals")[0]["state"]["case"]["outcome"] == "recovered"
    clinic.capture("1", NO_PAIN)
    state = clinic.list_items("/animals")[0]["state"]
    assert (state["case"], state["effective_verdict"]) == (None, NO_PAIN)


def test_csv_keeps_diagnosis_and_treatment_after_a_note_and_skips_retractions(clinic):
    assessment_id = clinic.capture("1", NO_PAIN)
    clinic.examine(assessment_id, diagnosis="Mastitis", treatment="An antibiotic")
    clinic.send("POST", f"/assessments/{assessment_id}/reviews", notes="Eating again")
    clinic.send("POST", f"/reviews/{clinic.examine(assessment_id, NO_PAIN, treatment='Wrong cow')}/retract")
    [row] = clinic.read_csv(verdict=PAIN)
    names = ["verdict", "effective_verdict", "review_verdict", "review_diagnosis", "review_treatment", "review_notes"]
    assert [row[name] for name in names] == [NO_PAIN, PAIN, PAIN, "Mastitis", "An antibiotic", "Eating again"]


def test_csv_lists_every_unretracted_treatment(clinic):
    assessment_id = clinic.capture("1")
    review_ids = [clinic.review(assessment_id, treatment=name) for name in ("An antibiotic", "Wrong cow", "An NSAID")]
    clinic.send("POST", f"/reviews/{review_ids[1]}/retract")
    reviews = clinic.list_items(f"/assessments/{assessment_id}/reviews")[::2]
    [row] = clinic.read_csv()
    assert row["treatments"].splitlines() == [f"{item['created_at'][:16]}Z {item['treatment']}" for item in reviews]


def test_overruled_scores_are_neither_pain_nor_baseline(clinic):
    for days_ago in (12, 11, 10):
        clinic.capture("1", NO_PAIN, days_ago)
    for days_ago in (6, 5, 4, 3):
        clinic.review(clinic.capture("1", PAIN, days_ago, score=0.94), NO_PAIN)
    clinic.capture("1", NO_PAIN, score=0.4)
    trend = clinic.get(f"/animals/{clinic.list_items('/animals')[0]['id']}/trend")
    assert {point["effective_verdict"] for point in trend["points"]} == {NO_PAIN}
    assert [point["is_overruled"] for point in trend["points"]] == [False] * 3 + [True] * 4 + [False]
    assert (trend["baseline"], trend["change"]) == (0.1, 0.3)
    assert clinic.list_attention_causes() == [["rise_over_baseline"]]


def test_retried_review_is_recorded_and_announced_once(clinic):
    path, headers = f"/assessments/{clinic.capture('1')}/reviews", {"Idempotency-Key": "draft"}
    body = {"treatment": "15 ml", "recheck_at": "2100-01-01T01:00:00+01:00"}
    first, retry = (clinic.request("POST", path, headers=headers, json=body).json() for _ in range(2))
    assert clinic.list_items(path) == [first] == [retry]
    other_response = clinic.request("POST", path, headers=headers, json={"treatment": "30 ml"})
    assert other_response.json()["code"] == "idempotency_conflict"
    assert [item["kind"] for item in clinic.list_items("/inbox", "farmer")].count("reply") == 1


def test_each_reply_reaches_the_farmer_even_with_the_same_verdict(clinic):
    assessment_id = clinic.capture("1")
    review_ids = [clinic.review(assessment_id, PAIN), clinic.review(assessment_id, PAIN, treatment="15 ml")]
    items = clinic.list_items("/inbox", "farmer")
    assert [item["review_id"] for item in items if item["kind"] == "reply"] == review_ids[::-1]


@pytest.mark.parametrize(
    "body", [{}, {"notes": " "}, {"verdict": PAIN}, {"outcome": "sold", "recheck_at": "2100-01-01"}]
)
def test_empty_or_incomplete_review_is_rejected(clinic, body):
    assert clinic.request("POST", f"/assessments/{clinic.upload('1')}/reviews", json=body).status_code == 422
