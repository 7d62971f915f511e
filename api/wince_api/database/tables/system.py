"""The installation, its replicas and its promoted models."""

from datetime import datetime

from sqlalchemy.orm import Mapped

from wince_api.database.tables.base import Base, CreatedAt, PrimaryKey


class Installation(Base):
    """A single row, which identifies this installation and holds the secret that signs links."""

    __tablename__ = "installation"

    id: Mapped[PrimaryKey]
    link_secret: Mapped[str]


class Replica(Base):
    """A process that runs jobs. Its heartbeat extends `alive_until`."""

    __tablename__ = "replicas"

    id: Mapped[PrimaryKey]
    alive_until: Mapped[datetime]


class Promotion(Base):
    """The latest promotion without `ended_at` serves its species. If there is none, the shipped bundle does."""

    __tablename__ = "promotions"

    id: Mapped[PrimaryKey]
    species: Mapped[str]
    name: Mapped[str]
    version: Mapped[str]
    basis: Mapped[str]
    digest: Mapped[str]  # the manifest's SHA-256 at promotion time, which names the bundle's object
    created_at: Mapped[CreatedAt]
    ended_at: Mapped[datetime | None]
