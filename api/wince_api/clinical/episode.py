"""The in-memory state of one case during a replay."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from wince_api.database.tables import Assessment, Review

DEFAULT_RECHECK_INTERVAL = timedelta(days=3)
MIN_BACKLOG_AGE = timedelta(days=7)
DEPARTURE_OUTCOMES = ("sold", "culled", "died")


@dataclass
class Finding:
    """Signs of pain or a concern in `assessment`, which became known at `found_at`."""

    assessment: Assessment
    found_at: datetime
    raises_alert: bool = False
    is_from_examination: bool = False
    answer: Review | None = None  # the first later examination or closure

    @property
    def is_unanswered(self) -> bool:
        return self.answer is None and not self.is_from_examination

    def is_covered_by(self, review: Review, reviewed: Assessment) -> bool:
        """Whether `review` of `reviewed` applies to this finding: when it was saved, both had their present tag."""
        retag_times = filter(None, (self.assessment.retagged_at, reviewed.retagged_at))
        return reviewed is self.assessment or all(time <= review.created_at for time in retag_times)


@dataclass
class Episode:
    """`signs` and `concerns` are keyed by assessment id. Overruled signs are removed."""

    opened_at: datetime
    opening_assessment: Assessment
    signs: dict[str, Finding] = field(default_factory=dict)
    concerns: dict[str, Finding] = field(default_factory=dict)
    had_signs: bool = False
    was_examined: bool = False
    confirmed_capture_time: datetime | None = None  # of the latest capture whose examination found pain or treated it
    diagnosis: str | None = None
    treatment: str | None = None
    first_reviewed_at: datetime | None = None
    treated_at: datetime | None = None
    recheck_at: datetime | None = None
    closed_at: datetime | None = None
    outcome: str | None = None

    @property
    def findings(self) -> list[Finding]:
        return [*self.signs.values(), *self.concerns.values()]

    @property
    def state(self) -> str:
        if self.closed_at:
            return "closed"
        return "under_treatment" if self.treated_at and not _filter_unanswered(self.findings) else "open"

    def is_covered_by(self, review: Review, reviewed: Assessment) -> bool:
        """Whether `review` of `reviewed` applies to every finding, or to a treatment that was given without any."""
        findings = self.findings or ([Finding(self.opening_assessment, self.opened_at)] if self.treated_at else [])
        return all(finding.is_covered_by(review, reviewed) for finding in findings)

    def record_care(self, review: Review, assessment: Assessment) -> None:
        """Apply the examination, diagnosis, treatment and recheck date of `review`."""
        saved_at = review.created_at
        self.was_examined |= review.examined
        self.diagnosis, self.treatment = review.diagnosis or self.diagnosis, review.treatment or self.treatment
        if review.treatment and self.was_examined:
            self.treated_at = self.treated_at or saved_at
        if review.examined and (review.verdict == "pain_signs" or review.treatment):
            self.confirmed_capture_time = max(filter(None, (self.confirmed_capture_time, assessment.captured_at)))
        if review.examined and self.recheck_at and (review.treatment or self.recheck_at <= saved_at):
            self.recheck_at = None
        default_recheck_at = saved_at + DEFAULT_RECHECK_INTERVAL if self.treated_at else None
        self.recheck_at = review.recheck_at or self.recheck_at or default_recheck_at

    def get_row_fields(self) -> dict[str, object]:
        """Return the `Case` columns. A case leads with the latest assessment that shows its most urgent cause."""
        signs, concerns = list(self.signs.values()), list(self.concerns.values())
        open_signs, open_concerns = _filter_unanswered(signs), _filter_unanswered(concerns)
        copied_names = ["state", "diagnosis", "treatment", "outcome"]
        copied_names += ["opened_at", "first_reviewed_at", "treated_at", "recheck_at", "closed_at"]
        leading_findings = open_signs or open_concerns or signs or concerns
        return {name: getattr(self, name) for name in copied_names} | {
            "assessment_id": (_find_latest_assessment(leading_findings) or self.opening_assessment).id,
            "has_signs": self.had_signs if self.closed_at else bool(signs),
            "has_unanswered_signs": bool(open_signs),
            "has_unanswered_concern": bool(open_concerns),
            "is_backlog": bool(open_signs) and all(map(_is_backlog, open_signs)),
            "concern": latest.concern if (latest := _find_latest_assessment(open_concerns or concerns)) else None,
        }


def _filter_unanswered(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.is_unanswered]


def _find_latest_assessment(findings: Iterable[Finding]) -> Assessment | None:
    return max((finding.assessment for finding in findings), key=lambda row: row.captured_at, default=None)


def _is_backlog(finding: Finding) -> bool:
    return not finding.raises_alert and is_late_upload(finding.assessment)


def is_late_upload(row: Assessment) -> bool:
    return row.created_at - row.captured_at > MIN_BACKLOG_AGE
