// The assessment history with its CSV export, and the deleted captures.

import { restoreCapture } from "../components/corrections.js";
import { applyFilters, formatAnimal, renderAssessmentRow, renderFarmField, renderFilters } from "../components/rows.js";
import { buildQuery, canManage, getJson, getSession, markVerdictsSeen, sendRequest } from "../lib/api.js";
import { downloadBlob, h, renderActionButton, renderEmptyState, renderField, renderSelect } from "../lib/dom.js";
import { formatTime, joinDetails, VERDICT_LABELS } from "../lib/format.js";
import { renderPagedList } from "../lib/live.js";

/** Convert the filter form's values to the API's query. The form's dates are inclusive, in the device's zone. */
function buildConditions({ farm, animal, verdict, since, until }) {
  const getMidnight = (day, dayOffset = 0) => {
    const date = new Date(`${day}T00:00`);
    return day && new Date(date.setDate(date.getDate() + dayOffset)).toISOString();
  };
  return { farm, animal: animal?.trim(), verdict, since: getMidnight(since), until: getMidnight(until, 1) };
}

export function renderHistoryPage(_, query, signal) {
  const conditions = buildConditions(query);
  const loadPage = async (cursor) => {
    const page = await getJson("/assessments", { ...conditions, cursor, brief: true, thumbnails: true });
    markVerdictsSeen(page.items.map((item) => item.id));
    return page;
  };
  const filters = renderFilters(
    "history",
    "Filter",
    renderFarmField(query.farm),
    renderField("Tag", h("input", { name: "animal", value: query.animal })),
    renderField("Verdict", renderSelect("verdict", [["", "Any"], ...Object.entries(VERDICT_LABELS)], query.verdict)),
    renderField("From", h("input", { type: "date", name: "since", value: query.since })),
    renderField("To", h("input", { type: "date", name: "until", value: query.until })),
  );
  // The export uses the form's current values, and then applies them, so that the list matches the file.
  const downloadCsv = async () => {
    const values = Object.fromEntries(new FormData(filters.querySelector("form")));
    const path = `/v1/exports/assessments.csv${buildQuery(buildConditions(values))}`;
    downloadBlob(await (await sendRequest(path, { signal: null })).blob(), "wince-assessments.csv");
    if (!signal.aborted) applyFilters("history", values);
  };
  const isFiltered = buildQuery(conditions) !== "";
  const canRestore = getSession().farms.some((farm) => canManage(farm.name));
  return [
    h(
      "div.title-row",
      h("h1", "History"),
      h(
        "div.actions",
        canRestore && h("a.button", { href: "#/deleted" }, "Deleted"),
        renderActionButton("Export CSV", downloadCsv),
      ),
    ),
    h("details", { open: isFiltered || innerWidth > 800 }, h("summary", "Filters"), filters),
    renderPagedList(
      loadPage,
      renderAssessmentRow,
      isFiltered
        ? renderEmptyState(
            "Nothing matches",
            "No assessment fits these filters.",
            h("a.button", { href: "#/history" }, "Clear the filters"),
          )
        : renderEmptyState(
            "No assessments yet",
            "Film an animal, and its result is kept here.",
            h("a.button.primary", { href: "#/film" }, "Check an animal"),
          ),
      signal,
    ),
  ];
}

const renderDeletedRow = (record) =>
  h(
    "div.card.title-row",
    h(
      "span.summary",
      h("b", formatAnimal(record)),
      h("small", joinDetails(record.farm, `captured ${formatTime(record.captured_at)}`)),
      h("small", `Deleted ${formatTime(record.deleted_at)}`),
    ),
    canManage(record.farm) && renderActionButton("Restore", () => restoreCapture(record.id)),
  );

export const renderDeletedPage = (_, __, signal) =>
  h(
    "div.narrow",
    h("h1", "Deleted captures", h("small", "A capture can be restored until it is erased, by default after 30 days.")),
    renderPagedList(
      (cursor) => getJson("/assessments", { deleted: true, brief: true, cursor }),
      renderDeletedRow,
      renderEmptyState("Nothing is deleted", "Delete a capture at the foot of its own page."),
      signal,
    ),
  );
