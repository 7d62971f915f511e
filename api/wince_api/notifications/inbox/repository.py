"""Queries inbox items. An item is hidden while its assessment is deleted."""

from collections.abc import Collection

from sqlalchemy import Select, exists, func, or_, select
from sqlalchemy.orm import Session, aliased, joinedload, selectinload

from wince_api.database.tables import Animal, Assessment, InboxItem
from wince_api.notifications.inbox import schemas
from wince_api.notifications.inbox.text import format_item_text, format_summary_text

MAX_SUMMARY_TAGS = 30
SummarizedItem = aliased(InboxItem)
IS_VISIBLE = InboxItem.summary_id.is_(None) & or_(
    exists().where(Assessment.id == InboxItem.assessment_id, Assessment.deleted_at.is_(None)),
    InboxItem.webhook_id.is_not(None),
    exists().where(SummarizedItem.summary_id == InboxItem.id, SummarizedItem.assessment.has(deleted_at=None)),
)
LOAD_OPTIONS = [
    joinedload(InboxItem.farm),
    *map(selectinload, (InboxItem.assessment, InboxItem.alert, InboxItem.review, InboxItem.case)),
]


def select_visible_items(person_id: str) -> Select[InboxItem]:
    return select(InboxItem).where(InboxItem.person_id == person_id, IS_VISIBLE)


def load_statuses(session: Session, person_ids: Collection[str]) -> dict[str, schemas.InboxStatus]:
    """Map each of `person_ids` to the status of their inbox, with one query that reads only unread items."""
    statement = select(InboxItem.person_id, func.count(), func.max(InboxItem.created_at))
    statement = statement.where(InboxItem.person_id.in_(person_ids), InboxItem.read_at.is_(None), IS_VISIBLE)
    return dict.fromkeys(person_ids, schemas.InboxStatus(version="0", unread_count=0)) | {
        person_id: schemas.InboxStatus(version=f"{count}-{latest_time:%Y%m%d%H%M%S%f}", unread_count=count)
        for person_id, count, latest_time in session.execute(statement.group_by(InboxItem.person_id))
    }


def build_item(session: Session, row: InboxItem) -> schemas.InboxItem:
    """Convert `row`, which was loaded with `LOAD_OPTIONS`. Only a summary needs further queries."""
    summarized_count, tags = _load_summary(session, row) if row.is_summary else (0, [])
    text = format_summary_text(row, summarized_count, tags) if row.is_summary else format_item_text(row)
    assessment = row.assessment
    copied_fields = ("id", "kind", "assessment_id", "case_id", "review_id", "alert_id", "created_at", "read_at")
    return schemas.InboxItem(
        **{name: getattr(row, name) for name in copied_fields},
        farm=row.farm.name,
        animal=assessment.animal.tag if assessment and assessment.animal else None,
        animal_id=assessment.animal_id if assessment else None,
        verdict=_get_verdict(row),
        title=text.title,
        body="\n".join(filter(None, text.lines)),
        link=text.link,
        summarized_count=summarized_count,
        is_settled=_is_settled(row),
    )


def _load_summary(session: Session, summary: InboxItem) -> tuple[int, list[str]]:
    """Return the number of items that `summary` replaces, and the tags of the latest `MAX_SUMMARY_TAGS`."""
    statement = select(InboxItem).filter_by(summary_id=summary.id).join(Assessment).filter_by(deleted_at=None)
    tags = statement.join(Assessment.animal).with_only_columns(Animal.tag).order_by(InboxItem.created_at.desc())
    item_count = session.execute(statement.with_only_columns(func.count(InboxItem.id))).scalar_one()
    return item_count, list(session.scalars(tags.limit(MAX_SUMMARY_TAGS)))


def _get_verdict(row: InboxItem) -> str | None:
    if row.review:
        return None if row.review.retracted_at else row.review.verdict
    return row.assessment.effective_verdict if row.assessment and row.kind in ("result", "alert") else None


def _is_settled(row: InboxItem) -> bool:
    if row.alert:
        return row.alert.acknowledged_at is not None
    if row.case:
        return not row.case.is_recheck_due
    return bool(row.kind == "reply" and row.review and row.review.retracted_at)
