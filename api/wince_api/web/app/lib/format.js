// Display labels and formatters. No label may describe an animal as healthy.

import { h } from "./dom.js";

export const VERDICT_LABELS = {
  pain_signs: "Signs of pain",
  no_pain_signs: "No signs of pain seen",
  inconclusive: "Could not tell",
};
const STATUS_LABELS = { ...VERDICT_LABELS, queued: "Waiting", running: "Being assessed", failed: "Not checked" };
export const STATUS_SYMBOLS = {
  pain_signs: "!",
  no_pain_signs: "–",
  inconclusive: "?",
  failed: "×",
  concern: "!",
  under_treatment: "+",
  recheck_due: "↻",
  closed: "–",
};
const BASIS_NOTICES = {
  facial_signs: "Tested on photos of facial signs, not on diagnosed animals.",
  clinical: "Tested on animals that a vet examined, not on every breed or pain.",
};
const MODEL_NOTICES = {
  "cattle 2": "Tested on beef bulls after castration and anaesthesia, and on no dairy cow with a diagnosis.",
};
/** Return one sentence on what the `model` of a result was tested on. */
export const getBasisNotice = (model) => MODEL_NOTICES[`${model.name} ${model.version}`] ?? BASIS_NOTICES[model.basis];

export const renderChip = (status, prefix = "") => h(`span.chip.${status}`, prefix, STATUS_LABELS[status]);
export const capitalize = (text) => text[0].toUpperCase() + text.slice(1);
export const formatRegion = (name) => capitalize(name.replaceAll("_", " "));
export const formatTag = (record) => record.animal ?? "No tag";
export const formatCount = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export function formatTime(time, includeTime = true) {
  const style = { dateStyle: "medium", timeStyle: includeTime ? "short" : undefined };
  return new Date(time).toLocaleString(undefined, style);
}

/** Label region `name`. A low score is not shown for a non-deciding region or a poor image: it is unreliable. */
export function describeRegion({ regions, reasons }, name) {
  const { visible, deciding, score } = regions[name];
  const hasQualityIssue = reasons.some((reason) => reason.code !== "borderline");
  if (!visible && score == null) return "Not in view";
  if (!deciding) return "Not judged";
  if (score == null || (hasQualityIssue && score < 0.3)) return "Unclear";
  return score < 0.15 ? "No sign" : score < 0.3 ? "At most a trace" : score < 0.7 ? "Moderate sign" : "Marked sign";
}

export const OUTCOME_LABELS = {
  recovered: "Recovered",
  no_pain_found: "No pain found",
  sold: "Sold",
  culled: "Culled",
  died: "Died",
  other: "Other",
};
/** The server derives the outcome "overruled", so a form does not offer it. */
export const formatOutcome = (outcome) => OUTCOME_LABELS[outcome] ?? "Overruled by a vet";

const SOURCE_PREFIXES = { examination: "Vet: ", review: "Vet: " };
/** Label the server's effective verdict of `record`, or its status if it has none. */
export const formatVerdict = (record) =>
  `${SOURCE_PREFIXES[record.verdict_source] ?? ""}${STATUS_LABELS[record.effective_verdict ?? record.status] ?? "No result"}`;
export const renderVerdictChip = (record) =>
  h(`span.chip.${record.effective_verdict ?? "unknown"}`, formatVerdict(record));

export const joinDetails = (...parts) => parts.filter(Boolean).join(", ");
export const formatPen = (pen) => pen && (/^pen\b/i.test(pen) ? pen : `pen ${pen}`);
