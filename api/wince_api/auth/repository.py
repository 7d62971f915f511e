"""Creates people and API keys in the caller's transaction."""

import hashlib
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from wince_api.auth.caller import normalize_farm_name
from wince_api.auth.roles import Role
from wince_api.auth.schemas import NewKey
from wince_api.common.errors import ApiError
from wince_api.database.engine import acquire_global_lock
from wince_api.database.tables import ApiKey, Farm, Membership, Person

MAX_FARM_NAME_LENGTH = 100


def create_person(session: Session, farm_names: list[str], role: Role, name: str | None) -> str:
    """Create a person with `role` on each of `farm_names`, creating missing farms, and return the person's id.

    Acquires the global lock, so it must precede the transaction's first write.
    """
    display_names = {normalize_farm_name(farm_name): " ".join(farm_name.split()) for farm_name in farm_names}
    for farm_name in display_names.values() or [""]:
        if not (0 < len(farm_name) <= MAX_FARM_NAME_LENGTH and farm_name.isprintable()):
            message = f"farm: expected 1 to {MAX_FARM_NAME_LENGTH} printable characters, got {farm_name!r}."
            raise ApiError("invalid_request", message)
    acquire_global_lock(session.connection())  # Prevents two transactions from creating the same farm.
    session.add(person := Person(name=name))
    session.flush()
    existing_farms = {normalize_farm_name(farm.name): farm for farm in session.scalars(select(Farm))}
    for normalized_name, farm_name in display_names.items():
        farm = existing_farms.get(normalized_name) or Farm(name=farm_name)
        session.add(Membership(person_id=person.id, farm=farm, role=role))
    return person.id


def issue_key(session: Session, person_id: str) -> NewKey:
    """Create an API key for `person_id`. Only its hash is stored, so the result is the only copy of the secret."""
    secret = "wince_" + secrets.token_urlsafe(32)
    session.add(key := ApiKey(person_id=person_id, sha256=hash_secret(secret), hint=secret[-4:]))
    session.flush()
    return NewKey(id=key.id, key=secret)


def hash_secret(secret: str) -> str:
    """Return the SHA-256 of `secret`. Secrets have at least 192 random bits, so they need no salt or slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()
