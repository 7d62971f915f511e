"""Loads a message's target and content, and sends it on its channel. No transaction is open while it is sent."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Alert, Delivery, InboxItem, Membership, PushSubscription, Webhook
from wince_api.notifications.channels.mail import send_email
from wince_api.notifications.channels.push import PushSender
from wince_api.notifications.channels.webhooks import send_webhook
from wince_api.notifications.inbox import schemas
from wince_api.notifications.inbox.repository import IS_VISIBLE, LOAD_OPTIONS, build_item
from wince_api.settings import Settings


class MessageDispatcher:
    def __init__(self, session_factory: SessionFactory, push_sender: PushSender, settings: Settings) -> None:
        self._session_factory, self._push_sender, self._settings = session_factory, push_sender, settings

    def send_batch(self, batch: Sequence[Delivery]) -> set[str]:
        """Send `batch` as one message, whose id is its first delivery's, and return the ids of the deliveries in it.

        A delivery is omitted if its record or its target has been removed. Raises the channel's errors.
        """
        if batch[0].channel == "webhook":
            return {batch[0].id} if self._send_to_webhook(batch[0]) else set()
        send_items = self._send_to_browser if batch[0].channel == "push" else self._send_to_mailbox
        sent_item_ids = {item.id for item in send_items(batch)}
        return {delivery.id for delivery in batch if delivery.item_id in sent_item_ids}

    def _send_to_webhook(self, delivery: Delivery) -> bool:
        with self._session_factory() as session:
            webhook = session.get(Webhook, delivery.target_id)
            alert = session.scalar(select(Alert).filter_by(id=delivery.alert_id))
        if webhook is None or webhook.suspended_reason or alert is None or alert.assessment.deleted_at:
            return False
        send_webhook(webhook, delivery.id, alert, self._settings.allow_private_webhooks)
        return True

    def _send_to_browser(self, batch: Sequence[Delivery]) -> list[schemas.InboxItem]:
        with self._session_factory() as session:
            subscription = session.get(PushSubscription, batch[0].target_id)
            items = [item for item in _load_items(session, batch) if item.read_at is None]
        if subscription is None or subscription.key.revoked_at or not items:
            return []
        self._push_sender.send_push(subscription, batch[0].id, items, self._settings.public_url or subscription.origin)
        return items

    def _send_to_mailbox(self, batch: Sequence[Delivery]) -> list[schemas.InboxItem]:
        with self._session_factory() as session:
            member = session.get(Membership, (batch[0].target_id, batch[0].farm_id))
            items = _load_items(session, batch)
        if member is None or member.alert_email is None or not items:
            return []
        base_url = self._settings.public_url or member.alert_origin
        send_email(self._settings, member.alert_email, batch[0].id, items, base_url)
        return items


def _load_items(session: Session, batch: Sequence[Delivery]) -> list[schemas.InboxItem]:
    """Return the visible items of `batch`, alerts first and results last.

    A retracted reply, or a recheck that is no longer due, is omitted.
    """
    statement = select(InboxItem).where(InboxItem.id.in_([delivery.item_id for delivery in batch]), IS_VISIBLE)
    statement = statement.order_by(InboxItem.kind != "alert", InboxItem.kind == "result", InboxItem.created_at)
    items = [build_item(session, row) for row in session.scalars(statement.options(*LOAD_OPTIONS)).all()]
    return [item for item in items if item.kind == "alert" or not item.is_settled]
