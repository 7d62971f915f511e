import io
import re
from datetime import UTC, datetime

import av
import pytest
from playwright.sync_api import expect

from support.browser import INSECURE_HOST

pytestmark = pytest.mark.embedded


def start_camera(session):
    """Open the recorder, and return a handle of its stream."""
    session.get_button("Film 10 seconds").click()
    expect(session.get_button("Start filming")).to_be_enabled()
    return session.page.evaluate_handle("document.querySelector('video').srcObject")


@pytest.mark.parametrize(("browser_name", "device"), [("chromium", "phone"), ("firefox", "desktop")])
def test_recording_is_720p_and_is_assessed(server, farm, open_session, positive_photo, browser_name, device):
    session = open_session(device, browser_name=browser_name).sign_in(farm.farmer)
    session.page.get_by_label("Tag", exact=True).fill("0042")
    session.camera.show_photo(session.page, positive_photo)
    stream = start_camera(session)
    session.check_page("recorder-ready")
    earliest_time = datetime.now(UTC).replace(microsecond=0)
    session.get_button("Start filming").click()
    expect(session.page.get_by_role("timer")).to_have_text(re.compile("^[1-6]$"))
    latest_time = datetime.now(UTC)
    session.save_screenshot("recorder-filming")
    session.page.evaluate("document.querySelector('.shutter')?.click()")  # On a slow machine it has finished.
    expect(session.page.get_by_role("heading", name="Signs of pain", exact=True).first).to_be_visible()

    assert stream.evaluate("(stream) => stream.active") is False
    [record] = server.list_items("/v1/assessments", farm.farmer)
    assert record["animal"] == "0042"
    assert earliest_time <= datetime.fromisoformat(record["captured_at"]) <= latest_time
    with av.open(io.BytesIO(server.get(f"/v1/assessments/{record['id']}/media", farm.farmer).content)) as container:
        frame = next(container.decode(video=0))
        assert (len(container.streams), frame.width, frame.height) == (1, 1280, 720)


def test_cancelled_or_interrupted_recording_releases_camera_and_sends_nothing(
    server, farm, open_session, positive_photo
):
    phone = open_session().sign_in(farm.farmer)
    phone.camera.show_photo(phone.page, positive_photo)
    for script in (
        "document.querySelector('.recorder-actions button').click()",
        "document.dispatchEvent(new Event('visibilitychange'))",
        "location.hash = '#/sending'",
    ):
        stream = start_camera(phone)
        phone.get_button("Start filming").click()
        phone.page.evaluate(script)
        expect(phone.page.get_by_role("dialog")).to_have_count(0)
        phone.page.wait_for_function("(stream) => !stream.active", arg=stream)
        expect(phone.page.get_by_text("Filming was interrupted")).to_have_count(int("visibilitychange" in script))
    phone.expect_text("Nothing is waiting")
    assert server.list_items("/v1/assessments", farm.farmer) == []


@pytest.mark.parametrize("cause", ["denied", "insecure"])
def test_unavailable_camera_falls_back_to_file_input(farm, open_session, photo, positive_photo, cause):
    phone = open_session().sign_in(farm.farmer, INSECURE_HOST if cause == "insecure" else "127.0.0.1")
    if cause == "denied":
        phone.camera.show_photo(phone.page, positive_photo)
        phone.context.clear_permissions()
        phone.get_button("Film 10 seconds").click()
    phone.expect_text("not allowed to use the camera" if cause == "denied" else "needs HTTPS")
    phone.check_page(f"camera-{cause}")
    phone.page.get_by_label("Use the phone's camera").set_input_files(photo)
    phone.expect_text("No face was found")
