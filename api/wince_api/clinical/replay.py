"""Derives an animal's cases by replaying its signs, concerns and reviews in the order in which they became known.

A retraction, deletion or corrected tag only changes the input, so none of them needs a rule of its own.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial

from wince_api.clinical.episode import DEPARTURE_OUTCOMES, Episode, Finding
from wince_api.clinical.verdicts import find_deciding_review
from wince_api.database.tables import Assessment, Review


def replay_history(assessments: Iterable[Assessment], reviews: Iterable[Review]) -> list[Episode]:
    """Return the episodes, oldest first. All but the last are closed. Deleted and retracted rows are ignored."""
    replay, rows_by_id = _Replay(), {row.id: row for row in assessments if not row.deleted_at}
    events: list[tuple[datetime, Callable[[datetime], None]]] = []
    for row in rows_by_id.values():
        if row.concern_at:
            events.append((row.concern_at, partial(replay.apply_concern, row)))
        if row.model_signs_at:
            events.append((row.model_signs_at, partial(replay.apply_model_signs, row)))
    for review in reviews:
        if review.assessment_id in rows_by_id and not review.retracted_at:
            events.append((review.created_at, partial(replay.apply_review, review, rows_by_id[review.assessment_id])))
    for time, apply_event in sorted(events, key=lambda event: event[0]):
        apply_event(time)
    return replay.episodes


class _Replay:
    def __init__(self) -> None:
        self.episodes: list[Episode] = []
        self._reviews_by_assessment: dict[str, list[Review]] = defaultdict(list)
        self._positive_ids: set[str] = set()  # the assessments whose signs a vet's confirmation does not renew

    def apply_concern(self, row: Assessment, time: datetime) -> None:
        self._get_or_open_episode(row, time).concerns[row.id] = Finding(row, time)

    def apply_model_signs(self, row: Assessment, time: datetime) -> None:
        if not find_deciding_review(self._reviews_by_assessment[row.id]):
            self._add_signs(Finding(row, time, raises_alert=row.raises_alerts))

    def apply_review(self, review: Review, row: Assessment, time: datetime) -> None:
        if (episode := self._get_active_episode()) and (review.examined or review.outcome):
            for finding in episode.findings:
                if finding.answer is None and finding.is_covered_by(review, row):
                    finding.answer = review
        is_of_finding = episode and (row.id in episode.signs or row.id in episode.concerns)
        if episode and (review.examined or (is_of_finding and not review.outcome)):
            episode.first_reviewed_at = episode.first_reviewed_at or time

        self._reviews_by_assessment[row.id].append(review)
        if find_deciding_review(self._reviews_by_assessment[row.id]) is review:
            self._apply_verdict(review, row, time)

        if review.recheck_at or (review.examined and review.treatment):
            self._get_or_open_episode(row, time)
        if episode := self._get_active_episode():
            episode.record_care(review, row)
            if episode.opened_at == time:
                episode.first_reviewed_at = time
            outcome = _decide_outcome(episode, review, row)
            if outcome and episode.is_covered_by(review, row):
                self._close_episode(episode, outcome, review)

    def _close_episode(self, episode: Episode, outcome: str, review: Review) -> None:
        """Signs that are dismissed with no examination and no vet's verdict count as new if a vet confirms them."""
        episode.closed_at, episode.outcome, episode.recheck_at = review.created_at, outcome, None
        if not episode.was_examined and outcome not in DEPARTURE_OUTCOMES:
            reviews = self._reviews_by_assessment
            self._positive_ids -= {key for key in episode.signs if not find_deciding_review(reviews[key])}

    def _apply_verdict(self, review: Review, row: Assessment, time: datetime) -> None:
        signs = episode.signs if (episode := self._get_active_episode()) else {}
        existing = signs.get(row.id)
        if review.verdict == "no_pain_signs":
            self._positive_ids.discard(row.id)
            signs.pop(row.id, None)
        elif review.examined:
            is_first_report = not any(finding.raises_alert for finding in signs.values())
            if is_first_report or not existing:
                self._add_signs(Finding(row, time, raises_alert=is_first_report, is_from_examination=True))
        elif row.id not in self._positive_ids or (existing and existing.is_unanswered and not existing.raises_alert):
            self._add_signs(Finding(row, time, raises_alert=True))

    def _add_signs(self, finding: Finding) -> None:
        episode = self._get_or_open_episode(finding.assessment, finding.found_at)
        episode.signs[finding.assessment.id], episode.had_signs = finding, True
        self._positive_ids.add(finding.assessment.id)

    def _get_active_episode(self) -> Episode | None:
        return self.episodes[-1] if self.episodes and not self.episodes[-1].closed_at else None

    def _get_or_open_episode(self, row: Assessment, time: datetime) -> Episode:
        if not self._get_active_episode():
            self.episodes.append(Episode(time, row))
        return self.episodes[-1]


def _decide_outcome(episode: Episode, review: Review, row: Assessment) -> str | None:
    """Return the outcome with which `review` of `row` closes `episode`, or None if it stays active."""
    if review.outcome:
        return review.outcome
    if review.verdict != "no_pain_signs" or review.recheck_at:
        return None
    if not review.examined:
        is_diagnosed = episode.was_examined and episode.diagnosis
        return None if episode.findings or episode.recheck_at or is_diagnosed else "overruled"
    if review.treatment:
        return None
    if episode.confirmed_capture_time is None:
        return "recovered" if episode.treated_at else "no_pain_found"
    # A capture from before the one that confirmed the pain is no evidence of recovery.
    return "recovered" if row.captured_at >= episode.confirmed_capture_time else None
