// The herd report of one farm.

import { renderFarmField, renderFilters } from "../components/rows.js";
import { buildQuery, getJson, getSession } from "../lib/api.js";
import { formatDate, formatFarmDate } from "../lib/dates.js";
import { h, renderCard, renderEmptyState, renderField, renderSelect, renderTable, svg } from "../lib/dom.js";
import { formatCount, joinDetails } from "../lib/format.js";
import { loadLiveData } from "../lib/live.js";

const WEEK_OPTIONS = ["4", "12", "26", "52"].map((count) => [count, `${count} weeks`]);
const DAY_OPTIONS = ["7", "14", "30", "90"].map((count) => [count, `${count} days`]);

export async function renderReportPage(_, { farm: farmName, weeks = "12", days = "14" }, signal) {
  const { farms } = getSession();
  const farm = farms.find(({ name }) => name === farmName) ?? farms[0];
  if (!farm) return [h("h1", "Herd report"), renderEmptyState("No farm", "You belong to no farm.")];
  const source = await loadLiveData(
    () => getJson(`/farms/${farm.id}/report`, { weeks, not_filmed_days: days }),
    signal,
  );
  return [
    h(
      "div.title-row",
      h("h1", "Herd report", h("small", `${farm.name}, last ${weeks} weeks`)),
      h("div.actions", h("button", { onclick: () => print() }, "Print")),
    ),
    renderFilters(
      "report",
      "Show",
      renderFarmField(farm.name, []),
      renderField("Period", renderSelect("weeks", WEEK_OPTIONS, weeks)),
      renderField("Not filmed for", renderSelect("days", DAY_OPTIONS, days)),
    ),
    source.bind(
      h("div"),
      (report) => report,
      (report) => renderReport(report, farm.name, days),
    ),
  ];
}

function renderReport({ herd_size, weeks, pens, cases, first_review, not_filmed }, farm, days) {
  const renderFigure = (value, label, detail) => h("li.card", h("b", value), label, h("small", detail));
  const casesLink = (count) => h("a", { href: `#/cases${buildQuery({ farm })}` }, count);
  const firstWeekIndex = weeks.findIndex((week) => week.share != null); // If -1, only the last week is listed.
  const weekRows = weeks
    .slice(firstWeekIndex)
    .map((week) => [formatDate(week.week_start, { day: "numeric", month: "short" }), week]);
  const penRows = pens.map((entry) => [
    entry.pen ? h("a", { href: `#/animals${buildQuery({ farm, pen: entry.pen })}` }, entry.pen) : "No pen",
    entry,
  ]);
  return [
    h(
      "ul.figures",
      renderFigure(casesLink(cases.open), "Open cases", `${cases.closed} closed in this period`),
      renderFigure(
        casesLink(cases.under_treatment),
        "Under treatment",
        `${formatCount(cases.recheck_due, "recheck")} due`,
      ),
      renderFigure(
        formatHours(first_review.median_hours),
        "To the first review",
        `Median of ${first_review.reviewed_count}, and ${first_review.waiting_count} still waiting`,
      ),
      renderFigure(not_filmed.count, "Not filmed lately", `Of ${formatCount(herd_size, "animal")}, for ${days} days`),
    ),
    h(
      "div.columns.equal",
      renderCard("Signs of pain by week", renderShareTable("Week of", weekRows.reverse())),
      h(
        "div",
        renderCard(
          "Signs of pain by pen",
          penRows.length ? renderShareTable("Pen", penRows) : h("p.muted", "No animal was judged."),
        ),
        renderCard(`Not filmed for ${days} days`, renderNotFilmed(not_filmed, farm)),
      ),
    ),
    h(
      "p.muted",
      "A share counts only the animals that were filmed and could be judged. It is not the share of the herd in pain.",
    ),
  ];
}

function formatHours(hours) {
  if (hours == null) return "None yet";
  return hours < 1
    ? `${Math.max(1, Math.round(hours * 60))} min`
    : hours < 48
      ? `${hours.toFixed(1)} h`
      : `${(hours / 24).toFixed(1)} days`;
}

/** `rows` are [label, {animal_count, with_signs_count, share}] pairs. */
function renderShareTable(heading, rows) {
  const renderBar = (share) =>
    svg(
      "svg",
      { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("rect", { width: share, height: 1 }),
    );
  return renderTable(
    [heading, "With signs", "Share"],
    rows.map(([label, { animal_count, with_signs_count, share }]) =>
      share == null
        ? [label, h("span.muted", "None judged"), null]
        : [
            label,
            `${with_signs_count} of ${animal_count}`,
            h("span.share", h("span", `${Math.round(100 * share)}%`), renderBar(share)),
          ],
    ),
  );
}

function renderNotFilmed({ count, animals }, farm) {
  if (!count) return h("p.muted", "No animal on the list is overdue.");
  const buildRow = ({ id, tag, name, pen, last_captured_at }) => [
    h("a", { href: `#/animals/${id}` }, joinDetails(tag, name)),
    pen,
    last_captured_at ? formatFarmDate(last_captured_at, farm) : "Never",
  ];
  return [
    renderTable(["Animal", "Pen", "Last filmed"], animals.map(buildRow)),
    count > animals.length && h("p.muted", `And ${count - animals.length} more.`),
  ];
}
