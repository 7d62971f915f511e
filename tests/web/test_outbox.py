from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support.polling import wait_until
from wince_api.database import tables


def test_upload_resumes_after_going_offline_and_reloading(server, farm, open_session, public_data, tmp_path):
    padding = (9_000_000).to_bytes(4) + b"free" + bytes(9_000_000 - 8)
    (clip := tmp_path / "a.mp4").write_bytes((public_data / "cattle/clips/red-cow-chewing.mp4").read_bytes() + padding)
    phone = open_session().sign_in(farm.farmer)
    phone.page.wait_for_function("() => navigator.serviceWorker.controller")
    patch_routes, offsets, received_bytes = [], [], 1_500_000
    phone.page.route("**/v1/uploads/*", lambda route: patch_routes.append(route))
    phone.submit_capture(clip, "0042")
    route = wait_until(lambda: phone.page.wait_for_timeout(1) or patch_routes)[0]
    phone.check_page("sending")
    # The connection breaks in the middle of the first chunk.
    headers = {name: route.request.headers[name] for name in ("tus-resumable", "upload-offset", "content-type")}
    partial_chunk = clip.read_bytes()[:received_bytes]
    assert server.request(
        "PATCH", urlsplit(route.request.url).path, farm.farmer, headers, content=partial_chunk
    ).is_success
    phone.context.set_offline(True)
    route.abort()
    phone.page.unroute_all()
    phone.expect_text("Waiting for a signal")
    phone.page.reload()
    phone.expect_text("It is kept on this phone")
    phone.check_page("waiting")
    phone.get_link("History").click()
    phone.expect_text("Wince cannot be reached")
    phone.check_page("history-offline")
    phone.get_link("1 capture waiting").click()

    phone.page.on(
        "request", lambda request: request.method == "PATCH" and offsets.append(int(request.headers["upload-offset"]))
    )
    phone.context.set_offline(False)
    phone.get_link("See the answer").click()
    expect(phone.page.get_by_role("heading", name="No signs of pain seen")).to_be_visible()
    phone.check_page("result-negative")
    assert offsets == [received_bytes, 4_000_000, 8_000_000]
    [record] = server.list_items("/v1/assessments", farm.farmer)
    assert server.get(f"/v1/assessments/{record['id']}/media", farm.farmer).content == clip.read_bytes()


@pytest.mark.embedded
def test_rejected_capture_is_kept_until_discarded(server, farm, open_session, photo):
    phone = open_session().sign_in(farm.farmer)
    server.update_row(tables.Person, server.get("/v1/me", farm.farmer).json()["id"], stored_bytes=10**12)
    phone.submit_capture(photo, "0042")
    phone.expect_text("reached the limit")
    phone.page.reload()
    with phone.page.expect_download() as download:
        phone.get_button("Save a copy").click()
    assert download.value.path().read_bytes() == photo.read_bytes()
    phone.check_page("rejected")
    phone.page.on("dialog", lambda dialog: dialog.accept())
    phone.get_button("Discard").click()
    phone.expect_text("Nothing is waiting")


@pytest.mark.embedded
def test_revoked_key_reports_pending_captures(server, farm, open_session, photo):
    phone = open_session().sign_in(farm.farmer)
    phone.context.set_offline(True)
    phone.submit_capture(photo, "7")
    phone.expect_text("Waiting for a signal")
    server.request("DELETE", f"/v1/keys/{server.list_items('/v1/keys', farm.farmer)[-1]['id']}", farm.farmer)
    phone.context.set_offline(False)
    phone.expect_text("1 capture on this phone will be sent")
    phone.check_page("signed-out")
    phone.page.get_by_label("Sign-in link or key").fill(farm.admin)
    phone.get_button("Sign in").click()
    phone.expect_text("No face was found")
