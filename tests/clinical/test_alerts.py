"""When alerts are raised and settled."""

from concurrent.futures import ThreadPoolExecutor

import pytest

PAIN, NO_PAIN = "pain_signs", "no_pain_signs"


@pytest.mark.parametrize(
    ("review", "settled_as"),
    [({"verdict": PAIN, "examined": True, "treatment": "An NSAID"}, "examined"), ({"verdict": NO_PAIN}, "overruled")],
)
def test_signs_after_an_examination_or_overruling_alert_again(clinic, review, settled_as):
    clinic.review(clinic.capture("1"), **review)
    assert [alert["settled_as"] for alert in clinic.list_items("/alerts")] == [settled_as]
    assert clinic.list_alerted_ids() == []
    later_id = clinic.capture("1")
    assert (clinic.list_alerted_ids(), clinic.list_case_states(active=True)) == ([later_id], ["open"])


def test_unanswered_alert_suppresses_signs_for_one_day_only(clinic, advance_clock):
    first_id = clinic.capture("1")
    advance_clock(hours=23)
    suppressed_id = clinic.capture("1")
    assert clinic.list_alerted_ids() == [first_id]
    advance_clock(hours=1, minutes=1)
    assert clinic.list_alerted_ids() == [suppressed_id]
    advance_clock(days=2)
    assert clinic.list_alerted_ids() == [suppressed_id]
    latest_id = clinic.capture("1")
    assert clinic.list_alerted_ids() == [latest_id]
    assert [alert["settled_as"] for alert in clinic.list_items("/alerts")] == [None, "superseded", "superseded"]


def test_overruling_one_capture_alerts_to_the_signs_that_it_suppressed(clinic):
    first_id, second_id = clinic.capture("1"), clinic.capture("1")
    clinic.review(first_id, NO_PAIN)
    assert clinic.list_alerted_ids() == [second_id]


def test_acknowledged_signs_do_not_alert_again(clinic, advance_clock):
    assessment_id, _ = clinic.capture("1"), clinic.capture("1")
    clinic.send("POST", f"/alerts/{clinic.list_items('/alerts')[0]['id']}/acknowledge")
    clinic.review(assessment_id, PAIN)
    advance_clock(days=2)
    assert (clinic.list_alerted_ids(), clinic.list_case_states()) == ([], ["open"])


def test_signs_from_a_rescore_alert_and_are_listed(clinic):
    assessment_id = clinic.capture("1", NO_PAIN, days_ago=30)
    clinic.rescore(assessment_id, PAIN)
    clinic.rescore(assessment_id, NO_PAIN)
    [record] = clinic.list_items("/assessments", verdict=PAIN)
    assert (record["verdict_source"], record["result"]["verdict"]) == ("rescore", NO_PAIN)
    assert (clinic.list_alerted_ids(), clinic.list_attention_causes()) == ([assessment_id], [[PAIN]])


@pytest.mark.parametrize("examined", [False, True])
@pytest.mark.parametrize("model_verdict", [NO_PAIN, PAIN])
def test_vet_finding_pain_in_a_batch_file_alerts(clinic, model_verdict, examined):
    assessment_id = clinic.capture("1", model_verdict, days_ago=30, raise_alerts="false")
    assert clinic.list_alerted_ids() == []
    clinic.review(assessment_id, PAIN, examined)
    assert (clinic.list_alerted_ids(), clinic.list_case_states()) == ([assessment_id], ["open"])


def test_alert_from_an_examination_suppresses_nothing(clinic):
    clinic.examine(clinic.capture("1", NO_PAIN), treatment="An NSAID")
    later_id = clinic.capture("1")
    assert clinic.list_alerted_ids() == [later_id]


def test_concurrent_results_for_one_animal_give_one_case_and_one_alert(clinic):
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda _: clinic.capture("1", concern="Lame"), range(8)))
    assert [len(clinic.list_items(path)) for path in ("/assessments", "/animals", "/cases", "/alerts")] == [8, 1, 1, 1]
