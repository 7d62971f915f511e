"""Media that is not yet stored in full."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    ForeignKey,
    UniqueConstraint,
)
from sqlalchemy.orm import Mapped, mapped_column

from wince_api.database.tables.base import Base, CreatedAt, PrimaryKey


class PendingWrite(Base):
    """Media that is being written under assessment `id`. A stale row marks an object that has no assessment."""

    __tablename__ = "arrivals"

    id: Mapped[PrimaryKey]
    created_at: Mapped[CreatedAt]


class Upload(Base):
    """A resumable upload."""

    __tablename__ = "uploads"
    __table_args__ = (UniqueConstraint("person_id", "idempotency_key"),)

    id: Mapped[PrimaryKey]
    farm_id: Mapped[str] = mapped_column(ForeignKey("farms.id"))
    person_id: Mapped[str] = mapped_column(ForeignKey("people.id"))
    length: Mapped[int] = mapped_column(BigInteger)
    received: Mapped[int] = mapped_column(BigInteger, default=0)
    lease_id: Mapped[str | None] = mapped_column("turn_id")  # the `WriteLease` of the only request that may append
    submission: Mapped[dict[str, Any]]
    tus_metadata: Mapped[str]
    idempotency_key: Mapped[str | None]
    expires_at: Mapped[datetime]
    assessment_id: Mapped[str | None] = mapped_column(ForeignKey("assessments.id", ondelete="CASCADE"), index=True)


class UploadPart(Base):
    __tablename__ = "upload_parts"

    upload_id: Mapped[str] = mapped_column(ForeignKey("uploads.id", ondelete="CASCADE"), primary_key=True)
    start: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    lease_id: Mapped[str] = mapped_column("turn_id")
