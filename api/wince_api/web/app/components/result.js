// A result on one screen: the verdict, the evidence and the advice.

import { buildQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { describeRegion, formatRegion, formatVerdict, renderChip, STATUS_SYMBOLS } from "../lib/format.js";
import { markReadWhenDisplayed } from "../lib/inbox.js";

const VERDICT_STRIP_HEIGHT_PX = 44; // `STRIP_HEIGHT_PX` in wince/overlay/drawing.py
const SOURCE_DESCRIPTIONS = {
  examination: "From an examination. ",
  review: "From the pictures. ",
  rescore: "Found by another model version. ",
};
const NEXT_STEPS = {
  pain_signs: "Look the animal over now, and speak to your vet.",
  no_pain_signs: "Keep watching it. A calm face does not rule out pain.",
  inconclusive: "Film it again, and look the animal over if it worries you.",
};

export const renderRetakeLink = ({ farm, animal, species }) =>
  h("a.button.primary", { href: `#/film${buildQuery({ farm, animal, species })}` }, "Film again");

export const renderBanner = (status, text) =>
  h(`h2.banner.${status}`, h("span", { "aria-hidden": "true" }, STATUS_SYMBOLS[status]), text);

/** The banner of the server's effective verdict, and its source. */
export function renderVerdict(record) {
  const { id, result, error, effective_verdict: verdict, verdict_source: source } = record;
  const isServerFault = ["worker_failed", "unknown_species"].includes(error?.code);
  const banner = verdict
    ? renderBanner(verdict, formatVerdict(record))
    : renderBanner("failed", isServerFault ? "Wince failed" : "Unreadable file");
  const announcesVerdict = (item) =>
    item.assessment_id === id && ["result", "alert"].includes(item.kind) && item.verdict === verdict;
  const modelChip = result && result.verdict !== verdict && renderChip(result.verdict, "Wince had said: ");
  return [
    markReadWhenDisplayed(banner, announcesVerdict),
    source in SOURCE_DESCRIPTIONS && h("p.muted", SOURCE_DESCRIPTIONS[source], modelChip),
  ];
}

/** The model's advice applies only while its verdict is the effective one. */
export function renderAdvice(record) {
  const { result, error, effective_verdict: verdict, verdict_source: source } = record;
  return [
    error && h("p", error.message),
    h(
      "p.advice",
      !verdict
        ? "The animal has not been checked, so this does not rule out pain."
        : source === "model"
          ? result.advice
          : source !== "examination" && NEXT_STEPS[verdict],
    ),
    [null, "inconclusive"].includes(verdict) && renderRetakeLink(record),
  ];
}

/** Hide the strip with the model's verdict at the top of an overlay image or video of the given size. */
export function cropVerdictStrip(element, widthPx, heightPx) {
  element.style.setProperty("--aspect-ratio", widthPx / (heightPx - VERDICT_STRIP_HEIGHT_PX));
  element.classList.add("cropped");
}

export function renderOverlay({ "overlay.jpg": src }) {
  const alt = "The most telling frame, with the points that were found on the face";
  const onload = ({ target }) => cropVerdictStrip(target, target.naturalWidth, target.naturalHeight);
  const content = src ? renderZoomable(h("img", { src, alt, onload })) : h("p", "The pictures need a better signal.");
  return h("div.overlay", content);
}

/** `kind` is "regions" or "heat". */
export function renderRegions(result, links, kind = "regions") {
  const tiles = Object.keys(result.regions).map((name) => {
    const src = links[`${kind}/${name}.jpg`];
    const image = src ? renderZoomable(h("img", { src, alt: `The ${name}` })) : h("span.blank");
    return h("li", image, h("b", formatRegion(name)), h("span", describeRegion(result, name)));
  });
  return result.face && h(`ul.regions.kind-${kind}`, tiles);
}

function renderZoomable(image) {
  const onclick = () => {
    const dialog = h(
      "dialog",
      { onclick: () => dialog.close(), onclose: () => dialog.remove(), "aria-label": image.alt },
      image.cloneNode(),
      h("button", "Close"),
    );
    document.querySelector("main").appendChild(dialog).showModal();
  };
  return h("button.zoom", { onclick }, image);
}
