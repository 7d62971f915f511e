"""Farms, people and their credentials."""

from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy import (
    ForeignKey,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from wince_api.database.tables.base import Base, ByteCount, CreatedAt, PrimaryKey


class Farm(Base):
    __tablename__ = "farms"

    id: Mapped[PrimaryKey]
    name: Mapped[str] = mapped_column(unique=True)
    training_consent_at: Mapped[datetime | None]
    time_zone: Mapped[str | None]  # an IANA name

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone or "UTC")


class Person(Base):
    __tablename__ = "people"

    id: Mapped[PrimaryKey]
    name: Mapped[str | None]
    created_at: Mapped[CreatedAt]
    stored_bytes: Mapped[ByteCount]  # the sum of `media_bytes` over the person's assessments


class Membership(Base):
    __tablename__ = "memberships"

    person_id: Mapped[str] = mapped_column(ForeignKey("people.id"), primary_key=True)
    farm_id: Mapped[str] = mapped_column(ForeignKey("farms.id"), primary_key=True)
    role: Mapped[str]
    alert_email: Mapped[str | None]  # Stored here so that removing the member ends the emails.
    alert_origin: Mapped[str | None]  # this server's, as the member addressed it when subscribing

    farm: Mapped[Farm] = relationship(lazy="joined")
    person: Mapped[Person] = relationship(lazy="joined")


class ApiKey(Base):
    __tablename__ = "keys"

    id: Mapped[PrimaryKey]
    person_id: Mapped[str] = mapped_column(ForeignKey("people.id"))
    sha256: Mapped[str] = mapped_column(unique=True)
    hint: Mapped[str]  # the key's last four characters
    created_at: Mapped[CreatedAt]
    revoked_at: Mapped[datetime | None]


class SignInCode(Base):
    __tablename__ = "sign_in_codes"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    person_id: Mapped[str] = mapped_column(ForeignKey("people.id"))
    key_id: Mapped[str | None] = mapped_column(ForeignKey("keys.id"))  # Revoking this key invalidates the code.
    expires_at: Mapped[datetime]
