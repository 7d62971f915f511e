// Saved reviews: verdicts, notes, recheck dates and outcomes.

import { getSession, isVet, sendJson } from "../lib/api.js";
import { formatFarmDate } from "../lib/dates.js";
import { h, renderDisclosure, renderField, renderForm } from "../lib/dom.js";
import { formatOutcome, formatTime, renderChip } from "../lib/format.js";
import { markReadWhenDisplayed } from "../lib/inbox.js";
import { cacheNodes, refreshPage } from "../lib/live.js";

export const NOTE_LABELS = { diagnosis: "Diagnosis", treatment: "Treatment", notes: "Notes" };

function describeAction({ outcome, examined, verdict, recheck_at }) {
  if (outcome) return `closed the case: ${formatOutcome(outcome)}`;
  if (examined) return "examined the animal";
  if (verdict) return "saw the pictures only";
  return recheck_at ? "set the recheck date" : "added a note";
}

function renderReviewCard(review, farm) {
  const { id, verdict, recheck_at, retracted_at } = review;
  const renderLine = (label, text) => text && h("p.user-text", h("b", `${label}: `), text);
  const content = h(
    "div",
    h(
      "div.review-text",
      h(
        "p",
        verdict && [renderChip(verdict), " "],
        h("b", review.person_name ?? "A vet"),
        ` ${describeAction(review)}`,
        h("small", formatTime(review.created_at)),
      ),
      Object.entries(NOTE_LABELS).map(([name, label]) => renderLine(label, review[name])),
      renderLine("Recheck", recheck_at && formatFarmDate(recheck_at, farm)),
    ),
    retracted_at &&
      h(
        "p.user-text",
        h("b", `Retracted by ${review.retracted_by_name ?? "a vet"}, ${formatTime(retracted_at)}`),
        review.retraction_reason && `: ${review.retraction_reason}`,
      ),
  );
  const canRetract = !retracted_at && (isVet(farm) || review.person_id === getSession().me.id);
  return h(
    retracted_at ? "div.review.retracted" : "div.review",
    { "data-review": id },
    markReadWhenDisplayed(content, (item) => item.review_id === id && (item.kind !== "retraction" || !!retracted_at)),
    canRetract && renderRetractionForm(review),
  );
}

function renderRetractionForm({ id, outcome }) {
  const retractReview = ({ reason }) =>
    sendJson("POST", `/reviews/${id}/retract`, { reason: reason.trim() || null }).then(refreshPage);
  return renderDisclosure(
    outcome ? "Reopen the case" : "Retract",
    renderForm(
      retractReview,
      h("p.muted", "This entry stays in the record, struck out, and no longer counts."),
      renderField("Reason (optional)", h("input", { name: "reason", maxlength: 2000 })),
      h("button", outcome ? "Retract the outcome" : "Retract this entry"),
    ),
  );
}

/** Return a function that renders reviews, given oldest first, with the newest on top. */
export function createReviewRenderer(farm) {
  const renderCards = cacheNodes((review) => renderReviewCard(review, farm));
  return (reviews) => renderCards(reviews).reverse();
}
