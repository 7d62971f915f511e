"""Manages the email addresses and browsers at which a person is notified."""

from sqlalchemy import Select, delete, select

from wince_api.auth.caller import Caller
from wince_api.common.errors import ApiError
from wince_api.database.engine import SessionFactory, acquire_global_lock
from wince_api.database.tables import ApiKey, Membership, PushSubscription
from wince_api.notifications import schemas
from wince_api.notifications.channels.outbound import reject_private_literal_host
from wince_api.settings import Settings

MAX_PUSH_SUBSCRIPTIONS_PER_PERSON = 10


class SubscriptionService:
    """An `origin` is this server's base URL. It is stored because deliveries are made outside any request."""

    def __init__(self, session_factory: SessionFactory, settings: Settings) -> None:
        self._session_factory, self._settings = session_factory, settings

    def get_alert_email(self, caller: Caller, farm: str) -> schemas.AlertEmailStatus:
        return schemas.AlertEmailStatus(
            email=caller.get_farm(farm).alert_email, can_send=bool(self._settings.smtp_host)
        )

    def set_alert_email(self, caller: Caller, farm: str, email: str | None, origin: str) -> None:
        """Subscribe the caller to `farm`'s events at `email`, or unsubscribe them if it is None."""
        farm_id = caller.get_farm(farm).id
        if email and not self._settings.smtp_host:
            raise ApiError("not_configured", "This server cannot send email. Its operator must set WINCE_SMTP_HOST.")
        with self._session_factory.begin() as session:
            member = session.get_one(Membership, (caller.person_id, farm_id))
            member.alert_email, member.alert_origin = email, origin

    def set_push_subscription(self, caller: Caller, body: schemas.NewPushSubscription, origin: str) -> None:
        """Bind the browser's endpoint to the caller's key. Past the limit, the person's oldest subscription ends."""
        endpoint = str(body.endpoint)
        if not self._settings.allow_private_webhooks:
            reject_private_literal_host(endpoint)
            if body.endpoint.scheme != "https":
                raise ApiError("invalid_request", f"endpoint: expected an https URL, got {endpoint!r}.")
        fields = {"key_id": caller.key_id, "endpoint": endpoint, "origin": origin, **body.keys.model_dump()}
        with self._session_factory.begin() as session:
            acquire_global_lock(session.connection())
            if session.scalar(select(PushSubscription.id).filter_by(**fields)):
                return
            # A new row has a new id, so the pending deliveries of the browser's previous user are cancelled.
            session.execute(delete(PushSubscription).filter_by(endpoint=endpoint))
            session.add(PushSubscription(**fields))
            newest_first = _select_subscription_ids(caller).order_by(PushSubscription.created_at.desc())
            excess_ids = session.scalars(newest_first.offset(MAX_PUSH_SUBSCRIPTIONS_PER_PERSON)).all()
            session.execute(delete(PushSubscription).where(PushSubscription.id.in_(excess_ids)))

    def remove_push_subscription(self, caller: Caller, endpoint: str) -> None:
        """End the caller's subscription at `endpoint`, if there is one."""
        is_own = PushSubscription.id.in_(_select_subscription_ids(caller))
        with self._session_factory.begin() as session:
            session.execute(delete(PushSubscription).filter_by(endpoint=endpoint).where(is_own))

    def delete_revoked_push_subscriptions(self) -> None:
        """Delete the subscriptions of revoked keys, to which nothing is sent."""
        with self._session_factory.begin() as session:
            session.execute(delete(PushSubscription).where(PushSubscription.key.has(ApiKey.revoked_at.is_not(None))))


def _select_subscription_ids(caller: Caller) -> Select[str]:
    return select(PushSubscription.id).join(ApiKey).filter_by(person_id=caller.person_id)
