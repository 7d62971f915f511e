"""The address guard, timeouts and TLS verification of outgoing connections."""

import socket
import ssl
import threading
import time
from contextlib import suppress
from datetime import timedelta
from email.utils import format_datetime
from smtplib import SMTPAuthenticationError, SMTPServerDisconnected
from types import SimpleNamespace

import pytest
import trustme

from support.receivers import SMTP_PASSWORD, SMTP_USER, Mailbox, PushClient
from support.server import parse_problem_response
from wince_api.common.errors import ApiError
from wince_api.database.tables import PushSubscription, get_current_time
from wince_api.notifications.channels import mail, outbound
from wince_api.notifications.channels.push import PushSender
from wince_api.settings import load_settings

ITEMS = [SimpleNamespace(title="Signs of pain: 7", body="", link="/#/inbox")]


def send_test_email(port, password=SMTP_PASSWORD):
    login = {"smtp_user": SMTP_USER, "smtp_password": password}
    settings = load_settings(smtp_host="127.0.0.1", smtp_port=port, smtp_from="wince@farm.invalid", **login)
    mail.send_email(settings, "vet@farm.invalid", "id", ITEMS, None)


def test_email_requires_a_trusted_certificate_and_a_valid_login(tmp_path, monkeypatch):
    with Mailbox(authority := trustme.CA()) as mailbox:
        with pytest.raises(ssl.SSLCertVerificationError):
            send_test_email(mailbox.port)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with pytest.raises(SMTPAuthenticationError):
            send_test_email(mailbox.port, "wrong password")
        assert mailbox.envelopes == []
        send_test_email(mailbox.port)
        assert len(mailbox.envelopes) == 1


def test_mail_server_that_hangs_times_out(monkeypatch):
    monkeypatch.setattr(mail, "SMTP_TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(SMTPServerDisconnected, match="timed out"):
        send_test_email(listener.getsockname()[1])


def test_response_that_arrives_byte_by_byte_times_out(monkeypatch):
    def send_slowly():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nPadding: ")
            for _ in range(400):
                connection.sendall(b"x")
                time.sleep(0.05)

    monkeypatch.setattr(outbound, "REQUEST_TIMEOUT_S", 1.5)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send_slowly, daemon=True).start()
        with pytest.raises(TimeoutError):
            outbound.post_request(f"http://127.0.0.1:{listener.getsockname()[1]}/", {}, b"", allow_private=True)


def test_retry_after_is_parsed_and_bounded():
    expected = {"120": 120, "9" * 30: 86_400, "": 0, "-5": 0, "soon": 0, "Sun Nov  6 08:49:37 1994": 0}
    assert {header: outbound.parse_retry_after(header) for header in expected} == expected
    http_date = format_datetime(get_current_time() + timedelta(hours=1), usegmt=True)
    assert outbound.parse_retry_after(http_date) == pytest.approx(3600, abs=60)


def test_only_global_unicast_addresses_are_public():
    private = "127.0.0.1 10.1.2.3 192.168.0.9 169.254.7.7 100.64.0.1 0.0.0.0 224.0.0.9 ::1 :: fe80::1 fd12::1 fec0::1"
    embedded_private = "::ffff:10.1.2.3 2002:a01:203::1 64:ff9b::a01:203"
    assert not list(filter(outbound.is_public_address, f"{private} {embedded_private}".split()))
    assert all(map(outbound.is_public_address, ["93.184.215.14", "2a00:1450::1"]))


def test_private_target_is_rejected_without_connecting(server, farm, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        for host in ("127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"):
            url = f"https://{host}:{port}"
            responses = [
                server.request("POST", f"/v1/farms/{farm.name}/webhooks", farm.farmer, json={"url": url}),
                server.request("PUT", "/v1/push/subscription", farm.vet, json=PushClient(url).subscription),
            ]
            assert list(map(parse_problem_response, responses)) == [(422, "private_target")] * 2

        monkeypatch.setattr(
            socket, "getaddrinfo", lambda *_, **__: [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]
        )
        url = f"https://receiver.invalid:{port}/"
        with pytest.raises(ApiError, match="private"):
            outbound.post_request(url, {}, b"", allow_private=False)
        subscription = PushSubscription(endpoint=url, **PushClient(url).subscription["keys"])
        with pytest.raises(ApiError, match="private"):
            PushSender("secret", allow_private=False).send_push(subscription, "id", ITEMS, "https://wince.invalid")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_unusable_subscriptions_are_rejected(server, farm):
    valid = PushClient("https://push.invalid/1").subscription
    off_curve_keys = valid["keys"] | {"p256dh": "B" + "A" * 86}
    for change in ({"endpoint": "http://push.invalid/1"}, {"keys": off_curve_keys}):
        response = server.request("PUT", "/v1/push/subscription", farm.vet, json=valid | change)
        assert parse_problem_response(response) == (422, "invalid_request")
    path = f"/v1/farms/{farm.name}/alert-email"
    response = server.request("PUT", path, farm.vet, json={"email": "vet@farm.invalid"})
    assert parse_problem_response(response) == (409, "not_configured")
    assert server.get(path, farm.vet).json() == {"email": None, "can_send": False}
