"""Inbox items and push subscriptions."""

from datetime import datetime

from sqlalchemy import ForeignKey, ForeignKeyConstraint, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from wince_api.database.tables.access import ApiKey, Farm
from wince_api.database.tables.base import Base, CreatedAt, PrimaryKey, build_partial_index
from wince_api.database.tables.clinical import Alert, Case, Review
from wince_api.database.tables.records import Assessment


class InboxItem(Base):
    """One event for one member. It stores no text, and is deleted with the membership or the record that it names."""

    __tablename__ = "inbox_items"
    __table_args__ = (
        ForeignKeyConstraint(
            ["person_id", "farm_id"], ["memberships.person_id", "memberships.farm_id"], ondelete="CASCADE"
        ),
        build_partial_index("ix_inbox_items_history", "person_id created_at id", where="summary_id IS NULL"),
        build_partial_index("ix_inbox_items_unread", "person_id farm_id created_at", where="read_at IS NULL"),
        build_partial_index("ix_inbox_items_summarized", "summary_id created_at", where="summary_id IS NOT NULL"),
        Index("ix_inbox_items_membership", "person_id", "farm_id"),
    )

    id: Mapped[PrimaryKey]
    person_id: Mapped[str]
    farm_id: Mapped[str] = mapped_column(ForeignKey("farms.id"))
    kind: Mapped[str]
    assessment_id: Mapped[str | None] = mapped_column(ForeignKey("assessments.id", ondelete="CASCADE"), index=True)
    alert_id: Mapped[str | None] = mapped_column(ForeignKey("alerts.id", ondelete="CASCADE"), index=True)
    review_id: Mapped[str | None] = mapped_column(ForeignKey("reviews.id", ondelete="CASCADE"), index=True)
    case_id: Mapped[str | None] = mapped_column(ForeignKey("cases.id", ondelete="CASCADE"), index=True)
    webhook_id: Mapped[str | None] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"), index=True)
    is_summary: Mapped[bool] = mapped_column(default=False)
    summary_id: Mapped[str | None]  # the item that is listed in place of this one
    created_at: Mapped[CreatedAt]  # for a summary, that of its latest item
    read_at: Mapped[datetime | None]  # always set if `summary_id` is

    farm: Mapped[Farm] = relationship()
    assessment: Mapped[Assessment | None] = relationship()
    alert: Mapped[Alert | None] = relationship()
    review: Mapped[Review | None] = relationship()
    case: Mapped[Case | None] = relationship()


class PushSubscription(Base):
    """A browser's Web Push endpoint and encryption keys. It is valid until its API key is revoked."""

    __tablename__ = "push_subscriptions"

    id: Mapped[PrimaryKey]
    key_id: Mapped[str] = mapped_column(ForeignKey("keys.id"), index=True)
    endpoint: Mapped[str] = mapped_column(unique=True)
    p256dh: Mapped[str]
    auth: Mapped[str]
    origin: Mapped[str]  # this server's, as the browser addressed it
    created_at: Mapped[CreatedAt]

    key: Mapped[ApiKey] = relationship(lazy="joined", innerjoin=True)
