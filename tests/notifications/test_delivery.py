"""Email, Web Push and webhooks, from a real server to loopback receivers."""

import time
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from sqlalchemy import select
from standardwebhooks.webhooks import Webhook

from support.events import get_person_id, publish_alerts
from support.polling import wait_until
from support.receivers import SMTP_PASSWORD, SMTP_USER, Mailbox, PushClient, open_http_receiver, verify_vapid_header
from support.server import Server
from wince_api.database import tables
from wince_api.lifespan import DELIVERY_CONCURRENCY
from wince_api.notifications.deliveries.batching import BURST_MESSAGE_COUNT, THROTTLED_INTERVAL


@pytest.fixture(scope="module")
def certificate_authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def mailbox(certificate_authority):
    with Mailbox(certificate_authority) as mailbox:
        yield mailbox


@pytest.fixture(scope="module")
def server(tmp_path_factory, certificate_authority, mailbox, create_installation):
    directory = tmp_path_factory.mktemp("delivery")
    certificate_authority.cert_pem.write_to_path(directory / "ca.pem")
    smtp = {"HOST": "127.0.0.1", "PORT": mailbox.port, "USER": SMTP_USER, "PASSWORD": SMTP_PASSWORD}
    variables = {f"WINCE_SMTP_{name}": str(value) for name, value in smtp.items()}
    variables |= {"WINCE_SMTP_FROM": "wince@farm.invalid", "WINCE_ALLOW_PRIVATE_WEBHOOKS": "1"}
    with Server(
        directory / "data", SSL_CERT_FILE=str(directory / "ca.pem"), **variables, **create_installation()
    ) as server:
        yield server


@pytest.fixture
def receiver():
    with open_http_receiver() as receiver:
        yield receiver


def subscribe_by_email(server, farm, key):
    address = f"{get_person_id(server, key)}@farm.invalid"
    assert server.request("PUT", f"/v1/farms/{farm.name}/alert-email", key, json={"email": address}).is_success
    return address


def subscribe_by_push(server, key, endpoint):
    client = PushClient(endpoint)
    assert server.request("PUT", "/v1/push/subscription", key, json=client.subscription).status_code == 204
    return client


def add_webhook(server, farm, key, url):
    return server.request("POST", f"/v1/farms/{farm.name}/webhooks", key, json={"url": url}).json()


def list_deliveries(server, farm, **filters):
    statement = select(tables.Delivery).filter_by(**filters).join(tables.Farm).filter_by(name=farm.name)
    with server.sessions() as session:
        return session.scalars(statement).all()


def wait_for_deliveries(server, farm):
    wait_until(lambda: not list_deliveries(server, farm, status="pending"))


def test_email_and_webhook_are_retried_across_a_crash(server, farm, positive_photo, receiver, mailbox):
    receiver.responses, mailbox.responses = [(307, {"Location": "/elsewhere"})], ["451 Try later"]
    address, tag = subscribe_by_email(server, farm, farm.vet), "7 =?utf-8?q?=0ABcc:_x@y.invalid?="
    webhook = add_webhook(server, farm, farm.farmer, f"{receiver.url}/hook")
    assessment_id = server.upload(positive_photo, farm.farmer, animal=tag).json()["id"]
    public_key = server.get("/v1/push/key").json()

    def list_alert_deliveries():
        return server.list_items("/v1/alerts", farm.vet)[0]["deliveries"]

    wait_until(lambda: all(delivery["attempts"] for delivery in list_alert_deliveries()))
    server.crash_and_restart()
    wait_until(lambda: [delivery["status"] for delivery in list_alert_deliveries()] == ["sent", "sent"])

    first, second = receiver.requests
    assert (second.path, second.headers["webhook-id"]) == ("/hook", first.headers["webhook-id"])
    payload = Webhook(webhook["secret"]).verify(second.body, dict(second.headers))
    assert payload["data"]["assessment"]["id"] == assessment_id
    rejected, accepted = (envelope.message for envelope in mailbox.list_envelopes(address))
    assert (accepted["message-id"], accepted["bcc"]) == (rejected["message-id"], None)
    assert accepted["subject"].startswith("Signs of pain: 7")
    assert tag in accepted.get_content()
    assert server.get("/v1/push/key").json() == public_key


def test_email_is_seven_bit_and_has_a_link_and_the_farms_local_time(server, farm, mailbox):
    address = subscribe_by_email(server, farm, farm.vet)
    server.update_row(tables.Farm, server.list_items("/v1/farms", farm.vet)[0]["id"], time_zone="Pacific/Auckland")
    captured_at = datetime(2026, 1, 31, 18, 30, tzinfo=UTC)
    [assessment_id] = publish_alerts(server, farm, ["Blåklocka"], concern="Äter inte", captured_at=captured_at)
    [envelope] = wait_until(lambda: mailbox.list_envelopes(address))
    assert envelope.content.isascii()
    assert envelope.message["subject"] == f"Signs of pain: Blåklocka at {farm.name}"
    assert envelope.message.get_content().splitlines()[1:] == [
        "Concern: Äter inte",
        "Filmed 2026-02-01 07:30 NZDT.",
        f"{server.address}/#/assessments/{assessment_id}",
    ]


def test_mail_server_that_hangs_delays_no_push_message(server, farm, receiver, mailbox, monkeypatch):
    keys = [server.create_key(farm.name, role="vet") for _ in range(DELIVERY_CONCURRENCY)]
    addresses = [subscribe_by_email(server, farm, key) for key in keys]
    with monkeypatch.context() as patch:
        patch.setattr(mailbox, "is_hanging", True)
        publish_alerts(server, farm, ["1"])
        wait_until(lambda: all(map(mailbox.list_envelopes, addresses)))
        subscribe_by_push(server, farm.vet, receiver.url)
        publish_alerts(server, farm, ["2"])
        wait_until(lambda: receiver.requests)
        assert {delivery.attempts for delivery in list_deliveries(server, farm, channel="email")} == {0}
    wait_for_deliveries(server, farm)
    assert {delivery.status for delivery in list_deliveries(server, farm)} == {"sent"}


def test_reply_is_emailed_and_only_an_unread_result_is_pushed(server, farm, photo, receiver, mailbox):
    address, client = (
        subscribe_by_email(server, farm, farm.farmer),
        subscribe_by_push(server, farm.farmer, receiver.url),
    )
    read_id = server.upload(photo, farm.farmer, animal="read").json()["id"]
    server.request("POST", "/v1/inbox/read", farm.farmer, json={"assessment_id": read_id})
    unread_id = server.upload(photo, farm.farmer, animal="unread").json()["id"]
    for delivery in list_deliveries(server, farm):  # Ends the results' delay, so they share the reply's message.
        server.update_row(tables.Delivery, delivery.id, next_attempt_at=None)
    server.request("POST", f"/v1/assessments/{unread_id}/reviews", farm.vet, json={"notes": "Give 15 ml"})
    wait_for_deliveries(server, farm)
    [envelope], [request] = mailbox.list_envelopes(address), receiver.requests
    assert envelope.message["subject"] == f"A vet replied about unread at {farm.name}"
    assert "Notes: Give 15 ml" in envelope.message.get_content()
    assert client.decrypt_message(request.body)["body"].splitlines() == [
        f"A vet replied about unread at {farm.name}",
        f"Could not tell: unread at {farm.name}",
    ]


def test_push_message_is_encrypted_for_the_browser_and_signed(server, farm, receiver):
    client = subscribe_by_push(server, farm.vet, f"{receiver.url}/push")
    [assessment_id] = publish_alerts(server, farm, ["7"], concern="🐄" * 2000)
    [request] = wait_until(lambda: receiver.requests)
    message = client.decrypt_message(request.body)
    assert message["title"] == f"Signs of pain: 7 at {farm.name}"
    assert message["link"] == f"/#/assessments/{assessment_id}"
    assert message["body"].startswith("Concern: 🐄")
    assert len(request.body) <= 4096
    assert (request.headers["content-encoding"], int(request.headers["ttl"]) > 0) == ("aes128gcm", True)
    claims = verify_vapid_header(request.headers["authorization"], server.get("/v1/push/key").json()["public_key"])
    assert (claims["aud"], claims["sub"]) == (receiver.url, "https://127.0.0.1")
    assert time.time() < claims["exp"] < time.time() + 24 * 3600


def test_push_subscription_ends_with_its_key_membership_or_browser(server, farm, receiver):
    keys = {
        name: server.create_key(farm.name, role="vet") for name in ("active", "revoked", "removed", "left", "shared")
    }
    for name, key in keys.items():
        subscribe_by_push(server, key, f"{receiver.url}/{name}")
    server.request("DELETE", f"/v1/keys/{server.list_items('/v1/keys', keys['revoked'])[0]['id']}", keys["revoked"])
    server.request("DELETE", f"/v1/farms/{farm.name}/members/{get_person_id(server, keys['removed'])}", farm.admin)
    for name in ("left", "active"):  # Only a subscription's owner can end it.
        server.request("DELETE", "/v1/push/subscription", keys["left"], params={"endpoint": f"{receiver.url}/{name}"})
    subscribe_by_push(server, server.create_farm().vet, f"{receiver.url}/shared")
    publish_alerts(server, farm, ["7"])
    wait_for_deliveries(server, farm)
    assert [request.path for request in receiver.requests] == ["/active"]


@pytest.mark.parametrize("status", [404, 410])
def test_expired_push_subscription_is_removed(server, farm, receiver, status):
    receiver.responses = [(status, {})]
    subscribe_by_push(server, farm.vet, f"{receiver.url}/push")
    for tag in ("1", "2"):
        publish_alerts(server, farm, [tag])
        wait_for_deliveries(server, farm)
    assert [delivery.status for delivery in list_deliveries(server, farm)] == ["failed"]


def test_batch_of_alerts_is_one_message_on_each_channel(server, farm, receiver, mailbox):
    address, client = subscribe_by_email(server, farm, farm.vet), subscribe_by_push(server, farm.vet, receiver.url)
    publish_alerts(server, farm, [f"cow-{index}" for index in range(50)])
    wait_for_deliveries(server, farm)
    [envelope], [request] = mailbox.list_envelopes(address), receiver.requests
    assert all(f"cow-{index}" in envelope.message.get_content() for index in range(50))
    assert f"30 more alerts at {farm.name}" in envelope.message.get_content()
    assert client.decrypt_message(request.body)["link"] == "/#/inbox"


def test_messages_past_the_burst_limit_are_postponed_and_then_combined(server, farm, mailbox):
    address = subscribe_by_email(server, farm, farm.vet)
    publish_alerts(server, farm, [f"early-{index}" for index in range(BURST_MESSAGE_COUNT)])
    wait_for_deliveries(server, farm)
    throttle_end = tables.get_current_time() + timedelta(seconds=3)
    early_ids = [delivery.id for delivery in list_deliveries(server, farm)]
    for index, delivery_id in enumerate(early_ids):  # Distinct times make them count as separate messages.
        attempted_at = throttle_end - THROTTLED_INTERVAL - timedelta(seconds=index)
        server.update_row(tables.Delivery, delivery_id, attempted_at=attempted_at)
    publish_alerts(server, farm, ["late-1", "late-2"])
    wait_for_deliveries(server, farm)
    [attempted_at] = {row.attempted_at for row in list_deliveries(server, farm) if row.id not in early_ids}
    assert attempted_at >= throttle_end
    assert mailbox.list_envelopes(address)[1].message["subject"] == f"Signs of pain: late-1 at {farm.name} (and 1 more)"


def test_webhook_that_is_gone_is_suspended_until_resumed(server, farm, receiver):
    receiver.responses, path = [(410, {})], f"/v1/farms/{farm.name}/webhooks"
    webhook_id = add_webhook(server, farm, farm.farmer, receiver.url)["id"]
    for tag in ("1", "2"):
        publish_alerts(server, farm, [tag])
        wait_for_deliveries(server, farm)
    assert len(receiver.requests) == 1
    assert server.list_items(path, farm.admin)[0]["suspended_reason"] == "gone"
    assert "webhook_suspended" in [item["kind"] for item in server.list_items("/v1/inbox", farm.admin)]
    resumed = server.request("POST", f"{path}/{webhook_id}/resume", farm.admin).json()
    assert (resumed["suspended_reason"], resumed["owner_id"]) == (None, get_person_id(server, farm.admin))
    publish_alerts(server, farm, ["3"])
    wait_until(lambda: len(receiver.requests) == 2)


def test_retry_after_postpones_every_delivery_to_the_webhook(server, farm, receiver):
    receiver.responses = [(429, {"Retry-After": "3600"})]
    limited_id = add_webhook(server, farm, farm.farmer, f"{receiver.url}/limited")["id"]
    publish_alerts(server, farm, ["1"])
    [delivery] = wait_until(lambda: list_deliveries(server, farm, attempts=1))
    assert timedelta(hours=1) <= delivery.next_attempt_at - delivery.attempted_at < timedelta(minutes=62)
    add_webhook(server, farm, farm.farmer, f"{receiver.url}/other")
    for tag in ("2", "3"):  # The first alert's jobs have been dequeued by the time the second's are complete.
        publish_alerts(server, farm, [tag])
        wait_until(lambda: {row.target_id for row in list_deliveries(server, farm, status="pending")} == {limited_id})
    assert [request.path for request in receiver.requests] == ["/limited", "/other", "/other"]


@pytest.mark.parametrize(("method", "body"), [("DELETE", None), ("PUT", {"role": "vet"})], ids=["removed", "demoted"])
def test_webhook_is_suspended_when_its_owner_loses_access(server, farm, receiver, method, body):
    add_webhook(server, farm, farm.farmer, f"{receiver.url}/owned")
    ownerless_id = add_webhook(server, farm, farm.farmer, f"{receiver.url}/ownerless")["id"]
    server.update_row(tables.Webhook, ownerless_id, owner_id=None)
    add_webhook(server, farm, farm.admin, f"{receiver.url}/other")

    def change_membership(key):
        path = f"/v1/farms/{farm.name}/members/{get_person_id(server, key)}"
        assert server.request(method, path, farm.admin, json=body).is_success
        return [row["suspended_reason"] for row in server.list_items(f"/v1/farms/{farm.name}/webhooks", farm.admin)]

    # Neither a vet nor a later member can have added the ownerless webhook.
    assert change_membership(farm.vet) == change_membership(server.create_key(farm.name)) == [None] * 3
    assert change_membership(farm.farmer) == ["owner_removed", "owner_removed", None]
    publish_alerts(server, farm, ["7"], raises_alerts=False)
    wait_for_deliveries(server, farm)
    assert [request.path for request in receiver.requests] == ["/other"]
