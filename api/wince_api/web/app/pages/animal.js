// An animal's page, which is also its printed report.

import { renderAnimalDetails } from "../components/animal-details.js";
import { renderCaseLink, renderCaseSummary, renderStateBanner, renderStateChip } from "../components/cases.js";
import { renderComparison } from "../components/comparison.js";
import { renderBanner } from "../components/result.js";
import { createReviewRenderer } from "../components/reviews.js";
import { renderTrendChart } from "../components/trend.js";
import { buildQuery, getJson, isVet, markVerdictsSeen } from "../lib/api.js";
import { h, renderAsync, renderCard, renderEmptyState, renderTable } from "../lib/dom.js";
import { formatPen, formatTime, formatVerdict, joinDetails, renderVerdictChip } from "../lib/format.js";
import { loadLiveData } from "../lib/live.js";
import { renderRatingTables } from "./ratings.js";

async function fetchAnimal(id) {
  const [animal, trend, reviews, scores, captures, cases] = await Promise.all([
    ...["", "/trend", "/reviews", "/scores"].map((suffix) => getJson(`/animals/${id}${suffix}`)),
    getJson("/assessments", { animal_id: id, brief: true }),
    getJson("/cases", { animal_id: id }),
  ]);
  markVerdictsSeen(trend.points.map((point) => point.id));
  const concerns = Object.fromEntries(captures.items.map((capture) => [capture.id, capture.concern]));
  const latestFirst = trend.points.map((point) => ({ ...point, concern: concerns[point.id] })).reverse();
  return { animal, trend, latestFirst, reviews: reviews.items, scores: scores.items, cases: cases.items };
}

export async function renderAnimalPage(id, _, signal) {
  const source = await loadLiveData(() => fetchAnimal(id), signal);
  const { animal } = source.data;
  const { farm, tag, species } = animal;
  const renderReviews = createReviewRenderer(farm);
  const bindSection = (select, renderContent) => source.bind(h("div"), select, renderContent);
  const bindListCard = (title, select, renderItems) =>
    bindSection(select, (items) => items.length > 0 && renderCard(title, renderItems(items)));
  return [
    h(
      "div.title-row",
      h(
        "h1",
        [tag, animal.name].filter(Boolean).join(" "),
        h("small", joinDetails(farm, species, formatPen(animal.pen))),
      ),
      h(
        "div.actions",
        h("a.button", { href: `#/film${buildQuery({ farm, animal: tag, species })}` }, "Film"),
        isVet(farm) && h("a.button", { href: `#/score-animal/${id}${buildQuery({ species })}` }, "Score"),
        h("button", { onclick: () => print() }, "Print a report"),
      ),
    ),
    h(
      "div.columns",
      bindSection((data) => data.animal.state, renderState),
      renderAnimalDetails(animal),
    ),
    bindSection(
      ({ trend, reviews }) => ({ trend, reviews }),
      ({ trend, reviews }) =>
        trend.points.some((point) => point.verdict) && renderCard("Trend", renderTrendChart(trend, reviews)),
    ),
    bindListCard("Side by side", (data) => data.latestFirst.filter((point) => point.verdict), renderComparison),
    bindListCard("Reviews and notes", (data) => data.reviews, renderReviews),
    bindListCard("Cases", (data) => data.cases, renderCaseTable),
    bindListCard(
      "Grimace scores",
      (data) => data.scores,
      (scores) => renderAsync(() => renderRatingTables(scores)),
    ),
    bindListCard("Assessments", (data) => data.latestFirst, renderAssessmentTable),
    h(
      "p.print-only",
      `Printed from Wince on ${formatTime(Date.now())}. Facial signs are not a diagnosis, and a calm face does not rule out pain.`,
    ),
  ];
}

/** The server's leading state: the case if there is one, and else the effective verdict. */
function renderState(state) {
  if (state.case)
    return h("section.card", renderStateBanner(state.case), renderCaseSummary(state.case), renderCaseLink(state.case));
  if (!state.effective_verdict) return renderEmptyState("No verdict yet", "Film it to get one.");
  return h(
    "section.card",
    renderBanner(state.effective_verdict, formatVerdict(state)),
    h(
      "p",
      "In the capture of ",
      h("a", { href: `#/assessments/${state.assessment_id}` }, formatTime(state.captured_at)),
    ),
  );
}

const renderCaseTable = (cases) =>
  renderTable(
    ["Opened", "State", "Diagnosis"],
    cases.map((animalCase) => [
      h("a", { href: `#/cases/${animalCase.id}` }, formatTime(animalCase.opened_at, false)),
      renderStateChip(animalCase),
      h("span.user-text", animalCase.diagnosis),
    ]),
  );

const renderAssessmentTable = (points) =>
  renderTable(
    ["Captured", "Verdict", "Score"],
    points.map((point) => [
      [
        h("a", { href: `#/assessments/${point.id}` }, formatTime(point.captured_at)),
        h("small.user-text", point.concern),
      ],
      renderVerdictChip(point),
      [point.score?.toFixed(2), point.is_overruled && h("small", "overruled")],
    ]),
  );
