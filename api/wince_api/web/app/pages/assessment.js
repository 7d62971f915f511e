// An assessment's page: the result, the clip, reviews, heat maps and the record.

import { renderAlert, renderCaseLink, renderStateChip } from "../components/cases.js";
import { renderClipSection } from "../components/clip.js";
import { renderCorrections } from "../components/corrections.js";
import { renderAdvice, renderOverlay, renderRegions, renderVerdict } from "../components/result.js";
import { renderReviewForm } from "../components/review-form.js";
import { createReviewRenderer } from "../components/reviews.js";
import { formatAnimal } from "../components/rows.js";
import { getJson, isFinished, isVet, markVerdictsSeen, sendJson, waitForAssessment } from "../lib/api.js";
import {
  h,
  reloadPage,
  renderActionButton,
  renderAsync,
  renderCard,
  renderLoading,
  setChildren,
  sleep,
} from "../lib/dom.js";
import { formatTime, getBasisNotice, renderChip } from "../lib/format.js";
import { markReadWhenDisplayed } from "../lib/inbox.js";
import { loadLiveData, refreshPage } from "../lib/live.js";

const SECONDARY_TIMEOUT_MS = 8000; // After this, the verdict is shown without its images, reviews or case.

/** Resolve to the result of `request`, or to `{}` if it fails or is slow. */
const resolveOrOmit = (request) =>
  Promise.race([request, sleep(SECONDARY_TIMEOUT_MS).then(() => ({}))]).catch(() => ({}));

/** `reviews` is undefined if they could not be loaded. A refresh must load everything, or the page counts as stale. */
async function fetchAssessment(id, isRefresh) {
  const secondaryRequests = [getJson(`/assessments/${id}/reviews`), getJson("/cases", { assessment_id: id, limit: 1 })];
  const [record, { items: reviews }, { items: cases }] = await Promise.all([
    getJson(`/assessments/${id}`),
    ...(isRefresh ? secondaryRequests : secondaryRequests.map(resolveOrOmit)),
  ]);
  return { record, reviews, animalCase: cases?.[0] };
}

export async function renderAssessmentPage(id, query, signal) {
  const source = await loadLiveData((previous) => fetchAssessment(id, !!previous), signal);
  const { record } = source.data;
  const { farm, result } = record;
  const name = record.animal_id ? h("a", { href: `#/animals/${record.animal_id}` }, formatAnimal(record)) : "No tag";
  const heading = h("h1", name, h("small", `${farm}, ${record.species}, ${formatTime(record.captured_at)}`));
  if (!isFinished(record)) {
    waitForAssessment(id, signal).then(() => signal.aborted || reloadPage());
    return h("section.result.narrow", heading, renderLoading("Wince has the file, and is looking at it"));
  }
  const { links = {} } = await resolveOrOmit(sendJson("POST", `/assessments/${id}/links`));
  if (signal.aborted) return null;
  markVerdictsSeen([id]);
  // The heading, the evidence and the forms are of one animal and species, so a correction elsewhere reloads them.
  const isCorrected = ({ record: current }) =>
    ["animal_id", "species", "status"].some((key) => current[key] !== record[key]);
  source.bind(h("div"), isCorrected, (hasChanged) => void (hasChanged && !signal.aborted && reloadPage()));
  const bindRecord = (renderContent) => source.bind(h("div.contents"), (data) => data.record, renderContent);
  const renderReviews = createReviewRenderer(farm);
  const reviewList = source.bind(
    h("div.review-list"),
    (data) => data.reviews,
    (reviews) => (reviews ? renderReviews(reviews) : renderActionButton("Load the vet's replies", refreshPage)),
  );
  const linkedReview = [...reviewList.children].find((card) => query.review && card.dataset.review === query.review);
  linkedReview?.classList.add("scroll-target");
  const getTarget = () => ({ assessmentId: id, reviews: source.data.reviews });
  return h(
    "div.columns",
    h(
      "div",
      h(
        result ? "section.result.full-height" : "section.result",
        heading,
        bindRecord(renderVerdict),
        !isVet(farm) && reviewList,
        result && [renderOverlay(links), renderRegions(result, links)],
        bindRecord(renderAdvice),
        result && h("p.basis-notice", getBasisNotice(result.model)),
      ),
      result?.media.kind === "clip" && links.track && renderClipSection(record, links, isVet(farm), signal),
    ),
    h(
      "div",
      source.bind(h("div"), (data) => [id, data.animalCase, data.record.concern], renderCaseSection),
      isVet(farm) &&
        renderCard("Review", reviewList, renderReviewForm({ draftName: `review ${id}`, farm, getTarget }, signal)),
      result?.face && renderHeatMapSection(id, result),
      renderRecordSection(record),
    ),
  );
}

const renderCaseSection = ([id, animalCase, concern]) =>
  (animalCase || concern) &&
  h(
    "section.card",
    h("div.title-row", h("h2", "The animal's case"), animalCase && renderStateChip(animalCase)),
    concern &&
      markReadWhenDisplayed(
        h("p.user-text.concern", h("b", "The farmer's concern: "), concern),
        (item) => item.kind === "concern" && item.assessment_id === id,
      ),
    animalCase && [renderAlert(animalCase), renderCaseLink(animalCase)],
  );

function renderHeatMapSection(id, result) {
  const renderHeatMaps = async () => {
    const { links } = await sendJson("POST", `/assessments/${id}/links`);
    const tiles = renderRegions(result, links, "heat");
    await Promise.all([...tiles.querySelectorAll("img")].map((image) => image.decode())).catch(() => {
      throw new Error("The heat maps could not be drawn. The model that gave this result may be gone.");
    });
    return [tiles, h("p.muted", "Orange raised the region's score, and blue lowered it.")];
  };
  const button = h("button", { onclick: () => button.replaceWith(renderAsync(renderHeatMaps)) }, "Show heat maps");
  return h("section.card", h("h2", "Where the model looked"), button);
}

function renderRecordSection(record) {
  const { id, farm, result } = record;
  const resultList = h("div");
  const loadResults = async () => {
    const { items } = await getJson(`/assessments/${id}/results`);
    const renderEntry = (entry) =>
      h(
        "p",
        renderChip(entry.result?.verdict ?? entry.status),
        ` by the model "${entry.model_name} ${entry.model_version}"`,
        entry.result?.score != null &&
          h("small", `Score ${entry.result.score.toFixed(2)}, from 0 to 1. Signs of pain begin at 0.5.`),
      );
    setChildren(resultList, items.map(renderEntry));
    if (items.some((entry) => !isFinished(entry))) setTimeout(() => resultList.isConnected && loadResults(), 2000);
    else if (resultList.isConnected) refreshPage(); // A rescore can change the effective verdict.
    return resultList;
  };
  const requestRescore = async () => {
    const rescore = await sendJson("POST", `/assessments/${id}/results`);
    await loadResults();
    if (isFinished(rescore)) throw new Error("Today's model has already scored it.");
  };
  return h(
    "section.card",
    h("h2", "Record"),
    result && renderAsync(loadResults),
    result &&
      isVet(farm) &&
      h(
        "div.actions",
        h("a.button", { href: `#/score-capture/${id}` }, "Score on a grimace scale"),
        renderActionButton("Score with today's model", requestRescore),
      ),
    renderCorrections(record),
  );
}
