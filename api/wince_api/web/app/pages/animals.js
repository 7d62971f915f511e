// The list of animals, and the herd list import.

import { renderStateChip } from "../components/cases.js";
import { renderHerdImport } from "../components/herd-import.js";
import { formatFarm, renderFarmField, renderFilters, renderRow } from "../components/rows.js";
import { getJson, getSession, markVerdictsSeen } from "../lib/api.js";
import { h, renderEmptyState, renderField } from "../lib/dom.js";
import { formatPen, joinDetails, renderVerdictChip } from "../lib/format.js";
import { refreshHerd } from "../lib/herd.js";
import { renderPagedList } from "../lib/live.js";

const renderAnimalRow = ({ id, tag, name, species, breed, pen, farm, state }) =>
  renderRow({
    href: `#/animals/${id}`,
    title: [tag, name].filter(Boolean).join(" "),
    detail: joinDetails(formatFarm(farm), species, breed, formatPen(pen)),
    chips: state.case ? renderStateChip(state.case) : state.effective_verdict && renderVerdictChip(state),
    thumbnailUrl: state.thumbnail_url,
  });

export function renderAnimalsPage(_, query, signal) {
  const [farm, q, pen] = [query.farm, query.q?.trim(), query.pen?.trim()];
  const loadPage = async (cursor) => {
    const page = await getJson("/animals", { farm, q, pen, cursor, thumbnails: true });
    markVerdictsSeen(page.items.flatMap(({ state }) => state.assessment_id ?? []));
    return page;
  };
  return [
    h("div.title-row", h("h1", "Animals"), h("a.button", { href: "#/import" }, "Import")),
    renderFilters(
      "animals",
      "Search",
      renderFarmField(farm),
      renderField(
        "Name or tag",
        h("input", { type: "search", name: "q", placeholder: "Any part", value: q, maxlength: 64 }),
      ),
      renderField("Pen", h("input", { name: "pen", value: pen, maxlength: 200 })),
    ),
    renderPagedList(
      loadPage,
      renderAnimalRow,
      renderEmptyState(
        "No animals here",
        q || pen ? "No animal matches this search." : "An animal appears when its tag is first used.",
      ),
      signal,
    ),
  ];
}

export const renderImportPage = () =>
  h(
    "div.narrow",
    h(
      "h1",
      "Import a herd list",
      h("small", "From your herd software or a spreadsheet. An empty cell changes nothing."),
    ),
    h("div.card", renderHerdImport(getSession().farms, refreshHerd)),
  );
