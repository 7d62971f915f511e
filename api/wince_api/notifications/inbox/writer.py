"""Adds items to inboxes, and summarizes those of a large batch."""

from datetime import timedelta

from sqlalchemy import func, null, select
from sqlalchemy.orm import Session

from wince_api.database.tables import InboxItem, generate_id, get_current_time

SUMMARIZED_KINDS = ("result", "alert", "concern")
MAX_RECENT_UNREAD_ITEMS = 20
RECENT_PERIOD = timedelta(days=1)


def add_item(session: Session, item: InboxItem) -> InboxItem:
    """Store `item`, and return the item that the inbox lists for it.

    That is a summary if the person has `MAX_RECENT_UNREAD_ITEMS` recent unread items of its kind and farm.
    """
    item.created_at = get_current_time()
    listed_item = item
    if item.kind in SUMMARIZED_KINDS and (summary := _get_or_create_summary(session, item)):
        item.summary_id, item.read_at = summary.id, item.created_at
        # Clearing `read_at` in SQL overrides a concurrent request that marked the summary's earlier state as read.
        summary.created_at, summary.read_at = item.created_at, null()
        listed_item = summary
    session.add(item)
    session.flush()
    return listed_item


def _get_or_create_summary(session: Session, item: InboxItem) -> InboxItem | None:
    """Return the unread summary that replaces `item`, or None while there are few enough items to list it."""
    group = {"person_id": item.person_id, "farm_id": item.farm_id, "kind": item.kind}
    recent_items = select(InboxItem).filter_by(**group, read_at=None)
    recent_items = recent_items.where(InboxItem.created_at > item.created_at - RECENT_PERIOD)
    if summary := session.scalar(recent_items.filter_by(is_summary=True)):
        return summary
    if session.execute(recent_items.with_only_columns(func.count())).scalar_one() < MAX_RECENT_UNREAD_ITEMS:
        return None
    session.add(summary := InboxItem(id=generate_id(), is_summary=True, **group))
    return summary
