// The rows and filters that lists share.

import { buildQuery, getSession } from "../lib/api.js";
import { h, renderField, renderForm, renderSelect } from "../lib/dom.js";
import { formatTag, formatTime, joinDetails, renderVerdictChip } from "../lib/format.js";

/** `src` may be undefined. A file that is missing, or whose link has expired, leaves the placeholder. */
const renderThumbnail = (src) =>
  h("span.thumbnail", src && h("img", { src, alt: "", loading: "lazy", onerror: ({ target }) => target.remove() }));

export const renderRow = ({ href, title, detail, chips, note, thumbnailUrl }) =>
  h(
    "a",
    { href },
    renderThumbnail(thumbnailUrl),
    h(
      "span.row-content",
      h("span.summary", h("b", title), h("small", detail)),
      h("span.chips", chips),
      note && h("span.user-text.note", note),
    ),
  );

export const formatAnimal = (record) => [formatTag(record), record.animal_name].filter(Boolean).join(" ");

/** The farm's name is shown only to a member of several. */
export const formatFarm = (name) => getSession().farms.length > 1 && name;

export const renderAssessmentRow = (record) =>
  renderRow({
    href: `#/assessments/${record.id}`,
    title: formatAnimal(record),
    detail: joinDetails(formatFarm(record.farm), formatTime(record.captured_at)),
    chips: renderVerdictChip(record),
    note: record.concern,
    thumbnailUrl: record.thumbnail_url,
  });

export function renderFarmField(selectedFarm, emptyOptions = [["", "All farms"]]) {
  const options = getSession().farms.map((farm) => [farm.name, farm.name]);
  return options.length > 1 && renderField("Farm", renderSelect("farm", [...emptyOptions, ...options], selectedFarm));
}

export const applyFilters = (route, values) => (location.hash = `#/${route}${buildQuery(values)}`);

/** A form that navigates to `route` with its values as the query. */
export const renderFilters = (route, buttonLabel, ...fields) =>
  h(
    "div.filters",
    renderForm((values) => applyFilters(route, values), fields, h("button", buttonLabel)),
  );
