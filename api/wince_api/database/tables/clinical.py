"""Cases, alerts, reviews and grimace scores."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    ForeignKey,
    Index,
    UniqueConstraint,
)
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, mapped_column, relationship

from wince_api.database.tables.access import Farm
from wince_api.database.tables.base import Base, CreatedAt, PrimaryKey, build_partial_index, get_current_time
from wince_api.database.tables.notifications import Delivery
from wince_api.database.tables.records import Animal, Assessment


class Case(Base):
    """An episode of one animal, or of one untagged capture. `cases.tracker` derives every column."""

    __tablename__ = "cases"
    __table_args__ = (
        Index("ix_cases_farm_history", "farm_id", "state", "opened_at", "id"),
        Index("ix_cases_farm_closures", "farm_id", "closed_at"),
        build_partial_index("ix_cases_refresh", "refresh_at", where="refresh_at IS NOT NULL"),
    )

    id: Mapped[PrimaryKey]
    farm_id: Mapped[str] = mapped_column(ForeignKey("farms.id"))
    animal_id: Mapped[str | None] = mapped_column(ForeignKey("animals.id", ondelete="CASCADE"), index=True)
    assessment_id: Mapped[str] = mapped_column(ForeignKey("assessments.id", ondelete="CASCADE"), index=True)
    state: Mapped[str]
    has_signs: Mapped[bool]
    has_unanswered_signs: Mapped[bool]
    has_unanswered_concern: Mapped[bool]
    is_backlog: Mapped[bool]  # Its only unanswered signs are in batch files that were old when they were uploaded.
    concern: Mapped[str | None]
    diagnosis: Mapped[str | None]
    treatment: Mapped[str | None]
    opened_at: Mapped[datetime]
    first_reviewed_at: Mapped[datetime | None]
    treated_at: Mapped[datetime | None]  # the first examination with a treatment
    recheck_at: Mapped[datetime | None]  # None once it is closed
    announced_recheck_at: Mapped[datetime | None]  # the last `recheck_at` that was announced as due
    closed_at: Mapped[datetime | None]
    outcome: Mapped[str | None]
    refresh_at: Mapped[datetime | None]  # when it must be derived again, even if nothing has changed

    farm: Mapped[Farm] = relationship(lazy="joined", innerjoin=True)
    animal: Mapped[Animal | None] = relationship(lazy="joined")
    assessment: Mapped[Assessment] = relationship(lazy="joined", innerjoin=True)

    @hybrid_property
    def is_recheck_due(self) -> bool:
        return self.recheck_at is not None and self.recheck_at <= get_current_time()

    @is_recheck_due.inplace.expression
    @classmethod
    def _build_recheck_due_expression(cls) -> ColumnElement[bool]:
        return cls.recheck_at.is_not(None) & (cls.recheck_at <= get_current_time())


class Alert(Base):
    __tablename__ = "alerts"
    __table_args__ = (
        Index("ix_alerts_farm_history", "farm_id", "created_at", "id"),
        build_partial_index("ix_alerts_open", "animal_id", where="acknowledged_at IS NULL", unique=True),
    )

    id: Mapped[PrimaryKey]
    farm_id: Mapped[str] = mapped_column(ForeignKey("farms.id"))
    animal_id: Mapped[str | None] = mapped_column(ForeignKey("animals.id", ondelete="SET NULL"), index=True)
    assessment_id: Mapped[str] = mapped_column(ForeignKey("assessments.id", ondelete="CASCADE"), index=True)
    created_at: Mapped[CreatedAt]
    acknowledged_at: Mapped[datetime | None]  # also set when the alert is settled
    acknowledged_by: Mapped[str | None] = mapped_column(ForeignKey("people.id"))
    settled_as: Mapped[str | None]

    assessment: Mapped[Assessment] = relationship(lazy="joined", innerjoin=True)
    deliveries: Mapped[list[Delivery]] = relationship(lazy="selectin", passive_deletes="all")


class Review(Base):
    """An entry in the clinical record: a verdict, a note, a treatment, a recheck date or a case's outcome."""

    __tablename__ = "reviews"
    __table_args__ = (UniqueConstraint("person_id", "idempotency_key"), Index("ix_reviews_created_at", "created_at"))

    id: Mapped[PrimaryKey]
    assessment_id: Mapped[str] = mapped_column(ForeignKey("assessments.id", ondelete="CASCADE"), index=True)
    person_id: Mapped[str] = mapped_column(ForeignKey("people.id"))
    person_name: Mapped[str | None]  # at `created_at`
    created_at: Mapped[CreatedAt]
    verdict: Mapped[str | None]
    model_verdict: Mapped[str | None]
    examined: Mapped[bool]
    saw_verdict_first: Mapped[bool]
    diagnosis: Mapped[str | None]
    treatment: Mapped[str | None]
    notes: Mapped[str | None]
    recheck_at: Mapped[datetime | None]
    outcome: Mapped[str | None]
    idempotency_key: Mapped[str | None]
    retracted_at: Mapped[datetime | None]
    retracted_by_name: Mapped[str | None]
    retraction_reason: Mapped[str | None]


class Rating(Base):
    """One rater's grimace scores, for either an assessment or an animal on an occasion."""

    __tablename__ = "scorings"
    __table_args__ = (
        UniqueConstraint("assessment_id", "person_id", "scale"),
        UniqueConstraint("animal_id", "occasion", "person_id", "scale"),
    )

    id: Mapped[PrimaryKey]
    farm_id: Mapped[str] = mapped_column(ForeignKey("farms.id"), index=True)
    assessment_id: Mapped[str | None] = mapped_column(ForeignKey("assessments.id", ondelete="CASCADE"))
    animal_id: Mapped[str | None] = mapped_column(ForeignKey("animals.id", ondelete="CASCADE"))
    occasion: Mapped[str | None]
    person_id: Mapped[str] = mapped_column(ForeignKey("people.id"))
    person_name: Mapped[str | None]  # at `created_at`
    created_at: Mapped[CreatedAt]
    scale: Mapped[str]
    scores: Mapped[dict[str, Any]]
    verdict: Mapped[str | None]  # by the scale's rule at `created_at`
    pain: Mapped[bool | None]
    saw_verdict_first: Mapped[bool]
    notes: Mapped[str | None]
