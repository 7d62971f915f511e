"""Animals, their assessments, and later results for those."""

from datetime import date, datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    ForeignKey,
    Index,
    UniqueConstraint,
    func,
)
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, mapped_column, relationship, validates

from wince.schemas.record import Record, normalize_tag
from wince_api.database.tables.access import Farm
from wince_api.database.tables.base import Base, ByteCount, CreatedAt, Flag, PrimaryKey, build_partial_index

# A query uses a partial index only if it contains the index's condition verbatim.
UNFINISHED_SQL = "status IN ('queued', 'running')"
EXPIRABLE_SQL = "status = 'done' AND media_expired_at IS NULL AND review_verdict IS NULL"


class Animal(Base):
    __tablename__ = "animals"
    __table_args__ = (
        UniqueConstraint("farm_id", "tag_key", "species"),
        Index("ix_animals_eid", "farm_id", "eid_key"),
        Index("ix_animals_national_id", "farm_id", "national_id_key"),
    )

    id: Mapped[PrimaryKey]
    farm_id: Mapped[str] = mapped_column(ForeignKey("farms.id"))
    species: Mapped[str | None]  # None until a herd list or the first capture sets it
    has_inferred_species: Mapped[Flag]  # whether a capture set it
    tag: Mapped[str]
    tag_key: Mapped[str]
    eid: Mapped[str | None]
    eid_key: Mapped[str | None]
    national_id: Mapped[str | None]
    national_id_key: Mapped[str | None]
    name: Mapped[str | None]
    name_key: Mapped[str | None]
    breed: Mapped[str | None]
    pen: Mapped[str | None]
    birth_date: Mapped[date | None]
    notes: Mapped[str | None]
    is_implicit: Mapped[Flag]  # Only a capture's tag refers to it, so it is removed with its last capture's retagging.
    deleted_at: Mapped[datetime | None]

    # An inner join would be nested in an assessment's outer join, which SQLite evaluates by scanning all animals.
    farm: Mapped[Farm] = relationship(lazy="joined")

    @validates("eid", "national_id", "name")
    def _set_lookup_key(self, name: str, value: str | None) -> str | None:
        setattr(self, f"{name}_key", normalize_tag(value) if value else None)
        return value

    @validates("species")
    def _mark_species_as_stated(self, _: str, species: str | None) -> str | None:
        self.has_inferred_species = False
        return species


class Assessment(Base):
    __tablename__ = "assessments"
    __table_args__ = (
        UniqueConstraint("person_id", "idempotency_key"),
        Index("ix_assessments_farm_history", "farm_id", "captured_at", "id"),
        Index("ix_assessments_farm_arrivals", "farm_id", "created_at"),
        Index("ix_assessments_animal_history", "animal_id", "farm_id", "captured_at", "id"),
        Index("ix_assessments_verdict_history", "farm_id", "verdict", "captured_at", "id"),
        Index("ix_assessments_effective_history", "farm_id", "effective_verdict", "captured_at", "id"),
        build_partial_index("ix_assessments_deleted_history", "farm_id captured_at id", where="deleted_at IS NOT NULL"),
        build_partial_index("ix_assessments_unfinished", "person_id", where=UNFINISHED_SQL),
        build_partial_index("ix_assessments_deleted", "deleted_at", where="deleted_at IS NOT NULL"),
        build_partial_index("ix_assessments_may_expire", "created_at", where=EXPIRABLE_SQL),
    )

    id: Mapped[PrimaryKey]
    farm_id: Mapped[str] = mapped_column(ForeignKey("farms.id"))
    animal_id: Mapped[str | None] = mapped_column(ForeignKey("animals.id"))
    person_id: Mapped[str] = mapped_column(ForeignKey("people.id"))
    species: Mapped[str]
    concern: Mapped[str | None]
    concern_at: Mapped[datetime | None]
    created_at: Mapped[CreatedAt]
    updated_at: Mapped[datetime | None]
    retagged_at: Mapped[datetime | None]  # when it was last moved to another animal
    captured_at: Mapped[datetime]
    captured_at_source: Mapped[str]  # client, file (its metadata) or upload (or its modification time)
    time_zone: Mapped[str | None]  # the uploader's, for a file whose time has no zone
    media_type: Mapped[str]
    media_sha256: Mapped[str]
    media_bytes: Mapped[ByteCount]  # 0 after expiry, and for uploads that predate migration 0002
    media_expired_at: Mapped[datetime | None]
    idempotency_key: Mapped[str | None]
    request_sha256: Mapped[str]
    status: Mapped[str]
    raises_alerts: Mapped[bool]
    verdict: Mapped[str | None]  # of the first result
    model_signs_at: Mapped[datetime | None]  # when any model version first found signs of pain
    score: Mapped[float | None]  # None unless the image quality makes it comparable with other scores
    # Only `cases.verdicts` writes the next four columns.
    review_verdict: Mapped[str | None]  # of the latest review that has one and is not retracted
    effective_verdict: Mapped[str | None]
    verdict_source: Mapped[str | None]
    had_signs: Mapped[Flag]  # whether `effective_verdict` has ever been pain_signs
    deleted_at: Mapped[datetime | None]
    deleted_with_animal: Mapped[bool] = mapped_column(default=False)
    result: Mapped[dict[str, Any] | None]
    error: Mapped[dict[str, Any] | None]
    render_error: Mapped[dict[str, Any] | None]

    farm: Mapped[Farm] = relationship(lazy="joined", innerjoin=True)
    animal: Mapped[Animal | None] = relationship(lazy="joined")

    @hybrid_property
    def is_photo(self) -> bool:
        """Derived from the sniffed media type. `result.media.kind` is authoritative once it exists."""
        return self.media_type.startswith("image/")

    @property
    def is_retryable(self) -> bool:
        """Whether the assessment failed for a reason that does not depend on the file."""
        return self.error is not None and self.error["code"] in ("worker_failed", "unknown_species")

    @hybrid_property
    def modified_at(self) -> datetime:
        """The time of the last review, retraction, rescore, correction, deletion or restoration, or of the upload."""
        return self.updated_at or self.created_at

    @modified_at.inplace.expression
    @classmethod
    def _build_modified_at_expression(cls) -> ColumnElement[datetime]:
        return func.coalesce(cls.updated_at, cls.created_at)

    @property
    def animal_name(self) -> str | None:
        return self.animal.name if self.animal else None

    def get_record_fields(self) -> dict[str, Any]:
        """Return the fields of the public `Record`, with the farm as its name and the animal as its tag."""
        fields = {name: getattr(self, name) for name in Record.model_fields}
        return fields | {"farm": self.farm.name, "animal": self.animal and self.animal.tag}


class Rescore(Base):
    """Another model's result for an assessment."""

    __tablename__ = "rescores"
    __table_args__ = (UniqueConstraint("assessment_id", "model_name", "model_version"),)

    id: Mapped[PrimaryKey]
    assessment_id: Mapped[str] = mapped_column(ForeignKey("assessments.id", ondelete="CASCADE"))
    model_name: Mapped[str]
    model_version: Mapped[str]
    digest: Mapped[str | None]  # None for the shipped bundle
    status: Mapped[str]
    result: Mapped[dict[str, Any] | None]
    error: Mapped[dict[str, Any] | None]
    created_at: Mapped[CreatedAt]
