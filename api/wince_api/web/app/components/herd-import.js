// The form that imports a herd list, and maps its columns if the header is unclear.

import { sendRequest } from "../lib/api.js";
import { h, renderField, renderForm, renderSelect, setChildren } from "../lib/dom.js";

const COLUMN_LABELS = {
  tag: "Tag",
  eid: "EID",
  national_id: "National id",
  species: "Species",
  name: "Name",
  breed: "Breed",
  pen: "Pen",
  birth_date: "Birth date",
  notes: "Notes",
};
const DATE_ORDERS = [
  ["", "Detect"],
  ["dmy", "Day first"],
  ["mdy", "Month first"],
];
const ENCODINGS = [
  ["", "Unicode"],
  ["cp1252", "Windows, Western European"],
  ["cp1250", "Windows, Central European"],
];
const MAX_LISTED_NOTES = 20;

/** `farms` are the caller's. `onImport` is called after each successful import. */
export function renderHerdImport(farms, onImport) {
  const [mapping, summary] = [h("div"), h("div", { role: "status" })];
  const showMapping = (headings, columns) => setChildren(mapping, renderMapping(headings, columns));
  const onchange = () => [mapping, summary].forEach((node) => setChildren(node));

  const importList = async ({ file, farm = farms[0].id, ...values }) => {
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(values)) {
      if (value && name in COLUMN_LABELS) query.append("column", name + value);
      else if (value) query.append(name, value);
    }
    setChildren(summary);
    const options = { method: "POST", body: await file.arrayBuffer() };
    const response = await sendRequest(`/v1/farms/${farm}/herd-list?${query}`, options).catch((error) => {
      if (!error.headings?.length) throw error;
      if (!mapping.children.length) showMapping(error.headings, {});
      throw new Error("Choose the column that holds each animal's tag, EID or national id, and import again.");
    });
    const result = await response.json();
    setChildren(summary, renderSummary(result));
    if (result.ignored_columns.length)
      showMapping([...Object.values(result.columns), ...result.ignored_columns], result.columns);
    onImport?.();
  };

  const farmOptions = farms.map((farm) => [farm.id, farm.name]);
  return renderForm(
    importList,
    farms.length > 1 && renderField("Farm of the list", renderSelect("farm", farmOptions)),
    renderField("Herd list, as CSV or xlsx", h("input", { type: "file", name: "file", required: true, onchange })),
    h(
      "details",
      h("summary", "File options"),
      renderField("Date order", renderSelect("date_order", DATE_ORDERS)),
      renderField("Encoding", renderSelect("encoding", ENCODINGS)),
      renderField("Sheet", h("input", { name: "sheet" })),
    ),
    summary,
    mapping,
    h("button", "Import"),
  );
}

/** `columns` maps a column to the heading that is selected at first. A value is "=HEADING", or empty to detect it. */
function renderMapping(headings, columns) {
  const options = [["", "Detect"], ["=", "Not in the file"], ...headings.map((heading) => [`=${heading}`, heading])];
  return Object.entries(COLUMN_LABELS).map(([name, label]) =>
    renderField(`${label} column`, renderSelect(name, options, columns[name] && `=${columns[name]}`)),
  );
}

function renderSummary({ created, updated, ignored_columns, skipped_rows, warnings }) {
  const notes = [...warnings, ...skipped_rows.map(({ line, text }) => `Line ${line} was skipped: ${text}`)];
  return [
    h("p", `${created} added, ${updated} updated.`),
    ignored_columns.length > 0 &&
      h("p", `Not read: ${ignored_columns.join(", ")}. To read one, choose it below and import again.`),
    notes.slice(0, MAX_LISTED_NOTES).map((note) => h("p", note)),
    notes.length > MAX_LISTED_NOTES && h("p", `And ${notes.length - MAX_LISTED_NOTES} more.`),
  ];
}
