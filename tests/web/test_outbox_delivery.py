"""The outbox yields exactly one assessment for each capture, and reports every capture that it has not sent."""

from functools import partial

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from support.polling import wait_until
from wince_api.database import tables

pytestmark = pytest.mark.embedded
UPLOAD_URLS, CHUNK_URLS = "**/v1/uploads", "**/v1/uploads/*"
# The database and record that 0.2.0 created.
STORE_LEGACY_RECORD = """async ([person, farm, bytes]) => {
  const waitFor = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
  const request = indexedDB.open("wince");
  request.onupgradeneeded = () => request.result.createObjectStore("captures", { keyPath: "id" });
  const database = await waitFor(request);
  const file = new File([new Uint8Array(bytes)], "card.jpg");
  const fields = { animal: "7", species: "cattle", farm, concern: "Lame", captured_at: "2024-07-01T04:30:00.000Z" };
  const record = { id: "1719808200000-1111111111-2222222222-3333333333", time: 1719808200000, person, file, fields };
  await waitFor(database.transaction("captures", "readwrite").objectStore("captures").put(record));
  database.close();
}"""
# Some Safari releases send a Blob that is backed by a file as an empty body, and iOS 15 lacks `AbortSignal.timeout`.
EMULATE_SAFARI = """
delete AbortSignal.timeout;
Object.defineProperty(navigator, "standalone", { value: false });
const send = XMLHttpRequest.prototype.send;
XMLHttpRequest.prototype.send = function (body) { send.call(this, body instanceof Blob ? "" : body); };
"""


@pytest.fixture
def open_session(open_session):
    """`page.route` can miss the requests of a page that a service worker controls."""
    return partial(open_session, service_workers="block")


def list_records(server, key):
    records = server.list_items("/v1/assessments", key)
    return [(record["farm"], record["animal"], record["species"], record["concern"]) for record in records]


def count_unfinished_uploads(server, key):
    statement = select(tables.Upload.id).filter_by(person_id=server.get("/v1/me", key).json()["id"], assessment_id=None)
    with server.sessions() as session:
        return len(session.scalars(statement).all())


def reconnect(session):
    session.page.unroute_all(behavior="ignoreErrors")
    session.page.evaluate("dispatchEvent(new Event('online'))")


def submit_without_acknowledgement(session, photo, is_received):
    """Submit a capture of animal 7, and drop the connection at its PATCH: after the server has it, if `is_received`."""
    patch_requests = []

    def handle_request(route):
        if route.request.method == "POST" and not patch_requests:
            return route.continue_()
        patch_requests.append(route.request)
        if is_received and len(patch_requests) == 1:
            assert route.fetch(post_data=photo.read_bytes()).status == 204
        return route.abort()

    session.page.route(UPLOAD_URLS, handle_request)
    session.page.route(CHUNK_URLS, handle_request)
    session.submit_capture(photo, "7", "Lame")
    session.expect_text("Waiting for a signal")


def switch_user(session, key):
    session.page.once("dialog", lambda dialog: dialog.accept())
    session.open_route("account")
    session.get_button("Sign out").click()
    session.page.get_by_label("Sign-in link or key").fill(key)
    session.get_button("Sign in").click()
    expect(session.get_link("Account")).to_be_visible()


@pytest.mark.parametrize(("is_received", "changes_farm"), [(False, False), (True, False), (True, True)])
def test_edited_capture_is_filed_once_with_new_fields(server, farm, open_session, photo, is_received, changes_farm):
    other_farm_name = f"Other {farm.name}"
    phone = open_session().sign_in(key := server.create_key(farm.name, other_farm_name))
    phone.page.get_by_label("Farm").select_option(label=farm.name)
    submit_without_acknowledgement(phone, photo, is_received)
    phone.get_button("Edit").click()
    reconnect(phone)
    farm_name = other_farm_name if changes_farm else farm.name
    phone.page.get_by_label("Farm").select_option(label=farm_name)
    phone.page.get_by_label("Tag", exact=True).fill("8")
    phone.page.get_by_label("Species").select_option("sheep")
    if not is_received:
        phone.check_page("outbox-edit")
    phone.page.get_by_role("button", name="Save", exact=True).click()
    phone.expect_text("No face was found")
    assert list_records(server, key) == [(farm_name, "8", "sheep", "Lame")]
    assert count_unfinished_uploads(server, key) == 0


def test_discarding_deletes_the_unfinished_upload(server, farm, open_session, photo):
    phone = open_session().sign_in(farm.farmer)
    phone.page.route(CHUNK_URLS, lambda route: route.abort() if route.request.method == "PATCH" else route.continue_())
    phone.submit_capture(photo, "7")
    phone.expect_text("Waiting for a signal")
    assert count_unfinished_uploads(server, farm.farmer) == 1
    phone.page.once("dialog", lambda dialog: dialog.accept())
    phone.get_button("Discard").click()
    wait_until(lambda: phone.page.wait_for_timeout(1) or count_unfinished_uploads(server, farm.farmer) == 0)


def test_shared_phone_reports_other_farms_capture_and_sends_it_once(server, farm, open_session, photo):
    phone = open_session().sign_in(farm.farmer)
    submit_without_acknowledgement(phone, photo, is_received=True)
    switch_user(phone, server.create_key(f"Other {farm.name}"))
    reconnect(phone)
    phone.get_link("1 capture of another farm not sent").click()
    phone.expect_text("Someone of that farm must sign in")
    assert not any(text in phone.page.inner_text("main") for text in ("Nothing is waiting", "Lame"))
    phone.check_page("outbox-other-farm")
    switch_user(phone, farm.admin)
    phone.open_route("sending")
    phone.expect_text("Nothing is waiting")
    phone.check_page("outbox-sent")
    assert list_records(server, farm.admin) == [(farm.name, "7", "cattle", "Lame")]


def test_upload_survives_a_captive_portal(server, farm, open_session, photo):
    phone = open_session().sign_in(farm.farmer)
    portal = {"status": 200, "content_type": "text/html", "body": "<h1>Log in to the Wi-Fi</h1>"}
    phone.page.route("**/v1/**", lambda route: route.fulfill(**portal))
    phone.submit_capture(photo, "7")
    for portal["status"] in (200, 401, 403, 404, 511):
        phone.page.evaluate("dispatchEvent(new Event('online'))")
        phone.expect_text(f"({portal['status']}). If this Wi-Fi has a login page")
    phone.check_page("outbox-portal")
    reconnect(phone)
    phone.expect_text("No face was found")
    assert len(list_records(server, farm.farmer)) == 1


def test_patch_without_progress_backs_off(farm, open_session, photo):
    phone, methods = open_session().sign_in(farm.farmer), []
    phone.page.route(CHUNK_URLS, lambda route: route.fulfill(status=204, headers={"Upload-Offset": "0"}))
    phone.page.on("request", lambda request: "/uploads" in request.url and methods.append(request.method))
    phone.submit_capture(photo, "7")
    phone.expect_text("Nothing reached the server")
    phone.page.wait_for_timeout(1500)
    assert 1 <= methods.count("PATCH") <= min(methods.count("POST"), 10)
    reconnect(phone)
    phone.expect_text("No face was found")


def test_capture_is_sent_despite_safari_defects_and_a_deleted_source_file(server, farm, open_session, photo):
    phone, content = open_session(), photo.read_bytes()
    phone.context.add_init_script(EMULATE_SAFARI)
    phone.sign_in(farm.farmer).context.set_offline(True)
    phone.submit_capture(photo, "7")
    phone.expect_text("Safari deletes it if you do not open Wince for seven days")
    photo.unlink()
    phone.context.set_offline(False)
    phone.expect_text("No face was found")
    [record] = server.list_items("/v1/assessments", farm.farmer)
    assert server.get(f"/v1/assessments/{record['id']}/media", farm.farmer).content == content


def test_capture_is_sent_from_memory_if_storage_fails(farm, open_session, photo):
    phone = open_session()
    phone.context.add_init_script("indexedDB.open = () => { throw new DOMException('Connection lost'); }")
    phone.sign_in(farm.farmer).open_route("sending")
    phone.expect_text("storage cannot be read")
    assert "Nothing is waiting" not in phone.page.inner_text("main")
    phone.get_link("Check another animal").click()
    phone.context.set_offline(True)
    phone.submit_capture(photo, "7")
    phone.expect_text("This phone cannot keep it")
    phone.context.set_offline(False)
    phone.expect_text("No face was found")


def test_capture_stored_by_0_2_0_is_sent(server, farm, open_session, photo):
    phone = open_session()
    phone.page.goto(f"{server.address}/app/app.css")  # The app's origin, without the app.
    person = server.get("/v1/me", farm.farmer).json()["id"]
    farm_id = server.list_items("/v1/farms", farm.farmer)[0]["id"]
    phone.page.evaluate(STORE_LEGACY_RECORD, [person, farm_id, list(photo.read_bytes())])
    phone.sign_in(farm.farmer).open_route("sending")
    phone.expect_text("See the answer")
    [record] = server.list_items("/v1/assessments", farm.farmer)
    assert (record["animal"], record["concern"], record["captured_at"]) == ("7", "Lame", "2024-07-01T04:30:00Z")
    assert server.get(f"/v1/assessments/{record['id']}/media", farm.farmer).content == photo.read_bytes()


def test_capture_is_sent_if_the_phones_clock_is_wrong(server, farm, open_session, photo):
    phone = open_session().sign_in(farm.farmer)
    fields = {"animal": "7", "species": "cattle", "captured_at": "1970-01-02T00:00:00.000Z"}
    phone.page.evaluate(
        """([bytes, fields]) => import("/app/lib/outbox.js").then(
          (outbox) => outbox.addCapture(new File([new Uint8Array(bytes)], "card.jpg"), fields))""",
        [list(photo.read_bytes()), fields],
    )
    phone.open_route("sending")
    phone.expect_text("See the answer")
    assert server.list_items("/v1/assessments", farm.farmer)[0]["captured_at"] > "2020"
