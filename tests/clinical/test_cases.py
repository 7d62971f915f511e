"""A case from its first sign to its outcome."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from wince_api.clinical import tracker
from wince_api.retention.media_expiry import expire_media
from wince_api.storage.keys import get_media_key

PAIN, NO_PAIN = "pain_signs", "no_pain_signs"


def test_case_goes_from_signs_through_treatment_and_recheck_to_recovery(clinic, advance_clock):
    before_id = clinic.capture("1")
    [case] = clinic.list_items("/cases", farm=clinic.name, state="open")
    path = f"/cases/{case['id']}"
    assert (case["animal"], case["causes"], case["recheck_at"]) == ("1", [PAIN], None)
    assert case["alert_id"] == clinic.list_items("/alerts")[0]["id"]

    clinic.examine(before_id, diagnosis="Sole ulcer", treatment="An NSAID")
    case = clinic.get(path)
    assert (case["state"], case["treatment"], case["alert_id"]) == ("under_treatment", "An NSAID", None)
    treated_at, recheck_at = map(datetime.fromisoformat, (case["first_reviewed_at"], case["recheck_at"]))
    assert recheck_at - treated_at == timedelta(days=3)
    assert clinic.list_attention_causes() == clinic.list_items("/cases", recheck_due=True) == []

    advance_clock(days=3, minutes=1)
    advance_clock(minutes=1)
    assert [item["kind"] for item in clinic.list_items("/inbox", "farmer")].count("recheck_due") == 1
    assert clinic.list_attention_causes() == [["recheck_due"]]
    assert [case["needs_filming"] for case in clinic.list_items("/cases", recheck_due=True)] == [True]

    after_id = clinic.capture("1", NO_PAIN)
    case = clinic.get(path)
    assert (case["before"]["id"], case["after"]["id"], case["needs_filming"]) == (before_id, after_id, False)
    assert [record["id"] for record in case["assessments"]] == [after_id, before_id]

    clinic.examine(after_id, NO_PAIN)
    case = clinic.get(path)
    assert (case["state"], case["outcome"], case["recheck_at"]) == ("closed", "recovered", None)
    assert len(case["reviews"]) == 2
    clinic.capture("1")
    assert clinic.list_case_states() == ["open", "recovered"]
    assert clinic.list_case_states(active=True) == ["open"]


@pytest.mark.parametrize(
    ("concern", "reviews", "expected_state"),
    [
        ("", [{"verdict": PAIN}], "open"),
        ("", [{"verdict": "inconclusive"}, {"notes": "Film her again"}], "open"),
        ("", [{"verdict": NO_PAIN}], "overruled"),
        ("Lame", [{"verdict": NO_PAIN}], "open"),
        ("Lame", [{"verdict": NO_PAIN, "examined": True}], "no_pain_found"),
        ("", [{"verdict": PAIN, "examined": True}], "open"),
        ("", [{"verdict": PAIN, "treatment": "An NSAID"}], "open"),
        ("", [{"verdict": PAIN, "examined": True}, {"treatment": "An NSAID"}], "under_treatment"),
        ("", [{"verdict": NO_PAIN, "examined": True, "treatment": "A drench"}], "under_treatment"),
        ("", [{"verdict": PAIN, "examined": True, "outcome": "culled"}], "culled"),
    ],
)
def test_reviews_decide_the_state_of_an_untagged_case(clinic, concern, reviews, expected_state):
    assessment_id = clinic.capture(None, concern=concern)
    for review in reviews:
        clinic.review(assessment_id, **review)
    assert clinic.list_case_states(assessment_id=assessment_id) == [expected_state]


def test_case_stays_listed_however_old_and_whatever_was_filmed_since(clinic, advance_clock):
    positive_id, negative_id = clinic.capture("1"), clinic.capture("1", NO_PAIN)
    clinic.upload("2", concern="Off her feed")
    advance_clock(days=400)
    expire_media(clinic.storage.session_factory, clinic.storage.store, retention_days=90)
    assert clinic.storage.store.has_object(get_media_key(positive_id))
    assert not clinic.storage.store.has_object(get_media_key(negative_id))
    clinic.capture("1", NO_PAIN)
    assert clinic.list_attention_causes() == [[PAIN], ["concern"]]
    assert clinic.list_case_states() == ["open", "open"]


def test_batch_backlog_opens_a_case_without_an_alert_or_attention(clinic):
    clinic.capture("1", days_ago=30, raise_alerts="false")
    assert (clinic.list_case_states(), clinic.list_alerted_ids(), clinic.list_attention_causes()) == (["open"], [], [])


def test_batch_of_one_animal_is_replayed_once(clinic, advance_clock):
    clinic.capture("1", days_ago=30, raise_alerts="false")
    clinic.capture("1", days_ago=3, raise_alerts="false")
    assert clinic.list_attention_causes() == [[PAIN]]
    with mock.patch.object(tracker, "replay_history", wraps=tracker.replay_history) as replay_history:
        assessment_ids = [clinic.capture("1", days_ago=days_ago, raise_alerts="false") for days_ago in (2, 1)]
    assert (replay_history.call_count, len(clinic.list_items("/assessments", verdict=PAIN))) == (0, 4)
    advance_clock(minutes=1)
    assert [case["assessment_id"] for case in clinic.list_items("/cases")] == assessment_ids[-1:]


def test_retracting_a_mistaken_examination_restores_the_case(clinic):
    assessment_id = clinic.capture("1")
    [case] = clinic.list_items("/cases")
    review_id = clinic.examine(assessment_id, NO_PAIN)
    assert clinic.list_attention_causes() == clinic.list_alerted_ids() == []
    for _ in range(2):
        clinic.send("POST", f"/reviews/{review_id}/retract", reason="Ticked by mistake")
    assert (clinic.list_attention_causes(), clinic.list_alerted_ids()) == ([[PAIN]], [assessment_id])
    case = clinic.get(f"/cases/{case['id']}")
    assert (case["state"], case["effective_verdict"]) == ("open", PAIN)
    [review] = case["reviews"]
    assert (review["verdict"], review["retracted_by_name"]) == (NO_PAIN, "A vet")
    assert review["retraction_reason"] == "Ticked by mistake"


def test_examination_answers_the_concern_of_a_later_capture(clinic):
    earlier_id = clinic.capture("1", days_ago=1)
    clinic.capture("1", NO_PAIN, concern="Still lame")
    clinic.examine(earlier_id, treatment="A block")
    assert (clinic.list_attention_causes(), clinic.list_case_states()) == ([], ["under_treatment"])


def test_farmer_closes_a_case_and_reopens_it_by_retraction(clinic):
    assessment_id = clinic.capture("1")
    path = f"/cases/{clinic.list_items('/cases')[0]['id']}"
    for _ in range(2):
        case = clinic.send("POST", f"{path}/close", "farmer", outcome="sold")
    [review] = case["reviews"]
    assert (case["state"], case["outcome"], review["person_name"]) == ("closed", "sold", "A farmer")
    assert [alert["settled_as"] for alert in clinic.list_items("/alerts")] == ["closed"]
    assert clinic.request("POST", f"{path}/close", json={"outcome": "died"}).json()["code"] == "conflict"
    clinic.send("POST", f"/reviews/{review['id']}/retract", "farmer")
    assert (clinic.get(path)["state"], clinic.list_alerted_ids()) == ("open", [assessment_id])


def test_concurrent_closures_store_one_review(clinic):
    clinic.capture("1")
    path = f"/cases/{clinic.list_items('/cases')[0]['id']}"
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda _: clinic.send("POST", f"{path}/close", outcome="recovered"), range(4)))
    assert len(clinic.get(path)["reviews"]) == 1


def test_recheck_date_can_be_moved(clinic):
    clinic.examine(clinic.capture("1"), treatment="An NSAID", recheck_at="2020-01-01")
    [case] = clinic.list_items("/cases", recheck_due=True)
    for _ in range(2):
        case = clinic.send("POST", f"/cases/{case['id']}/recheck", recheck_at="2100-01-01T00:00:00Z")
    assert (case["recheck_at"], case["is_recheck_due"], len(case["reviews"])) == ("2100-01-01T00:00:00Z", False, 2)


def test_cases_of_every_state_are_paged_in_order(clinic):
    for tag in "12345":
        clinic.review(clinic.capture(tag), NO_PAIN if tag in "24" else PAIN)
    first_page = clinic.get("/cases", limit=3)
    cases = first_page["items"] + clinic.list_items("/cases", cursor=first_page["next_cursor"])
    assert [case["animal"] for case in cases] == list("54321")
    assert clinic.list_case_states(animal_id=cases[1]["animal_id"]) == ["overruled"]


@pytest.mark.parametrize(
    ("earlier_review", "outcome", "is_reopened"),
    [
        (None, "no_pain_found", True),
        (None, "sold", False),
        ({"verdict": PAIN}, "recovered", False),
        ({"verdict": "inconclusive", "examined": True}, "recovered", False),
    ],
)
def test_vet_confirming_signs_reopens_only_an_unreviewed_closure(clinic, earlier_review, outcome, is_reopened):
    assessment_id = clinic.capture("1")
    if earlier_review:
        clinic.review(assessment_id, **earlier_review)
    clinic.send("POST", f"/cases/{clinic.list_items('/cases')[0]['id']}/close", "farmer", outcome=outcome)
    clinic.review(assessment_id, PAIN)
    assert clinic.list_case_states() == ["open"] * is_reopened + [outcome]
    assert clinic.list_alerted_ids() == [assessment_id] * is_reopened


def test_review_of_the_media_does_not_close_a_case_diagnosed_on_examination(clinic):
    clinic.examine(assessment_id := clinic.capture("1"), "inconclusive", diagnosis="Mastitis")
    clinic.review(assessment_id, NO_PAIN)
    assert clinic.list_case_states() == ["open"]


def test_recheck_needs_filming_until_a_capture_is_usable(clinic):
    clinic.examine(clinic.capture("1", days_ago=2), treatment="An NSAID", recheck_at=datetime.now(UTC).isoformat())
    for score, expected in [(None, True), (0.5, False)]:
        clinic.capture("1", "inconclusive", score=score)
        assert clinic.list_items("/cases")[0]["needs_filming"] is expected


def test_retraction_by_another_person_reaches_the_author(clinic):
    clinic.capture("1")
    case = clinic.send("POST", f"/cases/{clinic.list_items('/cases')[0]['id']}/close", "farmer", outcome="recovered")
    clinic.send("POST", f"/reviews/{case['reviews'][0]['id']}/retract", "vet")
    for role, expected_count in [("farmer", 1), ("vet", 0)]:
        assert [item["kind"] for item in clinic.list_items("/inbox", role)].count("retraction") == expected_count
