"""Formats an inbox item's text from the current records, so that a correction or a purge also applies to it."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from wince_api.database import tables
from wince_api.notifications.inbox.schemas import InboxItem

VERDICT_LABELS = {
    "pain_signs": "Signs of pain",
    "no_pain_signs": "No signs of pain seen",
    "inconclusive": "Could not tell",
}
SUMMARY_LINKS = {"result": "/#/history", "alert": "/#/attention", "concern": "/#/attention"}


class ItemText(NamedTuple):
    title: str
    lines: list[str | None]  # Empty lines are omitted.
    link: str


def format_summary_text(row: tables.InboxItem, item_count: int, latest_tags: list[str]) -> ItemText:
    title = f"{item_count:,} more {row.kind}{'s' * (item_count != 1)} at {row.farm.name}"
    lines: list[str | None] = [f"Latest animals: {', '.join(dict.fromkeys(latest_tags))}" if latest_tags else None]
    return ItemText(title, lines, SUMMARY_LINKS[row.kind])


def format_item_text(row: tables.InboxItem) -> ItemText:
    if row.assessment is None:
        explanation = "It receives no alerts until a farmer or an admin checks its address and resumes it."
        return ItemText(f"A webhook of {row.farm.name} is suspended", [explanation], "/#/account")
    if row.review:
        return _format_review(row.review, row.assessment, is_retraction=row.kind == "retraction")
    if row.case:
        return _format_recheck(row.case, row.assessment)
    return CAPTURE_FORMATTERS[row.kind](row.assessment)


def format_digest_title(items: list[InboxItem]) -> str:
    """Return the title of one message about `items`, the most urgent of which comes first."""
    return items[0].title + (f" (and {len(items) - 1} more)" if len(items) > 1 else "")


def _format_result(assessment: tables.Assessment) -> ItemText:
    fallback_label = "Could not be assessed" if assessment.error else "Being assessed"
    label = VERDICT_LABELS.get(assessment.effective_verdict or "", fallback_label)
    lines = [assessment.error["message"] if assessment.error else None, *_list_capture_lines(assessment)]
    return ItemText(f"{label}: {_format_animal(assessment)}", lines, _build_link(assessment))


def _format_alert(assessment: tables.Assessment) -> ItemText:
    label = VERDICT_LABELS.get(assessment.effective_verdict or "")
    update = f"The verdict is now: {label}." if label and assessment.effective_verdict != "pain_signs" else None
    lines = [update, *_list_capture_lines(assessment)]
    return ItemText(f"Signs of pain: {_format_animal(assessment)}", lines, _build_link(assessment))


def _format_concern(assessment: tables.Assessment) -> ItemText:
    lines = [assessment.concern or "The concern has been withdrawn.", _format_capture_time(assessment)]
    return ItemText(f"Concern about {_format_animal(assessment)}", [*lines], _build_link(assessment))


def _format_recheck(case: tables.Case, assessment: tables.Assessment) -> ItemText:
    lines: list[str | None] = ["Film the animal's face again, to compare it with the earlier capture."]
    if case.recheck_at:
        lines.append(f"The recheck is set for {_format_local_time(case.recheck_at, assessment.farm)}.")
    return ItemText(f"Recheck due: {_format_animal(assessment)}", lines, f"/#/cases/{case.id}")


def _format_review(review: tables.Review, assessment: tables.Assessment, is_retraction: bool) -> ItemText:
    author, animal = review.person_name or "Someone", _format_animal(assessment)
    basis = "on examination" if review.examined else "from the pictures"
    details = {
        "Diagnosis": review.diagnosis,
        "Treatment": review.treatment,
        "Notes": review.notes,
        "Recheck": review.recheck_at and _format_local_time(review.recheck_at, assessment.farm),
        "Case closed": review.outcome and review.outcome.replace("_", " "),
    }
    retraction = f"Retracted, so it no longer applies. {review.retraction_reason or ''}".strip()
    lines = [
        retraction if review.retracted_at else None,
        review.verdict and f"{VERDICT_LABELS[review.verdict]}, {basis}.",
        *(f"{name}: {value}" for name, value in details.items() if value),
        f"Written {_format_local_time(review.created_at, assessment.farm)}.",
    ]
    title = f"Retracted: {author}'s reply about {animal}" if is_retraction else f"{author} replied about {animal}"
    return ItemText(title, lines, f"{_build_link(assessment)}?review={review.id}")


def _list_capture_lines(assessment: tables.Assessment) -> list[str | None]:
    """The model's advice is included only while its verdict is the effective one."""
    explanations = {
        "model": assessment.result and assessment.result["advice"],
        "rescore": "A later model found the signs.",
        "review": "This is a vet's verdict, from the pictures.",
        "examination": "This is a vet's verdict, on examination.",
    }
    return [
        explanations.get(assessment.verdict_source or "") or None,
        assessment.concern and f"Concern: {assessment.concern}",
        _format_capture_time(assessment),
    ]


def _format_animal(assessment: tables.Assessment) -> str:
    return f"{assessment.animal.tag if assessment.animal else 'an animal without a tag'} at {assessment.farm.name}"


def _format_capture_time(assessment: tables.Assessment) -> str:
    return f"Filmed {_format_local_time(assessment.captured_at, assessment.farm)}."


def _format_local_time(timestamp: datetime, farm: tables.Farm) -> str:
    return f"{timestamp.astimezone(farm.zone):%Y-%m-%d %H:%M %Z}"


def _build_link(assessment: tables.Assessment) -> str:
    return f"/#/assessments/{assessment.id}"


CAPTURE_FORMATTERS: dict[str, Callable[[tables.Assessment], ItemText]] = {
    "result": _format_result,
    "alert": _format_alert,
    "concern": _format_concern,
}
