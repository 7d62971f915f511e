"""Creates, authenticates and revokes API keys."""

from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import Session

from wince_api.auth import schemas
from wince_api.auth.caller import Caller, FarmAccess
from wince_api.auth.repository import create_person, hash_secret, issue_key
from wince_api.auth.roles import Role
from wince_api.common.errors import ApiError, require_found
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import ApiKey, Membership, Person, get_current_time


class ApiKeyService:
    """`caller=None` denotes the operator, who has direct database access and may manage every key."""

    def __init__(self, session_factory: SessionFactory) -> None:
        self._session_factory = session_factory

    def create_person_with_key(self, farm_names: list[str], role: Role, name: str | None = None) -> str:
        """Create a person with `role` on each of `farm_names`, creating missing farms, and return their secret key."""
        with self._session_factory.begin() as session:
            return issue_key(session, create_person(session, farm_names, role, name)).key

    def create_key(self, caller: Caller) -> schemas.NewKey:
        with self._session_factory.begin() as session:
            return issue_key(session, caller.person_id)

    def list_keys(self, caller: Caller | None) -> list[schemas.Key]:
        """Return the caller's keys, including revoked ones, oldest first."""
        with self._session_factory() as session:
            keys = session.scalars(_select_keys(caller).order_by(ApiKey.created_at))
            return [schemas.Key.model_validate(key) for key in keys]

    def revoke_key(self, caller: Caller | None, key_id: str) -> None:
        """Revoke `key_id`, which is idempotent. Raises `not_found` if it is unknown or another person's."""
        with self._session_factory.begin() as session:
            key = require_found(session.scalar(_select_keys(caller).filter_by(id=key_id)), "key", key_id)
            key.revoked_at = key.revoked_at or get_current_time()

    def authenticate_key(self, secret: str | None) -> Caller:
        """Return the owner of the key `secret`. Raises `unauthenticated` if it is missing, unknown or revoked."""
        return self._load_caller(ApiKey.sha256 == hash_secret(secret or ""))

    def authenticate_key_id(self, key_id: str) -> Caller:
        """Like `authenticate_key`, for a client that has already proved possession of the key `key_id`."""
        return self._load_caller(ApiKey.id == key_id)

    def describe_key_owner(self, key_id: str) -> str:
        """Return the owner's name and roles, such as "Ada, vet of Hill Farm"."""
        with self._session_factory() as session:
            person = session.get_one(Person, session.get_one(ApiKey, key_id).person_id)
            roles = [f"{farm.role} of {farm.name}" for farm in _list_farms(session, person.id)]
        return ", ".join([person.name or "(no name)", *roles])

    def _load_caller(self, key_condition: ColumnElement[bool]) -> Caller:
        statement = select(ApiKey.id, Person).join(Person).where(key_condition, ApiKey.revoked_at.is_(None))
        with self._session_factory() as session:
            if (row := session.execute(statement).first()) is None:
                raise ApiError("unauthenticated", "Authorization: expected `Bearer KEY` with a valid key.")
            key_id, person = row
            return Caller(person.id, person.name, key_id, _list_farms(session, person.id))


def _list_farms(session: Session, person_id: str) -> list[FarmAccess]:
    farms = [
        FarmAccess(
            row.farm.id,
            row.farm.name,
            Role(row.role),
            row.alert_email,
            bool(row.farm.training_consent_at),
            row.farm.time_zone,
        )
        for row in session.scalars(select(Membership).filter_by(person_id=person_id))
    ]
    return sorted(farms, key=lambda farm: farm.name)


def _select_keys(caller: Caller | None) -> Select[ApiKey]:
    return select(ApiKey).filter_by(person_id=caller.person_id) if caller else select(ApiKey)
