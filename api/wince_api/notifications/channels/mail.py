"""Sends inbox items by email."""

import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate

from wince_api.notifications.inbox.schemas import INBOX_LINK, InboxItem
from wince_api.notifications.inbox.text import format_digest_title
from wince_api.settings import Settings

SMTP_TIMEOUT_S = 20
MAX_LISTED_ITEMS = 30
# A server need not support 8BITMIME, so other text than ASCII is sent as quoted-printable or base64.
SEVEN_BIT_POLICY = SMTP.clone(cte_type="7bit")


def send_email(
    settings: Settings, recipient: str, message_id: str, items: list[InboxItem], base_url: str | None
) -> None:
    """Send one email about `items` to `recipient`, with links under `base_url`. Raises `OSError` on failure."""
    if not settings.smtp_host:
        raise ConnectionError("WINCE_SMTP_HOST is not set.")
    message = EmailMessage(SEVEN_BIT_POLICY)
    message["From"], message["To"], message["Date"] = settings.smtp_from, recipient, formatdate()
    message["Message-ID"], message["Auto-Submitted"] = f"<{message_id}@wince.invalid>", "auto-generated"
    # An RFC 2047 encoded word ("=?utf-8?...?=") in a tag would be decoded, and could inject a line break.
    message["Subject"] = " ".join(format_digest_title(items).replace("=?", "= ?").split())
    message.set_content(_format_body(items, base_url))

    host, port, context = settings.smtp_host, settings.smtp_port, ssl.create_default_context()
    with closing(
        smtplib.SMTP_SSL(host, port, timeout=SMTP_TIMEOUT_S, context=context)
        if settings.smtp_security == "tls"
        else smtplib.SMTP(host, port, timeout=SMTP_TIMEOUT_S)
    ) as server:
        if settings.smtp_security == "starttls":
            server.starttls(context=context)
        if settings.smtp_user:
            server.login(settings.smtp_user, settings.smtp_password.get_secret_value())
        server.send_message(message, to_addrs=[recipient])
        with suppress(OSError):  # The message has been accepted, so a retry would duplicate it.
            server.quit()


def _format_body(items: list[InboxItem], base_url: str | None) -> str:
    sections = [[item.title, item.body, base_url and base_url + item.link] for item in items[:MAX_LISTED_ITEMS]]
    if omitted_items := items[MAX_LISTED_ITEMS:]:
        sections.append([f"Your inbox has {len(omitted_items)} more.", base_url and base_url + INBOX_LINK])
    return "\n\n".join("\n".join(filter(None, lines)) for lines in sections)
