"""Raises, settles and withdraws a subject's alerts so that they match its case. At most one is open."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session, lazyload

from wince_api.clinical.episode import Episode, Finding
from wince_api.clinical.subject import Subject
from wince_api.database.tables import Alert, Assessment, Review, get_current_time
from wince_api.notifications.events import CaseEvents

MAX_SUPPRESSION = timedelta(days=1)


class SubjectAlerts:
    """The alerts of `subject`, whose active case is `episode`, within one transaction."""

    def __init__(self, session: Session, subject: Subject, episode: Episode | None) -> None:
        self._session, self._subject = session, subject
        signs = episode.signs if episode else {}
        self._pending = {key: item for key, item in signs.items() if item.raises_alert and not item.answer}
        statement = select(Alert).where(subject.build_condition(Alert), Alert.settled_as.is_(None))
        alerts = session.scalars(statement.options(lazyload("*"))).all()
        self._open_alert = next((alert for alert in alerts if not alert.acknowledged_at), None)
        self._acknowledged_at = max(filter(None, (alert.acknowledged_at for alert in alerts)), default=None)

    def end_stale_alert(self, assessments: Sequence[Assessment], reviews: Sequence[Review]) -> None:
        """Settle the open alert if its signs are answered or overruled. Delete it if its result is gone."""
        if (alert := self._open_alert) is None or alert.assessment_id in self._pending:
            return
        row = next((row for row in assessments if row.id == alert.assessment_id and not row.deleted_at), None)
        is_reviewed = any(review.assessment_id == alert.assessment_id for review in reviews)
        if row is None or not (row.model_signs_at or is_reviewed):
            self._session.delete(alert)
            self._session.flush()
            self._open_alert = None
        elif row.effective_verdict != "pain_signs" and row.verdict_source != "examination":
            self._settle_open_alert(alert, "overruled", reviews[-1].person_id)
        else:
            self._settle_open_alert(alert, "closed" if reviews[-1].outcome else "examined", reviews[-1].person_id)

    def raise_due_alert(self, events: CaseEvents) -> datetime | None:
        """Alert to the latest signs that no alert has reported. Returns the end of any suppression."""
        unreported = [finding for finding in self._pending.values() if not self._is_reported(finding)]
        if not unreported:
            return None
        if alert := self._open_alert:
            suppressed_until = alert.created_at + MAX_SUPPRESSION
            if suppressed_until > get_current_time() and self._pending[alert.assessment_id].is_unanswered:
                events.handle_alert_repeated(self._session, alert)
                return suppressed_until
            self._settle_open_alert(alert, "superseded", None)
        row = max(unreported, key=lambda finding: finding.found_at).assessment
        self._session.add(alert := Alert(farm_id=row.farm_id, animal_id=row.animal_id, assessment_id=row.id))
        self._session.flush()
        events.handle_alert_raised(self._session, alert)
        return None

    def _is_reported(self, finding: Finding) -> bool:
        """Whether `finding` was known, under its present tag, when an alert was raised or acknowledged."""
        known_at, alert = max(filter(None, (finding.found_at, finding.assessment.retagged_at))), self._open_alert
        if alert and (alert.assessment_id == finding.assessment.id or known_at <= alert.created_at):
            return True
        return self._acknowledged_at is not None and known_at <= self._acknowledged_at

    def _settle_open_alert(self, alert: Alert, settled_as: str, person_id: str | None) -> None:
        alert.acknowledged_at, alert.acknowledged_by, alert.settled_as = get_current_time(), person_id, settled_as
        self._session.flush()
        self._open_alert = None
