"""Manages a farm's members, its time zone and its consent to training."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from wince_api.auth.caller import Caller
from wince_api.auth.roles import Permission, Role
from wince_api.common.errors import ApiError, require_found
from wince_api.database.engine import SessionFactory, acquire_global_lock
from wince_api.database.locks import lock_farm
from wince_api.database.tables import ApiKey, Farm, Membership, Person, SignInCode, get_current_time
from wince_api.farms import schemas
from wince_api.notifications.webhook_service import WebhookService


class FarmService:
    def __init__(self, session_factory: SessionFactory, webhooks: WebhookService) -> None:
        self._session_factory, self._webhooks = session_factory, webhooks

    def rename_person(self, caller: Caller, name: str) -> schemas.Person:
        with self._session_factory.begin() as session:
            session.get_one(Person, caller.person_id).name = name
        return schemas.Person(id=caller.person_id, name=name)

    def list_members(self, caller: Caller, farm: str) -> list[schemas.Member]:
        with self._session_factory() as session:
            rows = session.scalars(select(Membership).filter_by(farm_id=caller.get_farm(farm).id))
            return [schemas.Member(id=row.person_id, name=row.person.name, role=Role(row.role)) for row in rows]

    def grant_role(self, caller: Caller, farm: str, person_id: str, role: Role) -> schemas.Member:
        """Give `person_id` the `role` on `farm`. The caller must be allowed to manage both it and any previous role."""
        farm_id = caller.get_farm(farm, _get_permission_to_manage(role)).id
        with self._session_factory.begin() as session:
            acquire_global_lock(session.connection())
            lock_farm(session, farm_id)
            person = require_found(session.get(Person, person_id), "person", person_id)
            if member := session.get(Membership, (person_id, farm_id)):
                caller.get_farm(farm, _get_permission_to_manage(Role(member.role)))
                previous_role, member.role = member.role, role
                _require_remaining_manager(session, farm_id, previous_role == Role.ADMIN)
                self._webhooks.handle_role_changed(session, farm_id, person_id, previous_role)
            else:
                session.add(Membership(person_id=person_id, farm_id=farm_id, role=role))
        return schemas.Member(id=person_id, name=person.name, role=role)

    def set_time_zone(self, caller: Caller, farm: str, time_zone: str) -> None:
        with self._session_factory.begin() as session:
            session.get_one(Farm, caller.get_farm(farm, Permission.CONFIGURE).id).time_zone = time_zone

    def set_training_consent(self, caller: Caller, farm: str, has_consented: bool) -> None:
        with self._session_factory.begin() as session:
            row = session.get_one(Farm, caller.get_farm(farm, Permission.SHARE).id)
            row.training_consent_at = get_current_time() if has_consented else None

    def remove_member(self, caller: Caller, farm: str, person_id: str) -> None:
        """Remove `person_id` from `farm`. Removing oneself requires no permission."""
        farm_id = caller.get_farm(farm).id
        with self._session_factory.begin() as session:
            acquire_global_lock(session.connection())  # Prevents the last two admins from leaving concurrently.
            lock_farm(session, farm_id)
            member = require_found(session.get(Membership, (person_id, farm_id)), "member", person_id)
            if person_id != caller.person_id:
                caller.get_farm(farm, _get_permission_to_manage(Role(member.role)))
            session.delete(member)
            self._webhooks.handle_role_changed(session, farm_id, person_id, member.role)
            # An unused invitation that the member issued would let them rejoin as the invited person.
            issued_by_member = SignInCode.key_id.in_(select(ApiKey.id).filter_by(person_id=person_id))
            grants_farm_access = SignInCode.person_id.in_(select(Membership.person_id).filter_by(farm_id=farm_id))
            session.execute(delete(SignInCode).where(issued_by_member, grants_farm_access))
            if member.role != Role.VET:
                _require_remaining_manager(session, farm_id, member.role == Role.ADMIN)


def _get_permission_to_manage(role: Role) -> Permission:
    return Permission.SHARE if role == Role.VET else Permission.ADMINISTER


def _require_remaining_manager(session: Session, farm_id: str, was_admin: bool) -> None:
    """Raise `conflict` unless an admin with an active key remains. Unless `was_admin`, a farmer also suffices."""
    has_active_key = Membership.person_id.in_(select(ApiKey.person_id).filter_by(revoked_at=None))
    roles = set(session.scalars(select(Membership.role).filter_by(farm_id=farm_id).where(has_active_key)))
    if Role.ADMIN not in roles and (was_admin or Role.FARMER not in roles):
        required_role = "admin" if was_admin else "admin or farmer"
        raise ApiError("conflict", f"That would leave the farm with no {required_role} who can sign in.")
