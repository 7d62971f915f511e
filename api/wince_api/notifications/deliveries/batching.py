"""Groups a person's pending deliveries into one message, and limits the rate of messages.

Every function requires `lock_farm`. A target's deliveries are grouped and limited separately for each farm.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.orm import Session

from wince_api.database.tables import Delivery, InboxItem

BURST_MESSAGE_COUNT = 6
BURST_PERIOD = timedelta(hours=1)
THROTTLED_INTERVAL = timedelta(minutes=10)
# Another job may claim a message's deliveries after this time, in case the process that sends it has died.
CLAIM_TIMEOUT = timedelta(minutes=3)
MAX_BATCH_SIZE = 500


def get_earliest_attempt_time(session: Session, delivery: Delivery, now: datetime) -> datetime:
    """Return when `delivery` may be attempted, given its backoff, its target's Retry-After and the rate limit."""
    retry_after = select(func.max(Delivery.retry_after)).where(_match_target(delivery), Delivery.status == "pending")
    throttled_until = _get_throttle_end(session, delivery, now) if delivery.channel != "webhook" else None
    return max(filter(None, [now, delivery.next_attempt_at, session.scalar(retry_after), throttled_until]))


def claim_batch(session: Session, delivery: Delivery, now: datetime) -> Sequence[Delivery]:
    """Return the deliveries of one message: `delivery`, and unless it is a webhook's, its target's other due ones."""
    if delivery.channel == "webhook":
        delivery.attempted_at = now
        return [delivery]
    is_due = or_(Delivery.next_attempt_at.is_(None), Delivery.next_attempt_at <= now)
    conditions = _match_target(delivery), Delivery.status == "pending", Delivery.id != delivery.id, is_due
    batch = [delivery, *session.scalars(select(Delivery).where(*conditions).limit(MAX_BATCH_SIZE - 1))]
    for row in batch:
        row.attempted_at, row.next_attempt_at = now, now + CLAIM_TIMEOUT
    return batch


def _get_throttle_end(session: Session, delivery: Delivery, now: datetime) -> datetime | None:
    """After `BURST_MESSAGE_COUNT` messages in `BURST_PERIOD`, the next must wait for `THROTTLED_INTERVAL`.

    Messages with only results count only against results, so that they never delay an alert or a reply.
    """
    statement = select(func.count(Delivery.attempted_at.distinct()), func.max(Delivery.attempted_at)).where(
        _match_target(delivery), Delivery.status.in_(["pending", "sent"]), Delivery.attempted_at > now - BURST_PERIOD
    )
    if session.scalar(select(InboxItem.kind).filter_by(id=delivery.item_id)) != "result":
        statement = statement.join(InboxItem).where(InboxItem.kind != "result")
    message_count, latest_time = session.execute(statement).one()
    return latest_time + THROTTLED_INTERVAL if latest_time and message_count >= BURST_MESSAGE_COUNT else None


def _match_target(delivery: Delivery) -> ColumnElement[bool]:
    return (Delivery.target_id == delivery.target_id) & (Delivery.farm_id == delivery.farm_id)
