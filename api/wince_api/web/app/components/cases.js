// A case's state, alert and facts, as the case, assessment and animal pages show them.

import { isVet, sendJson } from "../lib/api.js";
import { formatFarmDate } from "../lib/dates.js";
import { h, renderActionButton, renderFacts } from "../lib/dom.js";
import { formatOutcome, formatTime } from "../lib/format.js";
import { markReadWhenDisplayed } from "../lib/inbox.js";
import { refreshPage } from "../lib/live.js";
import { renderBanner, renderRetakeLink } from "./result.js";

/** Maps a cause to its style and label. */
const CAUSES = {
  pain_signs: ["pain_signs", "Signs of pain"],
  concern: ["concern", "Farmer's concern"],
  recheck_due: ["recheck_due", "Recheck due"],
  rise_over_baseline: ["concern", "Above its baseline"],
  repeated_inconclusive: ["inconclusive", "Twice unclear"],
};

const renderLabelChip = ([style, label]) => h(`span.chip.${style}`, label);
export const renderCauseChips = (causes) => causes.map((cause) => renderLabelChip(CAUSES[cause]));

/** Return the style and label of the state of `animalCase`. */
function describeState({ state, outcome, is_recheck_due, causes }) {
  if (state === "closed") return ["closed", `Closed: ${formatOutcome(outcome)}`];
  if (state === "under_treatment") return is_recheck_due ? CAUSES.recheck_due : ["under_treatment", "Under treatment"];
  const [style, label] = CAUSES[causes[0] ?? "concern"];
  return [style, `Open case: ${label}`];
}

export const renderStateChip = (animalCase) => renderLabelChip(describeState(animalCase));

export function renderStateBanner(animalCase) {
  const isAnnouncedRecheck = (item) =>
    item.kind === "recheck_due" && item.case_id === animalCase.id && animalCase.is_recheck_due;
  return markReadWhenDisplayed(renderBanner(...describeState(animalCase)), isAnnouncedRecheck);
}

function describeNextStep({ farm, state, needs_examination, is_recheck_due, needs_filming }) {
  if (state === "closed") return null;
  if (needs_examination) return "No vet has examined it since this was seen.";
  if (needs_filming) return isVet(farm) ? "The farm has been asked to film it again." : "Film it again for the vet.";
  if (is_recheck_due) return "It has been filmed again. The case waits for a new recheck date or an outcome.";
  return state === "open" && "It has been examined, and no treatment is recorded.";
}

export function renderAlert({ alert_id }) {
  const acknowledgeAlert = () => sendJson("POST", `/alerts/${alert_id}/acknowledge`).then(refreshPage);
  if (!alert_id) return null;
  const node = h(
    "div.alert",
    h("p", h("b", "Unanswered alert"), h("small", "Acknowledge it to tell the others that you have seen it.")),
    renderActionButton("Acknowledge", acknowledgeAlert),
  );
  return markReadWhenDisplayed(node, (item) => item.alert_id === alert_id);
}

/** The next step, the alert and the facts of `animalCase`. */
export function renderCaseSummary(animalCase) {
  const { farm, opened_at, concern, diagnosis, treatment, recheck_at, closed_at } = animalCase;
  const nextStep = describeNextStep(animalCase);
  return [
    nextStep && h("p.next-step", nextStep),
    animalCase.needs_filming && h("div.actions", renderRetakeLink(animalCase)),
    renderAlert(animalCase),
    renderFacts({
      Opened: formatTime(opened_at),
      Concern: concern,
      Diagnosis: diagnosis,
      Treatment: treatment,
      Recheck: !closed_at && recheck_at && formatFarmDate(recheck_at, farm),
      Closed: closed_at && formatTime(closed_at),
    }),
  ];
}

export const renderCaseLink = ({ id }) => h("div.actions", h("a.button", { href: `#/cases/${id}` }, "Open the case"));
