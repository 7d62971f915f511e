"""The inbox: live updates, and when an item counts as read."""

import pytest
from playwright.sync_api import expect

from support.polling import wait_until

pytestmark = pytest.mark.embedded
AGREEMENT = {"verdict": "no_pain_signs", "examined": False, "saw_verdict_first": True}


def test_reply_is_marked_read_only_when_its_text_is_on_screen(server, farm, open_session, negative_photo):
    url = server.upload(negative_photo, farm.farmer, animal="8").headers["location"]
    farmer = open_session().sign_in(farm.farmer)
    for notes in ("Give the second dose", "\n".join(["A long reply"] * 40)):
        server.request("POST", f"{url}/reviews", farm.vet, json=AGREEMENT | {"notes": notes})

    def list_unread_kinds():
        return [item["kind"] for item in server.list_items("/v1/inbox", farm.farmer, unread=True)]

    badge = farmer.page.locator(".badge")
    expect(badge).to_have_text("3 unread")
    farmer.open_route(url.removeprefix("/v1/"))
    expect(badge).to_have_text("2 unread")  # The long reply is cut off, and pushes the other off screen.
    assert list_unread_kinds() == ["reply", "reply"]

    farmer.get_link("The vet has replied").click()
    farmer.page.locator(".inbox-item", has_text="second dose").get_by_role("link", name="Read the reply").click()
    expect(farmer.page.locator(".review").get_by_text("Give the second dose")).to_be_in_viewport(ratio=1)
    expect(badge).to_have_text("1 unread")
    assert "A long reply" in server.list_items("/v1/inbox", farm.farmer, unread=True)[0]["body"]


def test_inbox_updates_by_itself_and_keeps_read_state(server, farm, open_session, positive_photo):
    farmer = open_session().sign_in(farm.farmer)
    farmer.get_link("Inbox").click()
    farmer.expect_text("Nothing here yet")
    server.upload(positive_photo, farm.admin, animal="<i>7")
    expect(farmer.page.locator(".inbox-item.unread h2")).to_contain_text("<i>7")
    farmer.check_page("inbox")
    farmer.get_button("Mark all read").click()
    expect(farmer.page.locator(".badge")).to_be_hidden()
    assert server.list_items("/v1/inbox", farm.farmer, unread=True) == []
    farmer.get_button("Mark unread").click()
    expect(farmer.page.locator(".badge")).to_have_text("1 unread")


def test_late_positive_result_raises_a_notice(farm, open_session, positive_photo):
    phone = open_session().sign_in(farm.farmer)
    phone.context.set_offline(True)
    phone.submit_capture(positive_photo, "7")
    phone.get_link("Check another animal").click()
    phone.context.set_offline(False)
    phone.expect_text("Signs of pain in animal 7")


def test_service_worker_shows_a_push_message(server, open_session):
    phone = open_session()
    phone.context.grant_permissions(["notifications"])
    phone.open_route("")
    phone.page.evaluate("navigator.serviceWorker.ready.then(() => {})")
    cdp_session, registrations = phone.context.new_cdp_session(phone.page), []
    cdp_session.on(
        "ServiceWorker.workerRegistrationUpdated", lambda event: registrations.extend(event["registrations"])
    )
    cdp_session.send("ServiceWorker.enable")
    wait_until(lambda: phone.page.wait_for_timeout(1) or registrations)
    data = '{"title": "Signs of pain in 7", "body": "Hill Farm", "link": "/#/inbox", "tag": "alert"}'
    message = {"origin": server.address, "registrationId": registrations[0]["registrationId"], "data": data}
    cdp_session.send("ServiceWorker.deliverPushMessage", message)
    list_notifications = """async () => (await (await navigator.serviceWorker.ready).getNotifications())
        .map(({ title, body, data }) => [title, body, data.link])"""
    assert wait_until(lambda: phone.page.evaluate(list_notifications)) == [
        ["Signs of pain in 7", "Hill Farm", "/#/inbox"]
    ]
