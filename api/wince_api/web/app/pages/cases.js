// The list of cases.

import { renderCauseChips, renderStateChip } from "../components/cases.js";
import { formatAnimal, formatFarm, renderFarmField, renderFilters, renderRow } from "../components/rows.js";
import { buildQuery, getJson, markVerdictsSeen } from "../lib/api.js";
import { formatFarmDate } from "../lib/dates.js";
import { h, renderEmptyState } from "../lib/dom.js";
import { formatPen, formatTime, joinDetails } from "../lib/format.js";
import { renderPagedList } from "../lib/live.js";

const PAGE_SIZE = 100;

/** `attentionItem` is given if the animal needs a look. `animalCase` is absent if it has no case, or on a later page. */
function renderCaseRow({ animalCase, attentionItem }) {
  const item = { ...animalCase, ...attentionItem };
  const caseId = animalCase?.id ?? attentionItem.case_id;
  const recheckDate = item.recheck_at && !item.closed_at && formatFarmDate(item.recheck_at, item.farm);
  return renderRow({
    href: caseId ? `#/cases/${caseId}` : `#/assessments/${item.assessment_id}`,
    title: formatAnimal(item),
    detail: joinDetails(
      formatFarm(item.farm),
      formatPen(item.pen),
      recheckDate ? `recheck ${recheckDate}` : formatTime(item.closed_at ?? item.opened_at ?? item.captured_at),
    ),
    chips: [
      attentionItem ? renderCauseChips(attentionItem.causes) : renderStateChip(animalCase),
      item.alert_id && h("span.chip.unanswered", "Alert"),
    ],
    note: item.needs_examination ? item.concern : (item.diagnosis ?? item.concern),
    thumbnailUrl: item.thumbnail_url,
  });
}

/** Return a page loader that lists the attention items, most urgent first, and then the other active cases. */
function createActiveCaseLoader(farm) {
  let listedCaseIds;
  return async (cursor) => {
    const [page, attention] = await Promise.all([
      getJson("/cases", { farm, active: true, limit: PAGE_SIZE, cursor, thumbnails: true }),
      cursor ? { items: [] } : getJson("/attention", { farm, thumbnails: true }),
    ]);
    if (!cursor) listedCaseIds = new Set(attention.items.map((item) => item.case_id));
    const caseById = new Map(page.items.map((animalCase) => [animalCase.id, animalCase]));
    const urgentRows = attention.items.map((item) => ({ attentionItem: item, animalCase: caseById.get(item.case_id) }));
    const otherRows = page.items.filter(({ id }) => !listedCaseIds.has(id)).map((animalCase) => ({ animalCase }));
    const addHeading = (heading, rows) => (rows.length && !cursor ? [{ heading }, ...rows] : rows);
    markVerdictsSeen([...attention.items, ...page.items].map((item) => item.assessment_id));
    return { ...page, items: [...addHeading("Needs a look", urgentRows), ...addHeading("Being followed", otherRows)] };
  };
}

const createClosedCaseLoader = (farm) => async (cursor) => {
  const page = await getJson("/cases", { farm, state: "closed", cursor, thumbnails: true });
  markVerdictsSeen(page.items.map((item) => item.assessment_id));
  return { ...page, items: page.items.map((animalCase) => ({ animalCase })) };
};

export function renderCasesPage(_, { farm, state }, signal) {
  const showsClosed = state === "closed";
  const renderViewLink = (label, viewState, isCurrent) =>
    h("a", { href: `#/cases${buildQuery({ farm, state: viewState })}`, "aria-current": isCurrent && "true" }, label);
  const farmField = renderFarmField(farm);
  return [
    h("div.title-row", h("h1", "Cases"), h("a.button", { href: `#/report${buildQuery({ farm })}` }, "Herd report")),
    h("div.view-switch", renderViewLink("Active", null, !showsClosed), renderViewLink("Closed", "closed", showsClosed)),
    farmField &&
      renderFilters("cases", "Filter", farmField, h("input", { type: "hidden", name: "state", value: state })),
    renderPagedList(
      showsClosed ? createClosedCaseLoader(farm) : createActiveCaseLoader(farm),
      (row) => (row.heading ? h("h2", row.heading) : renderCaseRow(row)),
      showsClosed
        ? renderEmptyState("No closed cases", "A case is kept here once it has an outcome.")
        : renderEmptyState(
            "Nobody is on the list",
            "Signs of pain or a farmer's concern open a case. Animals that were not filmed are not on it.",
          ),
      signal,
    ),
  ];
}
