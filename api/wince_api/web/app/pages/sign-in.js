import { fetchSession, getSession, localStore, sendJson } from "../lib/api.js";
import { h, reloadPage, renderActionButton, renderField, renderForm, submitForm } from "../lib/dom.js";
import { countCaptures } from "../lib/outbox.js";
import { formatCount } from "../lib/format.js";
import { renewPushSubscription } from "../lib/push.js";

export const SIGN_IN_PREFIX = "#sign-in=";

let redeemedLink; // A link is single-use, so its key is kept in case the following requests fail.

async function signIn(text) {
  const [, code] = text.trim().split(SIGN_IN_PREFIX);
  if (!code && !/^wince_[\w-]+$/.test(text.trim())) throw new Error("That is neither a sign-in link nor a key.");
  if (code && redeemedLink?.code !== code)
    redeemedLink = { code, ...(await sendJson("POST", "/sign-ins", { code }, { key: null })) };
  const session = await fetchSession(code ? redeemedLink.key : text.trim()).catch((error) => {
    throw error.status === 401 ? new Error("That key is not valid. Ask for a new one.") : error;
  });
  localStorage.clear();
  localStore.set("session", { ...session, keyId: code && redeemedLink.id });
  renewPushSubscription().catch(() => {});
  if (location.hash.startsWith(SIGN_IN_PREFIX)) history.replaceState(null, "", "#/");
  reloadPage();
}

export function renderSignInPage() {
  const link = location.hash.startsWith(SIGN_IN_PREFIX) ? location.href : "";
  if (link && getSession()) {
    // Require confirmation: a stranger's link would redirect this user's captures to the stranger's farm.
    return h(
      "section.card.narrow",
      h("h1", "Use this sign-in link?"),
      h("p", "This phone is already signed in. The link may be for another person or farm."),
      h(
        "div.actions",
        renderActionButton("Use the link", () => signIn(link)),
        h("a.button.primary", { href: "#/" }, "Stay as I am"),
      ),
    );
  }
  const input = h("input", { name: "text", value: link, required: true, autocomplete: "off", autocapitalize: "none" });
  const signInForm = renderForm(
    ({ text }) => signIn(text),
    renderField("Sign-in link or key", input),
    h("button.primary", "Sign in"),
  );
  if (link) setTimeout(() => submitForm(signInForm));
  return h(
    "section.card.narrow",
    h("h1", "Sign in"),
    h("p.error", localStore.get("signed-out")),
    countCaptures() > 0 &&
      h(
        "p.error",
        `${formatCount(countCaptures(), "capture")} on this phone will be sent once someone of the same farm signs in.`,
      ),
    h(
      "p",
      "Wince looks for signs of pain in an animal's face. Scan the QR code that your farm's admin shows, or paste your link here.",
    ),
    signInForm,
  );
}
