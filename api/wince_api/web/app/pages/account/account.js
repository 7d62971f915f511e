// User and farm settings.

import { clearSession, getJson, getSession, isVet, renewSession, sendJson } from "../../lib/api.js";
import {
  h,
  reloadPage,
  renderActionButton,
  renderAsync,
  renderChoice,
  renderDisclosure,
  renderField,
  renderForm,
  renderSelect,
  setChildren,
} from "../../lib/dom.js";
import { listPendingCaptures } from "../../lib/outbox.js";
import { capitalize, formatTime } from "../../lib/format.js";
import { disablePush } from "../../lib/push.js";
import { renderEmailSettings, renderPushSettings, renderWebhookSettings } from "./notifications.js";

export async function renderAccountPage() {
  await renewSession().catch(() => {}); // Signing out must work offline.
  const { me, farms, keyId } = getSession();
  const saveName = ({ name }) => sendJson("PATCH", "/me", { name }).then(reloadPage);
  const signOut = async () => {
    if (
      listPendingCaptures().length &&
      !confirm("Captures are still waiting. They stay on this phone until someone of their farm signs in. Sign out?")
    )
      return;
    await disablePush().catch(() => {});
    const revocationError = keyId && (await sendJson("DELETE", `/keys/${keyId}`).catch((error) => error));
    clearSession(
      revocationError &&
        "You are signed out. With no signal the key could not be revoked, but this phone has forgotten it.",
    );
  };
  return h(
    "div.narrow",
    h("h1", "Account"),
    h(
      "section.card",
      h("h2", "You"),
      renderForm(
        saveName,
        renderField("Your name", h("input", { name: "name", value: me.name, required: true, maxlength: 200 })),
        h("button", "Save the name"),
      ),
      isVet() && h("p.muted", "A farmer adds you as their vet with this id: ", h("code", me.id)),
      renderLinkForm("/sign-in-links", h("button", "Sign in on another device")),
      renderActionButton("Sign out", signOut),
    ),
    h("section.card", h("h2", "Notifications"), renderPushSettings()),
    farms.map(renderFarmCard),
  );
}

function renderLinkForm(path, ...content) {
  const output = h("div.link", { "aria-live": "polite" });
  const createLink = async (values) => {
    const { url, qr, expires_at } = await sendJson("POST", path, { ...values, origin: location.origin });
    setChildren(
      output,
      h("img", { src: qr, alt: "A QR code of the link" }),
      h("code", url),
      h("p.muted", `It works once, until ${formatTime(expires_at)}.`),
    );
  };
  return [renderForm(createLink, content), output];
}

function renderTimeZoneForm(farmPath, timeZone) {
  const selectedZone = timeZone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zones = [...new Set([selectedZone, "UTC", ...Intl.supportedValuesOf("timeZone")])].sort();
  return renderForm(
    (values) => sendJson("PATCH", farmPath, values).then(reloadPage),
    renderField(
      ["The farm's time zone", h("small", "For recheck dates, the report's weeks and the times in email")],
      renderSelect(
        "time_zone",
        zones.map((zone) => [zone, zone.replaceAll("_", " ")]),
        selectedZone,
      ),
    ),
    h("button", "Save the time zone"),
  );
}

function renderFarmCard({ id, name, role, shares_for_training, time_zone }) {
  const path = `/farms/${id}`;
  const renderMember = (member) => {
    const removeMember = () =>
      confirm(`End ${member.name ?? "this person"}'s access?`) &&
      sendJson("DELETE", `${path}/members/${member.id}`).then(reloadPage);
    const canRemove =
      member.id !== getSession().me.id && (role === "admin" || (role === "farmer" && member.role === "vet"));
    return h(
      "li.title-row",
      h("span", member.name ?? "No name", h("small", capitalize(member.role))),
      canRemove && renderActionButton("Remove", removeMember),
    );
  };
  const addVet = ({ vet }) =>
    sendJson("PUT", `${path}/members/${encodeURIComponent(vet.trim())}`, { role: "vet" }).then(reloadPage);
  const saveConsent = ({ agreed }) =>
    sendJson("PUT", `${path}/training-consent`, { shares_for_training: !!agreed }).then(reloadPage);
  return h(
    "section.card",
    h("h2", name),
    renderAsync(async () => h("ul.members", (await getJson(`${path}/members`)).items.map(renderMember))),
    renderDisclosure("Email", renderEmailSettings(path)),
    role === "admin" &&
      renderDisclosure(
        "Invite someone",
        renderLinkForm(
          `${path}/invitations`,
          renderField("Their name", h("input", { name: "name", required: true, maxlength: 200 })),
          renderField(
            "Role",
            renderSelect(
              "role",
              ["farmer", "vet", "admin"].map((option) => [option, capitalize(option)]),
            ),
          ),
          h("button", "Make a link"),
        ),
      ),
    role !== "vet" && [
      renderDisclosure(`Time zone: ${time_zone ?? "not set"}`, renderTimeZoneForm(path, time_zone)),
      renderDisclosure("Webhooks", renderWebhookSettings(path)),
      renderDisclosure(
        "Add a vet who already uses Wince",
        renderForm(
          addVet,
          renderField("The vet's id", h("input", { name: "vet", required: true })),
          h("button", "Add the vet"),
        ),
      ),
      renderDisclosure(
        `Training: ${shares_for_training ? "shared" : "not shared"}`,
        renderForm(
          saveConsent,
          renderChoice("Whoever runs this server may use our reviewed captures to train a better model", {
            type: "checkbox",
            name: "agreed",
            checked: shares_for_training,
          }),
          h("button", "Save"),
        ),
      ),
    ],
  );
}
