"""Manages a farm's webhooks. Each has an owner, and is suspended when the owner may no longer manage webhooks."""

import base64
import secrets

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from wince_api.auth.caller import Caller
from wince_api.auth.roles import Permission, list_roles_with
from wince_api.common.errors import ApiError, require_found
from wince_api.database.engine import SessionFactory
from wince_api.database.locks import lock_farm
from wince_api.database.tables import InboxItem, Membership, Person, Webhook
from wince_api.notifications import schemas
from wince_api.notifications.channels.outbound import reject_private_literal_host
from wince_api.notifications.events import CaseEvents
from wince_api.settings import Settings

MAX_WEBHOOKS_PER_FARM = 10


class WebhookService:
    def __init__(self, session_factory: SessionFactory, events: CaseEvents, settings: Settings) -> None:
        self._session_factory, self._events, self._settings = session_factory, events, settings

    def list_webhooks(self, caller: Caller, farm: str) -> list[schemas.Webhook]:
        with self._session_factory() as session:
            rows = session.scalars(caller.select_webhooks(farm).order_by(Webhook.created_at))
            return [schemas.Webhook.model_validate(row) for row in rows]

    def add_webhook(self, caller: Caller, farm: str, url: str) -> schemas.WebhookWithSecret:
        with self._session_factory.begin() as session:
            farm_id = _lock_as_manager(session, caller, farm)
            webhook_count = session.execute(select(func.count()).where(Webhook.farm_id == farm_id)).scalar_one()
            if webhook_count >= MAX_WEBHOOKS_PER_FARM:
                raise ApiError("conflict", f"The farm already has the maximum of {MAX_WEBHOOKS_PER_FARM} webhooks.")
            if not self._settings.allow_private_webhooks:
                reject_private_literal_host(url)
            secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
            session.add(row := Webhook(farm_id=farm_id, owner_id=caller.person_id, url=url, secret=secret))
        return schemas.WebhookWithSecret.model_validate(row)

    def resume_webhook(self, caller: Caller, farm: str, webhook_id: str) -> schemas.Webhook:
        """End any suspension, and make the caller the owner."""
        with self._session_factory.begin() as session:
            row = _lock_webhook(session, caller, farm, webhook_id)
            row.owner_id, row.suspended_reason = caller.person_id, None
            session.execute(delete(InboxItem).filter_by(webhook_id=row.id))
        return schemas.Webhook.model_validate(row)

    def remove_webhook(self, caller: Caller, farm: str, webhook_id: str) -> None:
        with self._session_factory.begin() as session:
            session.delete(_lock_webhook(session, caller, farm, webhook_id))

    def suspend_webhook(self, session: Session, webhook: Webhook, reason: schemas.SuspensionReason) -> None:
        """Requires `lock_farm`. Has no effect if `webhook` is already suspended."""
        if webhook.suspended_reason is None:
            webhook.suspended_reason = reason
            self._events.handle_webhook_suspended(session, webhook)

    def handle_role_changed(self, session: Session, farm_id: str, person_id: str, previous_role: str) -> None:
        """Suspend the webhooks of `person_id` if they have lost the permission to manage them. Requires `lock_farm`.

        A webhook with no recorded owner counts as theirs, unless it is older than the person.
        """
        if previous_role not in list_roles_with(Permission.SHARE) or _is_manager(session, farm_id, person_id):
            return
        may_be_theirs = Webhook.owner_id.is_(None) & (
            Webhook.created_at >= session.get_one(Person, person_id).created_at
        )
        statement = select(Webhook).filter_by(farm_id=farm_id).where((Webhook.owner_id == person_id) | may_be_theirs)
        for webhook in session.scalars(statement).all():
            self.suspend_webhook(session, webhook, "owner_removed")


def _is_manager(session: Session, farm_id: str, person_id: str) -> bool:
    role = session.scalar(select(Membership.role).filter_by(farm_id=farm_id, person_id=person_id))
    return role in list_roles_with(Permission.SHARE)


def _lock_as_manager(session: Session, caller: Caller, farm: str) -> str:
    """Lock `farm` and return its id. The role is checked again, because it may have ended since authentication."""
    lock_farm(session, farm_id := caller.get_farm(farm, Permission.SHARE).id)
    if not _is_manager(session, farm_id, caller.person_id):
        raise ApiError("forbidden", f"The caller may no longer manage the webhooks of farm {farm!r}.")
    return farm_id


def _lock_webhook(session: Session, caller: Caller, farm: str, webhook_id: str) -> Webhook:
    statement = caller.select_webhooks(_lock_as_manager(session, caller, farm)).filter_by(id=webhook_id)
    return require_found(session.scalar(statement), "webhook", webhook_id)
