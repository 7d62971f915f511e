"""Creates deliveries and enqueues their jobs, in the caller's transaction."""

from datetime import timedelta

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from wince_api.database.tables import (
    Alert,
    ApiKey,
    Delivery,
    InboxItem,
    Membership,
    PushSubscription,
    Webhook,
    generate_id,
    get_current_time,
)
from wince_api.jobs.queues import JobQueue, QueueName

# An uploader who waits for the result reads it within this time, which cancels its push message.
RESULT_PUSH_DELAY = timedelta(seconds=20)
IS_PENDING_OR_SENT = Delivery.status.in_(["pending", "sent"])


class DeliveryScheduler:
    def __init__(self, job_queue: JobQueue) -> None:
        self._job_queue = job_queue

    def schedule_item(self, session: Session, item: InboxItem, member: Membership) -> None:
        """Schedule `item` for each of `member`'s browsers, and unless it is a result, for their email address.

        A summary changes with each event, so only a delivery that has not been attempted makes another unnecessary.
        """
        is_sufficient = IS_PENDING_OR_SENT & Delivery.attempted_at.is_(None) if item.is_summary else IS_PENDING_OR_SENT
        served_ids = _list_target_ids(session, Delivery.item_id == item.id, is_sufficient)
        subscriptions = select(PushSubscription.id).join(ApiKey).filter_by(person_id=item.person_id, revoked_at=None)
        next_attempt_at = get_current_time() + RESULT_PUSH_DELAY if item.kind == "result" else None
        deliveries = [
            Delivery(channel="push", target_id=subscription_id, next_attempt_at=next_attempt_at)
            for subscription_id in session.scalars(subscriptions)
        ]
        if member.alert_email and item.kind != "result":
            deliveries.append(Delivery(channel="email", target_id=item.person_id, alert_id=item.alert_id))
        for delivery in deliveries:
            if delivery.target_id not in served_ids:
                delivery.item_id = item.id
                self._add_delivery(session, item.farm_id, delivery)

    def schedule_webhooks(self, session: Session, alert: Alert) -> None:
        """Schedule `alert` for each active webhook that has no pending or sent delivery of it."""
        served_ids = _list_target_ids(session, Delivery.alert_id == alert.id, IS_PENDING_OR_SENT)
        statement = select(Webhook.id).filter_by(farm_id=alert.farm_id, suspended_reason=None)
        for webhook_id in set(session.scalars(statement)) - served_ids:
            delivery = Delivery(channel="webhook", target_id=webhook_id, alert_id=alert.id)
            self._add_delivery(session, alert.farm_id, delivery)

    def enqueue_attempt(self, session: Session, delivery: Delivery, delay: timedelta) -> None:
        """Email has its own queue, so that a mail server that hangs delays no push message or webhook."""
        queue_name: QueueName = "emails" if delivery.channel == "email" else "deliveries"
        self._job_queue.enqueue_job(session, queue_name, delivery.farm_id, delivery.id, delay.total_seconds())

    def _add_delivery(self, session: Session, farm_id: str, delivery: Delivery) -> None:
        delivery.id, delivery.farm_id = generate_id(), farm_id
        session.add(delivery)
        self.enqueue_attempt(session, delivery, RESULT_PUSH_DELAY if delivery.next_attempt_at else timedelta(0))


def _list_target_ids(session: Session, *conditions: ColumnElement[bool]) -> set[str]:
    return set(session.scalars(select(Delivery.target_id).where(*conditions)))
