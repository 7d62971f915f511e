"""Drive the web app in Chromium or Firefox.

Set WINCE_TEST_SCREENSHOTS to a directory to save a screenshot of each state.
"""

import os
from pathlib import Path

from playwright.sync_api import expect

from support.camera import CanvasCamera, FileCamera
from support.commands import require_program
from support.paths import REPOSITORY_ROOT

AXE_SCRIPT = REPOSITORY_ROOT / ".tools/npm/node_modules/axe-core/axe.min.js"
DEVICES = {
    "phone": {"viewport": {"width": 390, "height": 664}, "is_mobile": True, "has_touch": True},
    "desktop": {"viewport": {"width": 1366, "height": 800}},
}
INSECURE_HOST = "barn.test"  # Chromium maps it to loopback, but does not treat it as a secure context.
LOCAL_URL_PREFIXES = ("http://127.0.0.1:", f"http://{INSECURE_HOST}:", "data:", "blob:")
CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1",
]
FIREFOX_PREFERENCES = {
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
    # The rest turn off the background connections that Playwright's profile leaves on.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "browser.region.network.url": "",
    "extensions.systemAddon.update.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
expect.set_options(timeout=90_000)  # A clip on a CPU, through TorchServe, can take 30 s.


def launch_chromium(playwright, camera_directory):
    """Return the browser and its fake camera."""
    camera = FileCamera(camera_directory)
    arguments = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera.feed_path}"]
    executable = require_program("chromium")
    return playwright.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS + arguments), camera


def launch_firefox(playwright):
    """Return the system's Firefox, driven over WebDriver BiDi, and its fake camera."""
    browser = playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=require_program("firefox-esr"),
        firefox_user_prefs=FIREFOX_PREFERENCES,
        # A release build ignores `services.settings.server` without this variable.
        env=os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
    )
    return browser, CanvasCamera()


class BrowserSession:
    """One user's browser context. `errors` collects script errors, CSP violations and requests to other hosts."""

    def __init__(self, browser, camera, server, device, **context_options):
        self.camera, self.server, self.device, self.errors = camera, server, device, []
        self.browser_name = browser.browser_type.name
        options = DEVICES[device] | {"permissions": ["camera"]}
        if self.browser_name == "firefox":  # It has no mobile emulation.
            options = {"viewport": options["viewport"]}
        self.context = browser.new_context(**options | context_options, locale="en-GB", timezone_id="Europe/Berlin")
        self.page = page = self.context.new_page()
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda line: "Content Security" in line.text and self.errors.append(line.text))
        page.on(
            "request", lambda request: request.url.startswith(LOCAL_URL_PREFIXES) or self.errors.append(request.url)
        )

    def sign_in(self, key, host="127.0.0.1"):
        link = self.server.request("POST", "/v1/sign-in-links", key, json={"origin": self.server.address}).json()
        self.page.goto(link["url"].replace("127.0.0.1", host))
        expect(self.get_link("Account")).to_be_visible()
        return self

    def open_route(self, route):
        self.page.goto(f"{self.server.address}/#/{route}")

    def get_link(self, name):
        return self.page.get_by_role("link", name=name).first

    def get_button(self, name):
        return self.page.get_by_role("button", name=name).first

    def expect_text(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    def submit_capture(self, path, tag="", concern=""):
        self.page.get_by_label("Tag", exact=True).fill(tag)
        self.page.get_by_label("Anything worrying you").fill(concern)
        self.page.get_by_label("Pick a file").set_input_files(path)

    def record_capture(self, photo, tag=None, concern=None):
        """On the capture page, film `photo` until the countdown ends. A field that is None keeps its value."""
        if tag is not None:
            self.page.get_by_label("Tag", exact=True).fill(tag)
        if concern is not None:
            self.page.get_by_label("Anything worrying you").fill(concern)
        self.camera.show_photo(self.page, photo)
        self.get_button("Film 10 seconds").click()
        self.get_button("Start filming").click()
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def save_screenshot(self, name):
        if directory := os.environ.get("WINCE_TEST_SCREENSHOTS"):
            prefix = self.device if self.browser_name == "chromium" else f"{self.browser_name}-{self.device}"
            path = Path(directory, f"{prefix}-{name}.png")
            error_count = len(self.errors)
            self.page.screenshot(path=path, full_page=self.device == "desktop")
            del self.errors[error_count:]  # Playwright injects a style, which Firefox reports as a CSP violation.

    def check_page(self, name, wait_for_load=True):
        """Assert that the page is accessible, its images decode, and it has no horizontal overflow."""
        page = self.page
        if wait_for_load:
            expect(page.locator(".loading")).to_have_count(0)
        page.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
        self.save_screenshot(name)
        assert page.evaluate("document.documentElement.scrollWidth") <= DEVICES[self.device]["viewport"]["width"], name
        if not AXE_SCRIPT.exists():
            return  # `test_axe_is_installed` reports it.
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE_SCRIPT.read_text())
        violations = page.evaluate("axe.run({resultTypes: ['violations']}).then((results) => results.violations)")
        serious = [violation for violation in violations if violation["impact"] in ("serious", "critical")]
        assert [(violation["id"], violation["nodes"][0]["html"]) for violation in serious] == []
