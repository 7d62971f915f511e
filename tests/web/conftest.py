import pytest
from playwright.sync_api import sync_playwright

from support.browser import BrowserSession, launch_chromium, launch_firefox
from support.media import write_jittered_clip


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def chromium(playwright, tmp_path_factory):
    return launch_chromium(playwright, tmp_path_factory.mktemp("camera"))


@pytest.fixture(scope="module")
def firefox(playwright):
    return launch_firefox(playwright)


@pytest.fixture
def open_session(request, server):
    sessions = []

    def create_session(device="phone", target_server=server, browser_name="chromium", **context_options):
        browser, camera = request.getfixturevalue(browser_name)
        sessions.append(BrowserSession(browser, camera, target_server, device, **context_options))
        return sessions[-1]

    yield create_session
    for session in sessions:
        session.context.close()
        assert session.errors == []


@pytest.fixture(scope="session")
def positive_clip(positive_photo, tmp_path_factory):
    return write_jittered_clip(tmp_path_factory.mktemp("clips") / "signs.mp4", [(positive_photo, 3)])
