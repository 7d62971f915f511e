"""Signing in, and the settings on the account page."""

import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from support.commands import run_wince
from support.server import Server, parse_problem_response
from wince_api.database import tables

pytestmark = pytest.mark.embedded

# A real subscription would contact the browser vendor's push service.
FAKE_PUSH_SERVICE = """
let subscription = null;
PushManager.prototype.getSubscription = async () => subscription;
PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
  window.applicationServerKey = applicationServerKey;
  const encode = (bytes) => new Uint8Array(bytes).toBase64({ alphabet: "base64url", omitPadding: true });
  const { publicKey } = await crypto.subtle.generateKey({ name: "ECDH", namedCurve: "P-256" }, true, ["deriveBits"]);
  const keys = { p256dh: encode(await crypto.subtle.exportKey("raw", publicKey)), auth: encode(16) };
  const endpoint = `https://${location.host}/push`;
  const toJSON = () => ({ endpoint, expirationTime: null, keys });
  return (subscription = { endpoint, toJSON, unsubscribe: async () => (subscription = null) });
};
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A new installation that accepts email addresses and loopback targets. No test here causes a delivery."""
    variables = {"WINCE_SMTP_HOST": "127.0.0.1", "WINCE_SMTP_FROM": "wince@example.org"}
    with Server(tmp_path_factory.mktemp("data"), WINCE_ALLOW_PRIVATE_WEBHOOKS="true", **variables) as server:
        yield server


def test_first_start_prints_sign_in_link_and_admin_invites_users(server, open_session):
    admin, guest = open_session("desktop"), open_session()
    link = re.search(r"http\S+#\S+", server.startup_output)[0]
    admin.page.goto(link)
    admin.get_link("Account").click()
    assert "sign-in=" not in admin.page.url
    admin.page.get_by_text("Invite someone").click()
    admin.page.get_by_label("Their name").fill("Ada")
    admin.get_button("Make a link").click()
    admin.expect_text("It works once")
    admin.check_page("account")
    guest.page.goto(link)
    guest.expect_text("has been used")
    guest.check_page("sign-in")
    guest.page.goto(admin.page.inner_text(".link code"))
    guest.get_link("Account").click()
    expect(guest.page.get_by_label("Your name")).to_have_value("Ada")
    guest.check_page("account")

    options = "--farm", "Elsewhere", "--role", "farmer", "--url", server.address, "--data-dir", server.data_dir
    guest.page.goto(run_wince("keys", "invite", *options).stdout.strip())
    guest.expect_text("already signed in")
    guest.get_link("Stay as I am").click()
    key = guest.page.evaluate("JSON.parse(localStorage.session).key")
    guest.get_link("Account").click()
    guest.get_button("Sign out").click()
    guest.expect_text("paste your link")
    assert parse_problem_response(server.get("/v1/me", key)) == (401, "unauthenticated")


def test_push_is_turned_on_and_off(server, farm, open_session):
    def list_endpoints():
        with server.sessions() as session:
            return list(session.scalars(select(tables.PushSubscription.endpoint)))

    farmer = open_session()
    farmer.context.grant_permissions(["notifications"])
    farmer.page.add_init_script(FAKE_PUSH_SERVICE)
    farmer.sign_in(farm.farmer).get_link("Inbox").click()
    farmer.get_button("Turn on notifications").click()
    farmer.expect_text("Notifications are on")
    assert list_endpoints() == [f"{server.address.replace('http:', 'https:')}/push"]
    assert farmer.page.evaluate("applicationServerKey") == server.get("/v1/push/key").json()["public_key"]
    farmer.get_link("Account").click()
    farmer.expect_text("Your name")
    farmer.get_button("Turn off notifications").click()
    farmer.expect_text("Notifications are off")
    assert list_endpoints() == []


def test_email_time_zone_and_webhooks_are_saved(server, farm, open_session):
    farmer, farm_path = open_session().sign_in(farm.farmer), f"/v1/farms/{farm.name}"
    farmer.get_link("Account").click()
    farmer.page.get_by_text("Time zone: not set").click()
    farmer.page.get_by_label("The farm's time zone").select_option("Europe/Dublin")
    farmer.get_button("Save the time zone").click()
    farmer.expect_text("Time zone: Europe/Dublin")

    farmer.page.get_by_text("Email", exact=True).click()
    farmer.page.get_by_label("Your email address").fill("ada@example.org")
    farmer.get_button("Save the address").click()
    farmer.expect_text("Email goes to ada@example.org")
    assert server.get(f"{farm_path}/alert-email", farm.farmer).json()["email"] == "ada@example.org"

    farmer.page.get_by_text("Webhooks").click()
    farmer.page.get_by_label("An address that receives").fill(f"{server.address}/hook")
    farmer.get_button("Add the webhook").click()
    farmer.expect_text("whsec_")
    farmer.check_page("account-settings")
    farmer.page.on("dialog", lambda dialog: dialog.accept())
    webhook_row = farmer.page.get_by_role("listitem").filter(has_text="/hook")
    webhook_row.get_by_role("button", name="Remove").click()
    expect(webhook_row).to_have_count(0)
    assert server.list_items(f"{farm_path}/webhooks", farm.farmer) == []
