// The outbox page, and the notice that links to it.

import { openEditor } from "../capture/editor.js";
import { getMedia, readBlob } from "../capture/store.js";
import { ApiError, getSession } from "../lib/api.js";
import { downloadBlob, h, renderActionButton, renderEmptyState, setChildren } from "../lib/dom.js";
import { capitalize, formatCount, formatTime } from "../lib/format.js";
import { listRecentAnimals } from "../lib/herd.js";
import * as outbox from "../lib/outbox.js";

const countOtherCaptures = () => outbox.countCaptures() - outbox.listPendingCaptures().length;
const isRejected = (capture) => Boolean(outbox.getUploadStatus(capture.id).isRejected);

/** With a capture `id`, redirects to its assessment once the upload finishes. */
export function renderUploadsPage(id, _, signal) {
  const list = h("div");
  let renderedKey;
  const updateList = () => {
    const pending = outbox.listPendingCaptures().reverse();
    const deliveries = outbox.listDeliveries().filter((entry) => !pending.some((capture) => capture.id === entry.id));
    const delivery = deliveries.find((entry) => entry.id === id);
    // An open editor must stay, to report that its changes came too late.
    if (delivery && !document.querySelector("dialog.editor"))
      return location.replace(`#/assessments/${delivery.assessment}`);
    // Do not re-render for progress alone: that would replace a button during a tap.
    const renderKey = JSON.stringify([
      pending.map((capture) => [capture.id, capture.fields, isRejected(capture)]),
      [deliveries, countOtherCaptures(), outbox.isOutboxReadable()],
    ]);
    if (renderKey !== renderedKey)
      setChildren(
        list,
        pending.map((capture) => renderPendingCard(capture, signal)),
        renderSummary(),
        deliveries.length > 0 && renderDeliveries(deliveries),
      );
    renderedKey = renderKey;
    list.querySelectorAll(".progress").forEach((node, index) => setChildren(node, renderProgress(pending[index])));
  };
  outbox.outboxEvents.addEventListener("change", updateList, { signal });
  updateList();
  return h(
    "section.narrow.outbox",
    h("h1", "Your captures"),
    list,
    h("a.button.wide", { href: "#/film" }, "Check another animal"),
  );
}

export function renderUploadNotice() {
  const [pending, otherCount] = [outbox.listPendingCaptures(), countOtherCaptures()];
  const rejectedCount = pending.filter(isRejected).length;
  const text = [
    rejectedCount && `${formatCount(rejectedCount, "capture")} not sent`,
    pending.length > rejectedCount && `${formatCount(pending.length - rejectedCount, "capture")} waiting to be sent`,
    otherCount && `${formatCount(otherCount, "capture")} of another farm not sent`,
  ].filter(Boolean);
  return text.length > 0 && !location.hash.startsWith("#/sending") && h("a", { href: "#/sending" }, text.join(". "));
}

/** The details of another farm's captures are private, so only their count is shown. */
function renderSummary() {
  if (!outbox.isOutboxReadable())
    return h("p.card.error", "This phone's storage cannot be read, so captures may be waiting. Reopen Wince.");
  if (countOtherCaptures())
    return h(
      "div.card",
      h("h2", `${formatCount(countOtherCaptures(), "capture")} of another farm not sent`),
      h("p", "Someone of that farm must sign in on this phone. Please tell whoever used it before you."),
    );
  return !outbox.countCaptures() && renderEmptyState("Nothing is waiting", "This phone has no capture left to send.");
}

function renderDeliveries(deliveries) {
  const renderRow = ({ assessment, time }) => {
    const tag = listRecentAnimals().find((entry) => entry.assessment === assessment)?.animal;
    const summary = h("span", h("b", tag || "A capture"), h("small", formatTime(time)));
    return h("li", h("a", { href: `#/assessments/${assessment}` }, summary, h("u", "See the answer")));
  };
  return [h("h2", "Sent lately"), h("ul.rows", deliveries.map(renderRow))];
}

function describeError(error) {
  if (!(error instanceof ApiError)) return "The file cannot be read from this phone. If that lasts, film again.";
  if (error.code) return error.message;
  if (!error.status) return "Waiting for a signal. If this Wi-Fi has a login page, sign in to it.";
  return `The network answered in place of Wince (${error.status}). If this Wi-Fi has a login page, sign in to it.`;
}

function describeStorage({ isUnsaved }) {
  if (isUnsaved) return h("p.error", "This phone cannot keep it. Leave Wince open until it has gone, or save a copy.");
  return h(
    "p.muted",
    "It is kept on this phone, and goes by itself while Wince is open. ",
    // The property exists only on iOS, and is true for an app on the home screen.
    navigator.standalone === false && "Safari deletes it if you do not open Wince for seven days. ",
    "If the animal worries you, do not wait for it.",
  );
}

function renderProgress(capture) {
  const { sentBytes, error, isRejected } = outbox.getUploadStatus(capture.id);
  const { size } = getMedia(capture);
  if (isRejected) return [h("p.error", error.message), capture.isUnsaved && describeStorage(capture)];
  const formatMegabytes = (bytes) => (bytes / 1e6).toFixed(1);
  const progressText =
    sentBytes == null ? "Waiting to be sent." : `Sending: ${formatMegabytes(sentBytes)} of ${formatMegabytes(size)} MB`;
  return [
    h("progress", { max: size, value: sentBytes ?? 0, "aria-label": "Sent so far" }),
    h("p", error ? describeError(error) : progressText),
    describeStorage(capture),
  ];
}

function renderPendingCard(capture, signal) {
  const { id, time, person, fields } = capture;
  const { me, farms } = getSession();
  const farmName = farms.find((farm) => farm.id === fields.farm)?.name;
  const details = [capitalize(fields.species), farmName, formatTime(time), person !== me.id && "by someone else"];
  const saveCopy = async () => downloadBlob(await readBlob(capture), getMedia(capture).name);
  const discardCapture = () =>
    confirm("Discard this capture? It cannot be brought back.") && outbox.discardCapture(capture);
  return h(
    "div.card",
    h("h2", fields.animal || "No tag", h("small", details.filter(Boolean).join(", "))),
    fields.concern && h("p.concern.user-text", fields.concern),
    h("div.progress"),
    h(
      "div.actions",
      isRejected(capture) && h("button.primary", { onclick: () => outbox.retryCapture(id) }, "Try again"),
      h("button", { onclick: () => openEditor(capture, signal) }, "Edit"),
      renderActionButton("Save a copy", saveCopy),
      renderActionButton("Discard", discardCapture),
    ),
  );
}
