"""Sends an alert to a webhook, by the Standard Webhooks specification."""

import json

import standardwebhooks.webhooks

from wince.schemas.record import Record
from wince_api.database.tables import Alert, Webhook, get_current_time
from wince_api.notifications.channels.outbound import post_request


def send_webhook(webhook: Webhook, message_id: str, alert: Alert, allow_private: bool) -> None:
    """POST `alert` and its assessment to `webhook`, signed with its secret. Raises as `post_request` does."""
    record = Record.model_validate(alert.assessment.get_record_fields())
    data = {"alert_id": alert.id, "assessment": record.model_dump(mode="json")}
    body = json.dumps({"type": "assessment.pain_signs", "timestamp": alert.created_at.isoformat(), "data": data})
    timestamp = get_current_time()
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(timestamp.timestamp())),
        "webhook-signature": standardwebhooks.webhooks.Webhook(webhook.secret).sign(message_id, timestamp, body),
    }
    post_request(webhook.url, headers, body.encode(), allow_private)
