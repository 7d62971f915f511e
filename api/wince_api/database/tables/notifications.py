"""Webhooks, and the deliveries to them and to people."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from wince_api.database.tables.base import Base, CreatedAt, PrimaryKey


class Webhook(Base):
    __tablename__ = "webhooks"

    id: Mapped[PrimaryKey]
    farm_id: Mapped[str] = mapped_column(ForeignKey("farms.id"))
    owner_id: Mapped[str | None] = mapped_column(ForeignKey("people.id"))  # None if it predates migration 0004
    url: Mapped[str]
    secret: Mapped[str]
    created_at: Mapped[CreatedAt]
    suspended_reason: Mapped[str | None]


class Delivery(Base):
    """The delivery of an alert to a webhook, or of an inbox item to a person's email address or push subscription."""

    __tablename__ = "deliveries"
    __table_args__ = (Index("ix_deliveries_target", "target_id", "farm_id", "status", "attempted_at"),)

    id: Mapped[PrimaryKey]
    farm_id: Mapped[str] = mapped_column(ForeignKey("farms.id"))
    # Set on the webhook and email deliveries of an alert, which the alert lists.
    alert_id: Mapped[str | None] = mapped_column(ForeignKey("alerts.id", ondelete="CASCADE"), index=True)
    item_id: Mapped[str | None] = mapped_column(ForeignKey("inbox_items.id", ondelete="CASCADE"), index=True)
    channel: Mapped[str]
    target_id: Mapped[str]  # a webhook's, a person's or a push subscription's id
    status: Mapped[str] = mapped_column(default="pending")
    attempts: Mapped[int] = mapped_column(default=0)
    last_error: Mapped[str | None]
    attempted_at: Mapped[datetime | None]  # the start of the last attempt, shared by the deliveries of one message
    next_attempt_at: Mapped[datetime | None]  # no job may claim it earlier
    retry_after: Mapped[datetime | None]  # from the receiver's Retry-After, which applies to all its deliveries
