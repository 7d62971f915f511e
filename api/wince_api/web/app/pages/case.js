// A case's page: its state, before and after, the examination form, the recheck date and the outcome.

import { renderCaseSummary, renderStateBanner } from "../components/cases.js";
import { renderEvidence } from "../components/comparison.js";
import { renderRecheckField, renderReviewForm } from "../components/review-form.js";
import { createReviewRenderer } from "../components/reviews.js";
import { formatAnimal, renderAssessmentRow } from "../components/rows.js";
import { getJson, isVet, markVerdictsSeen, sendJson } from "../lib/api.js";
import { computeRecheckTime } from "../lib/dates.js";
import { h, renderCard, renderDisclosure, renderField, renderForm, renderSelect } from "../lib/dom.js";
import { formatPen, joinDetails, OUTCOME_LABELS } from "../lib/format.js";
import { loadLiveData, refreshPage } from "../lib/live.js";

async function fetchCase(id) {
  const { before, after, assessments, reviews, ...animalCase } = await getJson(`/cases/${id}`, { thumbnails: true });
  markVerdictsSeen([before, after, ...assessments].filter(Boolean).map((record) => record.id));
  return { animalCase, before, after, assessments, reviews };
}

/** An examination is filed on the capture that awaits one, or else on the latest capture. */
function selectExaminationTarget({ animalCase, assessments, reviews }) {
  const leadingCapture = assessments.find(({ id }) => id === animalCase.assessment_id);
  const capture = animalCase.needs_examination ? leadingCapture : assessments[0];
  const hasConfirmedPain = capture?.verdict_source === "examination" && capture.effective_verdict === "pain_signs";
  return { assessmentId: capture?.id ?? animalCase.assessment_id, reviews, hasConfirmedPain };
}

export async function renderCasePage(id, _, signal) {
  const source = await loadLiveData(() => fetchCase(id), signal);
  const { animalCase } = source.data;
  const { farm, animal_id } = animalCase;
  const name = animal_id ? h("a", { href: `#/animals/${animal_id}` }, formatAnimal(animalCase)) : "No tag";
  const getTarget = () => selectExaminationTarget(source.data);
  const reviewForm =
    isVet(farm) && renderReviewForm({ draftName: `case ${id}`, farm, getTarget, isExamination: true }, signal);
  const renderReviews = createReviewRenderer(farm);
  const bindSection = (select, renderContent) => source.bind(h("div"), select, renderContent);
  return [
    h("h1", name, h("small", joinDetails(farm, animalCase.species, formatPen(animalCase.pen)))),
    h(
      "div.columns",
      h(
        "div",
        source.bind(
          h("section.card"),
          (data) => data.animalCase,
          (current) => [renderStateBanner(current), renderCaseSummary(current)],
        ),
        bindSection(({ before, after }) => [before, after], renderBeforeAndAfter),
        bindSection(
          (data) => data.assessments,
          (records) =>
            renderCard(
              "Captures",
              h(
                "ul.rows",
                records.map((record) => h("li", renderAssessmentRow(record))),
              ),
            ),
        ),
      ),
      h(
        "div",
        bindSection(
          (data) => data.animalCase.state === "closed",
          (isClosed) =>
            !isClosed && [reviewForm && renderCard("Examination or note", reviewForm), renderActions(id, farm)],
        ),
        bindSection(
          (data) => data.reviews,
          (reviews) =>
            renderCard(
              "What was done",
              reviews.length ? renderReviews(reviews) : h("p.muted", "Nothing is recorded yet."),
            ),
        ),
      ),
    ),
  ];
}

function renderBeforeAndAfter([before, after]) {
  const renderSide = (title, record) => h("div", h("h3", title), renderEvidence(record.id));
  if (before && after)
    return renderCard(
      "Before and after",
      h("div.comparison", renderSide("Before", before), renderSide("After", after)),
    );
  const record = before ?? after;
  return record && renderCard("The face", h("div.comparison", renderEvidence(record.id)));
}

function renderActions(id, farm) {
  const saveAction = async (action, body) => {
    await sendJson("POST", `/cases/${id}/${action}`, body).finally(refreshPage);
    for (const disclosure of card.querySelectorAll("details")) disclosure.open = false;
    scrollTo(0, 0);
  };
  const outcomeSelect = renderSelect("outcome", [["", "Choose an outcome"], ...Object.entries(OUTCOME_LABELS)]);
  outcomeSelect.required = true;
  const card = h(
    "section.card.disclosures",
    isVet(farm) &&
      renderDisclosure(
        "Change the recheck date",
        renderForm(
          ({ recheck }) => saveAction("recheck", { recheck_at: computeRecheckTime(recheck, farm) }),
          renderRecheckField("New date", farm, { required: true }),
          h("button", "Save the date"),
        ),
      ),
    renderDisclosure(
      "Close the case",
      renderForm(
        ({ outcome, notes }) => saveAction("close", { outcome, notes: notes.trim() || null }),
        renderField("Outcome", outcomeSelect),
        renderField("Closing note (optional)", h("textarea", { name: "notes", rows: 1, maxlength: 2000 })),
        h("button.primary", "Close with this outcome"),
      ),
    ),
  );
  return card;
}
