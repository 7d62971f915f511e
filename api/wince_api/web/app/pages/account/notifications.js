// The settings for push notifications, email and webhooks.

import { getJson, sendJson } from "../../lib/api.js";
import { h, renderActionButton, renderAsync, renderField, renderForm, setChildren } from "../../lib/dom.js";
import { disablePush, enablePush, getPushSubscription, isPushSupported } from "../../lib/push.js";

const SUSPENSION_LABELS = {
  owner_removed: "Suspended, because the person who added it has left the farm",
  gone: "Suspended, because the receiver answered 410 Gone",
};

export function renderPushSettings() {
  if (!isPushSupported())
    return h(
      "p.muted",
      "This browser cannot show notifications. They need HTTPS, and on an iPhone, Wince on the home screen.",
    );
  const node = h("div");
  const updateNode = async () => {
    const isEnabled = !!(await getPushSubscription());
    const togglePush = () => (isEnabled ? disablePush() : enablePush()).then(updateNode);
    return setChildren(
      node,
      h("p", `Notifications are ${isEnabled ? "on" : "off"} on this device.`),
      renderActionButton(`Turn ${isEnabled ? "off" : "on"} notifications`, togglePush),
    );
  };
  return renderAsync(updateNode);
}

export const renderEmailSettings = (farmPath) =>
  renderAsync(async () => {
    const { email, can_send } = await getJson(`${farmPath}/alert-email`);
    if (!can_send) return h("p.muted", "This server is not set up to send email. Ask whoever runs it.");
    const status = h("p.confirmation", { role: "status" });
    const saveEmail = async ({ address }) => {
      setChildren(status);
      await sendJson("PUT", `${farmPath}/alert-email`, { email: address || null });
      setChildren(status, address ? `Email goes to ${address}.` : "Email is off.");
    };
    return renderForm(
      saveEmail,
      renderField(
        ["Your email address", h("small", "For alerts, replies and due rechecks. Leave it empty for none.")],
        h("input", { type: "email", name: "address", value: email, maxlength: 254 }),
      ),
      h("button", "Save the address"),
      status,
    );
  });

export function renderWebhookSettings(farmPath) {
  const [path, list, secretOutput] = [`${farmPath}/webhooks`, h("ul.members"), h("div", { role: "status" })];
  const renderWebhook = ({ id, url, suspended_reason }) =>
    h(
      "li.title-row",
      h("span", url, h("small", SUSPENSION_LABELS[suspended_reason])),
      h(
        "div.actions",
        suspended_reason &&
          renderActionButton("Resume", () => sendJson("POST", `${path}/${id}/resume`).then(updateList)),
        renderActionButton(
          "Remove",
          () => confirm(`Remove ${url}?`) && sendJson("DELETE", `${path}/${id}`).then(updateList),
        ),
      ),
    );
  const updateList = async () => setChildren(list, (await getJson(path)).items.map(renderWebhook));
  const addWebhook = async (values) => {
    const { secret } = await sendJson("POST", path, values);
    setChildren(secretOutput, h("p", "Its signing secret is shown only now: ", h("code", secret)));
    form.reset();
    await updateList();
  };
  const form = renderForm(
    addWebhook,
    renderField("An address that receives each alert", h("input", { type: "url", name: "url", required: true })),
    h("button", "Add the webhook"),
  );
  return [renderAsync(updateList), form, secretOutput];
}
