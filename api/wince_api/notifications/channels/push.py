"""Sends inbox items by Web Push (RFC 8030), encrypted for the browser (RFC 8291) and signed by VAPID (RFC 8292)."""

import hmac
import json
import time

import http_ece
import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from py_vapid import Vapid02, VapidException
from py_vapid.utils import b64urldecode, b64urlencode

from wince_api.database.tables import PushSubscription
from wince_api.notifications.channels.outbound import post_request
from wince_api.notifications.inbox.schemas import INBOX_LINK, InboxItem
from wince_api.notifications.inbox.text import format_digest_title

TIME_TO_LIVE_S = 3 * 24 * 3600
TOKEN_LIFETIME_S = 12 * 3600
# A push service accepts 4,096 bytes, and a character takes at most 6 in JSON.
MAX_TITLE_LENGTH, MAX_BODY_LENGTH = 200, 400


class PushSender:
    """Derives the VAPID key from `installation_secret`, so every replica has the same key without configuration."""

    def __init__(self, installation_secret: str, allow_private: bool) -> None:
        key_material = hmac.digest(installation_secret.encode(), b"web push VAPID key", "sha256")
        private_key = ec.derive_private_key(int.from_bytes(key_material), ec.SECP256R1())
        # Strict mode rejects a `sub` claim whose host is an IP address or has no dot.
        self._vapid, self._allow_private = Vapid02(private_key, {"no-strict": True}), allow_private
        public_point = private_key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        self.public_key: str = b64urlencode(public_point)

    def send_push(self, subscription: PushSubscription, message_id: str, items: list[InboxItem], base_url: str) -> None:
        """Send one notification about `items`. `base_url` identifies this server. Raises as `post_request` does."""
        endpoint = httpx.URL(subscription.endpoint)
        claims = {
            "aud": f"{endpoint.scheme}://{endpoint.netloc.decode()}",
            "sub": f"https://{httpx.URL(base_url).host}",
            "exp": int(time.time()) + TOKEN_LIFETIME_S,
        }
        try:
            headers = self._vapid.sign(claims)
        except VapidException as error:
            raise ValueError(f"The endpoint's origin, {claims['aud']}, is not a valid VAPID audience.") from error
        headers |= {"Content-Encoding": "aes128gcm", "TTL": str(TIME_TO_LIVE_S), "Urgency": "high"}
        body = http_ece.encrypt(
            _build_payload(message_id, items),
            private_key=ec.generate_private_key(ec.SECP256R1()),
            dh=b64urldecode(subscription.p256dh.encode()),
            auth_secret=b64urldecode(subscription.auth.encode()),
        )
        post_request(subscription.endpoint, headers, body, self._allow_private)


def _build_payload(message_id: str, items: list[InboxItem]) -> bytes:
    """A browser replaces a notification that has the same `tag`, so a retried message is shown once."""
    is_single = len(items) == 1
    body = items[0].body if is_single else "\n".join(item.title for item in items)
    payload = {
        "title": _truncate_text(format_digest_title(items), MAX_TITLE_LENGTH),
        "body": _truncate_text(body, MAX_BODY_LENGTH),
        "link": items[0].link if is_single else INBOX_LINK,
        "tag": message_id,
    }
    return json.dumps(payload, ensure_ascii=False).encode()


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
