"""The job that attempts a delivery. Each pending delivery has one job, so retries survive a restart."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from http import HTTPStatus

import httpx
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from wince_api.common.errors import ApiError
from wince_api.database.engine import SessionFactory
from wince_api.database.locks import lock_farm
from wince_api.database.tables import Delivery, PushSubscription, Webhook, get_current_time
from wince_api.jobs.queues import JobQueue
from wince_api.notifications.channels.outbound import ResponseError
from wince_api.notifications.deliveries.batching import claim_batch, get_earliest_attempt_time
from wince_api.notifications.deliveries.dispatcher import MessageDispatcher
from wince_api.notifications.deliveries.scheduler import DeliveryScheduler
from wince_api.notifications.webhook_service import WebhookService

logger = logging.getLogger(__name__)
HOUR_S = 3600
RETRY_DELAYS_S = [5, 30, 300, 1800, 2 * HOUR_S, 5 * HOUR_S, 10 * HOUR_S, 14 * HOUR_S, 20 * HOUR_S, 24 * HOUR_S]
GONE_STATUSES_BY_CHANNEL = {"webhook": [HTTPStatus.GONE], "push": [HTTPStatus.NOT_FOUND, HTTPStatus.GONE]}


class DeliveryTasks:
    def __init__(
        self,
        session_factory: SessionFactory,
        job_queue: JobQueue,
        dispatcher: MessageDispatcher,
        webhooks: WebhookService,
    ) -> None:
        self._session_factory, self._scheduler = session_factory, DeliveryScheduler(job_queue)
        self._dispatcher, self._webhooks = dispatcher, webhooks

    def attempt_delivery(self, delivery_id: str) -> None:
        """Send `delivery_id` once, with any others that share its message, or postpone it if it is not yet due."""
        if not (batch := self._claim_or_postpone(delivery_id)):
            return
        try:
            sent_ids = self._dispatcher.send_batch(batch)
        except (OSError, ValueError, httpx.HTTPError, httpx.InvalidURL, ApiError) as error:
            logger.warning("Delivery %s failed: %r", delivery_id, error)
            with self._session_factory.begin() as session:
                self._record_failure(session, batch, error)
        else:
            with self._session_factory.begin() as session:
                for row in _reload_pending(session, batch):
                    row.status = "sent" if row.id in sent_ids else "cancelled"
                    row.attempts, row.last_error = row.attempts + 1, None

    def _claim_or_postpone(self, delivery_id: str) -> Sequence[Delivery]:
        statement = select(Delivery).filter_by(id=delivery_id, status="pending")
        with self._session_factory.begin() as session:
            if farm_id := session.scalar(statement.with_only_columns(Delivery.farm_id)):
                lock_farm(session, farm_id)
            if (delivery := session.scalar(statement)) is None:
                return []
            now = get_current_time()
            if delay := get_earliest_attempt_time(session, delivery, now) - now:
                self._scheduler.enqueue_attempt(session, delivery, delay)
                return []
            return claim_batch(session, delivery, now)

    def _record_failure(self, session: Session, batch: Sequence[Delivery], error: Exception) -> None:
        """Schedule the next attempt of `batch`, or end it if its target is gone or its attempts are exhausted."""
        rows, first, now = _reload_pending(session, batch), batch[0], get_current_time()
        response = error if isinstance(error, ResponseError) else None
        is_gone = response and response.status_code in GONE_STATUSES_BY_CHANNEL[first.channel]
        retry_after = timedelta(seconds=response.retry_after_s if response else 0)
        attempt_index = min(len(RETRY_DELAYS_S) - 1, *(row.attempts for row in batch))
        delay = max(timedelta(seconds=RETRY_DELAYS_S[attempt_index]), retry_after)
        for row in rows:
            row.attempts, row.last_error = row.attempts + 1, str(error)[:200] or type(error).__name__
            row.next_attempt_at, row.retry_after = now + delay, now + retry_after if retry_after else None
            if is_gone or row.attempts > len(RETRY_DELAYS_S):
                row.status = "failed"
            elif row.id == first.id:  # The others still have their own jobs.
                self._scheduler.enqueue_attempt(session, row, delay)
        if is_gone and first.channel == "push":
            session.execute(delete(PushSubscription).filter_by(id=first.target_id))
        elif is_gone and (webhook := session.get(Webhook, first.target_id)):
            self._webhooks.suspend_webhook(session, webhook, "gone")


def _reload_pending(session: Session, batch: Sequence[Delivery]) -> Sequence[Delivery]:
    """Lock the farm, and return the deliveries of `batch` that still exist and are pending."""
    lock_farm(session, batch[0].farm_id)
    conditions = Delivery.id.in_([delivery.id for delivery in batch]), Delivery.status == "pending"
    return session.scalars(select(Delivery).where(*conditions)).all()
