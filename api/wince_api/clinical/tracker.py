"""Keeps the stored effective verdicts, cases and alerts equal to what the records imply."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import exists, select, update
from sqlalchemy.orm import Session, defer, lazyload

from wince_api.clinical.alerts import SubjectAlerts
from wince_api.clinical.episode import Episode, is_late_upload
from wince_api.clinical.replay import replay_history
from wince_api.clinical.subject import Subject
from wince_api.clinical.verdicts import update_verdict
from wince_api.database.engine import SessionFactory
from wince_api.database.locks import lock_farm
from wince_api.database.tables import Assessment, Case, Review, get_current_time
from wince_api.notifications.events import CaseEvents

REFRESH_INTERVAL_S = 60
PLACEHOLDER_REFRESH_AT = datetime(1970, 1, 1, tzinfo=UTC)  # marks the placeholder cases that a migration inserts


class CaseTracker:
    """A method that takes a `session` runs in the transaction of the change, which must hold `lock_farm`."""

    def __init__(self, session_factory: SessionFactory, events: CaseEvents) -> None:
        self._session_factory, self._events = session_factory, events

    def record_result(self, session: Session, row: Assessment) -> None:
        """Apply the first result, or the failure, that has just been stored in `row`."""
        row.updated_at = get_current_time()
        if row.verdict == "pain_signs":
            row.model_signs_at = row.updated_at
        if row.concern_at or row.review_verdict or (row.model_signs_at and not _defer_refresh(session, row)):
            self.refresh_subject(session, Subject.from_row(row))
        else:
            update_verdict(row, [])
        session.flush()
        self._events.handle_result_ready(session, row)

    def record_rescore(self, session: Session, row: Assessment, verdict: str) -> None:
        """Apply another model's `verdict` on `row`. It can add signs of pain, but never clears them."""
        if verdict == "pain_signs" and row.model_signs_at is None:
            row.model_signs_at = get_current_time()
            self.record_changes(session, row)

    def record_concern(self, session: Session, row: Assessment, person_id: str) -> None:
        """Apply `row.concern`, which `person_id` has just set or cleared."""
        row.concern_at = get_current_time() if row.concern else None
        self.record_changes(session, row)
        if row.concern:
            self._events.handle_concern_raised(session, row, person_id)

    def record_changes(self, session: Session, *rows: Assessment) -> None:
        """Apply any other change to `rows` or to their reviews."""
        for row in rows:
            row.updated_at = get_current_time()
        for subject in dict.fromkeys(map(Subject.from_row, rows)):
            self.refresh_subject(session, subject)

    def refresh_subject(self, session: Session, subject: Subject) -> None:
        """Derive the verdicts, cases and alerts of `subject` from its records. Idempotent."""
        assessments, reviews = _load_history(session, subject)
        reviews_by_assessment = defaultdict(list)
        for review in reviews:
            reviews_by_assessment[review.assessment_id].append(review)
        for row in assessments:
            update_verdict(row, reviews_by_assessment[row.id])

        episodes = replay_history(assessments, reviews)
        statement = select(Case).where(subject.build_condition(Case)).order_by(Case.opened_at)
        stored_cases = session.scalars(statement.options(lazyload("*"))).all()
        is_migration = any(case.refresh_at == PLACEHOLDER_REFRESH_AT for case in stored_cases)
        cases = _store_episodes(session, subject, episodes, stored_cases)

        active_case = cases[-1] if cases and not cases[-1].closed_at else None
        alerts = SubjectAlerts(session, subject, episodes[-1] if active_case else None)
        alerts.end_stale_alert(assessments, reviews)
        if active_case:  # A migration lists old cases, but does not announce them.
            next_alert_at = None if is_migration else alerts.raise_due_alert(self._events)
            next_recheck_at = self._announce_due_recheck(session, active_case, is_silent=is_migration)
            active_case.refresh_at = min(filter(None, (next_alert_at, next_recheck_at)), default=None)
        session.flush()

    def refresh_due_cases(self) -> None:
        """Refresh each case whose recheck is due, whose alert has stopped suppressing signs, or that is marked."""
        statement = select(Case).where(Case.refresh_at.is_not(None), Case.refresh_at <= get_current_time())
        with self._session_factory() as session:
            subjects = list(map(Subject.from_row, session.scalars(statement.options(lazyload("*")))))
        for subject in subjects:
            with self._session_factory.begin() as session:
                lock_farm(session, subject.farm_id)
                self.refresh_subject(session, subject)

    def _announce_due_recheck(self, session: Session, case: Case, is_silent: bool) -> datetime | None:
        """Announce each recheck date once, when it is due. Returns the date if it is still in the future."""
        if not case.is_recheck_due:
            return case.recheck_at
        if case.announced_recheck_at != case.recheck_at:
            case.announced_recheck_at = case.recheck_at
            if not is_silent:
                self._events.handle_recheck_due(session, case)
        return None


def _defer_refresh(session: Session, row: Assessment) -> bool:
    """Schedule the refresh and return True if the signs in the batch file `row` can change no state or alert.

    Only the case's leading assessment then lags, and a batch of one animal's files replays its history once for each
    `REFRESH_INTERVAL_S` instead of once for each file.
    """
    if row.raises_alerts:
        return False
    statement = update(Case).where(Subject.from_row(row).build_condition(Case), Case.has_unanswered_signs)
    statement = statement if is_late_upload(row) else statement.where(~Case.is_backlog)
    return session.scalar(statement.values(refresh_at=get_current_time()).returning(Case.id)) is not None


def _load_history(session: Session, subject: Subject) -> tuple[Sequence[Assessment], Sequence[Review]]:
    """Load the subject's assessments that have signs, a concern or a review, and their reviews, oldest first."""
    is_subject = subject.build_condition(Assessment)
    is_reviewed = exists().where(Review.assessment_id == Assessment.id)
    is_relevant = Assessment.model_signs_at.is_not(None) | Assessment.concern_at.is_not(None) | is_reviewed
    statement = select(Assessment).where(is_subject, is_relevant).order_by(Assessment.created_at)
    assessments = session.scalars(statement.options(defer(Assessment.result), lazyload("*"))).all()
    reviews = session.scalars(select(Review).join(Assessment).where(is_subject).order_by(Review.created_at)).all()
    return assessments, reviews


def _store_episodes(
    session: Session, subject: Subject, episodes: list[Episode], stored_cases: Sequence[Case]
) -> list[Case]:
    """Return a `Case` row for each of `episodes`. A stored case keeps its id if its period overlaps an episode's."""
    unmatched, cases = list(stored_cases), []
    for episode in episodes:
        if case := next((case for case in unmatched if _has_overlap(case, episode)), None):
            unmatched.remove(case)
        else:
            session.add(case := Case(farm_id=subject.farm_id, animal_id=subject.animal_id))
        for name, value in (episode.get_row_fields() | {"refresh_at": None}).items():
            setattr(case, name, value)
        cases.append(case)
    for case in unmatched:
        session.delete(case)
    session.flush()
    return cases


def _has_overlap(case: Case, episode: Episode) -> bool:
    later_start = max(case.opened_at, episode.opened_at)
    return all(later_start <= end for end in (case.closed_at, episode.closed_at) if end)
