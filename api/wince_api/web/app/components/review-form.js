// The form in which a vet records a verdict, an examination or a note.

import { persistDraft } from "../lib/api.js";
import { computeRecheckTime, getFarmDate } from "../lib/dates.js";
import { h, renderChoice, renderField, renderForm, setChildren, submitForm } from "../lib/dom.js";
import { formatTime, VERDICT_LABELS } from "../lib/format.js";
import { postOnce } from "../lib/idempotency.js";
import { refreshPage } from "../lib/live.js";
import { NOTE_LABELS } from "./reviews.js";

const DAY_MS = 86_400_000;
const NO_VERDICT = "none";
const VERDICT_CHOICES = { ...VERDICT_LABELS, [NO_VERDICT]: "No verdict, only a note" };

export const renderRecheckField = (label, farm, attributes) =>
  renderField(
    label,
    h("input", { type: "date", name: "recheck", min: getFarmDate(Date.now() + DAY_MS, farm), ...attributes }),
  );

const renderShortcutChoice = (key, label, attributes) =>
  renderChoice([label, h("kbd", { "aria-hidden": "true" }, key)], { ...attributes, "aria-keyshortcuts": key });

/**
 * `getTarget` returns the current `{assessmentId, reviews, hasConfirmedPain}`. The draft is stored under `draftName`.
 * With `isExamination`, any verdict is recorded as the result of an examination.
 */
export function renderReviewForm({ draftName, farm, getTarget, isExamination = false }, signal) {
  const status = h("p.confirmation", { role: "status" });
  const buildReview = ({ verdict, examined, independent, recheck, ...notes }) => ({
    verdict: verdict === NO_VERDICT ? null : verdict,
    examined: isExamination ? verdict !== NO_VERDICT : !!examined,
    saw_verdict_first: !independent,
    recheck_at: recheck ? computeRecheckTime(recheck, farm) : null,
    ...Object.fromEntries(Object.entries(notes).map(([name, text]) => [name, text.trim() || null])),
  });
  const saveReview = async (values) => {
    setChildren(status);
    const [review, { assessmentId, reviews, hasConfirmedPain }] = [buildReview(values), getTarget()];
    if (!["verdict", "recheck_at", ...Object.keys(NOTE_LABELS)].some((name) => review[name]))
      throw new Error("Choose a verdict, or write a note.");
    // A recovery must not replace the verdict of the capture in which an earlier examination found pain.
    if (hasConfirmedPain && review.verdict === "no_pain_signs")
      Object.assign(review, { verdict: null, outcome: review.treatment || review.recheck_at ? null : "recovered" });
    const savedReview = await postOnce(draftName, `/assessments/${assessmentId}/reviews`, review).catch((error) => {
      refreshPage(); // The review may have been saved nevertheless.
      throw error;
    });
    deleteDraft();
    form.reset();
    await refreshPage();
    const isReplay = reviews?.some(({ id }) => id === savedReview.id);
    const replayMessage = `This was already saved on ${formatTime(savedReview.created_at)}, and was not added again.`;
    setChildren(status, isReplay ? replayMessage : "Saved.");
  };
  const verdictChoices = Object.entries(VERDICT_CHOICES).map(([value, label], index) =>
    renderShortcutChoice(`${index + 1}`, label, { type: "radio", name: "verdict", value, required: true }),
  );
  const form = renderForm(
    saveReview,
    h("fieldset", h("legend", isExamination ? "What the examination showed" : "Your verdict"), verdictChoices),
    !isExamination && [
      renderShortcutChoice("E", "I examined the animal", { type: "checkbox", name: "examined" }),
      renderChoice("I judged before I knew Wince's verdict", { type: "checkbox", name: "independent" }),
    ],
    Object.entries(NOTE_LABELS).map(([name, label]) =>
      renderField(label, h("textarea", { name, rows: 1, maxlength: 2000 })),
    ),
    renderRecheckField(["Recheck on", h("small", "If empty, three days after an examination with a treatment")], farm),
    h("button.primary", isExamination ? "Save" : "Save the review", h("kbd", { "aria-hidden": "true" }, "Ctrl+Enter")),
    status,
  );
  const deleteDraft = persistDraft(draftName, [...form.querySelectorAll("input, textarea")]);
  form.addEventListener("input", () => setChildren(status));
  addEventListener("keydown", (event) => handleShortcut(event, form), { signal });
  return form;
}

function handleShortcut(event, form) {
  const container = event.target.closest("form, details, dialog");
  if (!form.isConnected || (container && container !== form)) return; // The key belongs to another control.
  const hasModifier = event.ctrlKey || event.metaKey;
  // Inside the form, `renderForm` handles Ctrl+Enter.
  if (hasModifier && event.key === "Enter" && !container) return submitForm(form);
  if (hasModifier || event.altKey || event.target.matches("textarea, select, [type=date]")) return;
  const control = [...form.elements].find(
    (element) => element.getAttribute("aria-keyshortcuts") === event.key.toUpperCase(),
  );
  control?.focus();
  control?.click();
}
