"""Plays random changes, and compares every view with an independent model of the records after each one."""

import csv
import random
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from wince_api.animals.schemas import AnimalQuery
from wince_api.assessments.schemas import HistoryFilters, HistoryQuery
from wince_api.cases.schemas import CaseQuery
from wince_api.exports.schemas import EventQuery
from wince_api.notifications.schemas import AlertQuery
from wince_api.reports.schemas import ReportQuery

PAIN, NO_PAIN = "pain_signs", "no_pain_signs"
VERDICTS, TAGS = [PAIN, NO_PAIN, "inconclusive"], ["1", "1", "2", None]
ACTION_WEIGHTS = {"capture": 4, "review": 6, "retract": 2, "retag": 2, "species": 1, "rescore": 1, "delete": 2}


@dataclass
class Capture:
    """The expected state of one assessment. A `step` is the index of the change."""

    id: str
    tag: str | None
    verdict: str
    signs_step: int | None
    species: str = "cattle"
    is_deleted: bool = False
    reviews: list = field(default_factory=list)

    @property
    def subject(self):
        return (self.tag, self.species) if self.tag else self.id

    def get_verdict(self, step=float("inf")):
        """Return the effective verdict from the evidence up to `step`."""
        reviews = [review for review in self.reviews if review.step <= step and review.verdict in (PAIN, NO_PAIN)]
        if reviews := [review for review in reviews if review.examined] or reviews:
            return reviews[-1].verdict
        if self.signs_step is not None:
            return PAIN if self.signs_step <= step else None
        return self.verdict


def apply_random_change(clinic, captures, generator, step):
    [action] = generator.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()))
    verdict, tag = generator.choice(VERDICTS), generator.choice(TAGS)
    if action == "capture" or not captures:
        assessment_id = clinic.capture(
            tag, verdict, generator.uniform(0, 5), concern=generator.choice(["", "", "Lame"])
        )
        captures.append(Capture(assessment_id, tag, verdict, step if verdict == PAIN else None))
        return
    capture = generator.choice(captures)
    path = f"/assessments/{capture.id}"
    if capture.is_deleted or action == "delete":
        clinic.send(*(("POST", f"{path}/restore") if capture.is_deleted else ("DELETE", path)), "farmer")
        capture.is_deleted = not capture.is_deleted
    elif action == "retract" and capture.reviews:
        clinic.send("POST", f"/reviews/{capture.reviews.pop(generator.randrange(len(capture.reviews))).id}/retract")
    elif action == "retag":
        capture.tag = clinic.send("PATCH", path, animal=tag)["animal"]
    elif action == "species":
        capture.species = "sheep" if capture.species == "cattle" else "cattle"
        clinic.send("PATCH", path, species=capture.species)
        clinic.assess(capture.id, verdict)
        capture.verdict, capture.signs_step = verdict, step if verdict == PAIN else None
    elif action == "rescore":
        clinic.rescore(capture.id, verdict)
        if verdict == PAIN and capture.signs_step is None:
            capture.signs_step = step
    else:
        review = {"verdict": generator.choice([*VERDICTS, None]), "examined": generator.random() < 0.4, "notes": "Seen"}
        review |= {"treatment": generator.choice([None, "NSAID"]), "outcome": generator.choice([None] * 6 + ["other"])}
        capture.reviews.append(SimpleNamespace(id=clinic.review(capture.id, **review), step=step, **review))


def list_unanswered_subjects(captures, step):
    """Return the subjects with signs that no examination or closure has followed."""
    answer_steps = {capture.subject: -1 for capture in captures}
    for capture in captures:
        steps = [review.step for review in capture.reviews if review.examined or review.outcome]
        answer_steps[capture.subject] = max([answer_steps[capture.subject], *steps])
    return {
        capture.subject
        for capture in captures
        if capture.get_verdict() == PAIN
        and any(capture.get_verdict(earlier) != PAIN for earlier in range(answer_steps[capture.subject], step))
    }


def assert_verdicts_agree(services, caller, captures):
    expected = {capture.id: capture.get_verdict() for capture in captures}
    positives = [capture for capture in captures if expected[capture.id] == PAIN]
    records = services.assessments.list_assessments(caller, HistoryQuery()).items
    assert {record.id: record.effective_verdict for record in records} == expected
    filtered = services.assessments.list_assessments(caller, HistoryQuery(verdict=PAIN)).items
    assert {record.id for record in filtered} == {capture.id for capture in positives}
    rows = csv.DictReader("".join(services.history_csv.stream_csv(caller, HistoryFilters()))[1:].splitlines())
    assert {row["id"]: row["effective_verdict"] for row in rows} == expected
    events = services.exports.list_attention_events(caller, EventQuery()).items
    assert {event.id for event in events if not event.meta.isDeleted} == {item.id for item in positives if item.tag}
    report = services.reports.build_report(caller, caller.farms[0].id, ReportQuery())
    assert sum(pen.with_signs_count for pen in report.pens) == len({capture.subject for capture in positives})
    points = []
    for animal in services.animals.list_animals(caller, AnimalQuery()).items:
        assert animal.state.effective_verdict == expected.get(animal.state.assessment_id)
        points += services.trends.get_trend(caller, animal.id).points
    assert {point.id: point.effective_verdict for point in points} == {
        capture.id: expected[capture.id] for capture in captures if capture.tag
    }


def assert_cases_cover_signs(services, caller, captures, step):
    captures_by_id = {capture.id: capture for capture in captures}

    def map_to_subjects(items):
        """Also asserts that no subject has two of `items`."""
        items_by_subject = {captures_by_id[item.assessment_id].subject: item for item in items}
        assert len(items_by_subject) == len(items)
        return items_by_subject

    cases = map_to_subjects(services.cases.list_cases(caller, CaseQuery(active=True)).items)
    alerts = map_to_subjects(services.alerts.list_alerts(caller, AlertQuery(open=True)).items)
    attention_items = map_to_subjects(services.attention.list_attention_items(caller, None))
    for subject in list_unanswered_subjects(captures, step):
        assert (cases[subject].state, cases[subject].effective_verdict) == ("open", PAIN)
        assert subject in alerts
        assert attention_items[subject].causes[0] == PAIN
    for subject, alert in alerts.items():
        assert (cases[subject].alert_id, captures_by_id[alert.assessment_id].get_verdict()) == (alert.id, PAIN)
    for case in cases.values():
        assert case.effective_verdict == captures_by_id[case.assessment_id].get_verdict()
        assert case.state == "open" or case.recheck_at


@pytest.mark.parametrize("seed", range(2))
def test_every_view_agrees_after_each_random_change(create_clinic, choose_size, seed):
    generator = random.Random(seed)
    for _ in range(choose_size(1, 20)):
        clinic, captures = create_clinic(), []
        caller = clinic.services.api_keys.authenticate_key(clinic.keys["vet"])
        for step in range(50):
            apply_random_change(clinic, captures, generator, step)
            live_captures = [capture for capture in captures if not capture.is_deleted]
            assert_verdicts_agree(clinic.services, caller, live_captures)
            assert_cases_cover_signs(clinic.services, caller, live_captures, step)
