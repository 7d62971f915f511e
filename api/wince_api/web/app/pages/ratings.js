// Blind grimace ratings. The model's and other raters' scores are fetched only after the rater has submitted.

import { getJson, getSession, localStore, sendJson } from "../lib/api.js";
import {
  h,
  reloadPage,
  renderChoice,
  renderEmptyState,
  renderField,
  renderForm,
  renderSelect,
  renderTable,
  setChildren,
} from "../lib/dom.js";
import { renderPagedList } from "../lib/live.js";
import { capitalize, formatCount, formatRegion, formatTime, renderChip } from "../lib/format.js";

const fetchScales = async () => (await getJson("/scales")).items;

export const renderRatingQueuePage = (_, __, signal) => [
  h("h1", "Score blind", h("small", "Captures that you have not scored. Results stay hidden until you have.")),
  renderPagedList(
    (cursor) => getJson("/scoring-queue", { cursor }),
    (capture) =>
      h(
        "a",
        { href: `#/score-capture/${capture.id}` },
        h("span.summary", h("b", capitalize(capture.species)), h("small", formatTime(capture.captured_at))),
      ),
    renderEmptyState("Nothing to score", "You have scored every capture that your farms still have."),
    signal,
  ),
];

export async function renderCaptureRatingPage(id) {
  const path = `/assessments/${id}/scores`;
  const [sheet, scales] = await Promise.all([getJson(path), fetchScales()]);
  // Unchecked even if the result was displayed here, because a check mark would hint at the verdict.
  const priorKnowledgeChoice = renderChoice("I already knew Wince's result", { type: "checkbox", name: "knew" });
  const submitRating = (rating, values) =>
    sendJson("POST", path, { ...rating, saw_verdict_first: !!(values.knew || localStore.get("seen")?.includes(id)) });
  const onerror = ({ target }) =>
    target.replaceWith(
      h(
        "p",
        "This browser cannot show the file. ",
        h("a", { href: sheet.media, download: "" }, "Save it"),
        " to open it in another program.",
      ),
    );
  const media =
    sheet.kind === "clip"
      ? h("video", {
          src: sheet.media,
          controls: true,
          loop: true,
          playsinline: true,
          onerror,
          "aria-label": "The clip",
        })
      : h("img", { src: sheet.media, alt: "The photo to score", onerror });
  const speciesScales = scales.filter((scale) => scale.species === sheet.species);
  return [
    h("h1", "Score this capture"),
    h(
      "div.columns",
      h("div.media", sheet.media ? media : renderEmptyState("The file is not available", "Only its scores are kept.")),
      h(
        "div",
        sheet.items.length > 0 &&
          h(
            "section.card",
            h("h2", "Scores"),
            sheet.model && h("p", renderChip(sheet.model.verdict, "Wince: ")),
            await renderRatingTables(sheet.items, sheet.model, scales),
            h(
              "div.actions",
              h("a.button.primary", { href: "#/scoring" }, "Score the next"),
              h("a.button", { href: `#/assessments/${id}` }, "Open the assessment"),
            ),
          ),
        renderRatingForm(speciesScales.length ? speciesScales : scales, sheet, submitRating, priorKnowledgeChoice),
      ),
    ),
  ];
}

export async function renderAnimalRatingPage(id, { species }) {
  const path = `/animals/${id}/scores`;
  const [animal, sheet, scales] = await Promise.all([getJson(`/animals/${id}`), getJson(path), fetchScales()]);
  const today = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
  const occasion = renderField(
    "Occasion (the same for every rater)",
    h("input", { name: "occasion", value: today, maxlength: 200 }),
  );
  const submitRating = (rating, values) => sendJson("POST", path, { ...rating, occasion: values.occasion });
  return h(
    "div.narrow",
    h("h1", `Score ${animal.tag}`, h("small", animal.farm)),
    sheet.items.length > 0 && h("section.card", h("h2", "Scores"), await renderRatingTables(sheet.items, null, scales)),
    renderRatingForm(scales, { ...sheet, species }, submitRating, occasion),
  );
}

function renderRatingForm(scales, sheet, submitRating, extraField) {
  const speciesScales = scales.filter((scale) => !sheet.species || scale.species === sheet.species);
  const defaultScale = [localStore.get("scale"), sheet.species, "cattle"].find((name) =>
    speciesScales.some((scale) => scale.name === name),
  );
  const scaleSelect = renderSelect(
    "scale",
    scales.map((scale) => [scale.name, scale.title]),
    defaultScale,
  );
  const [getScale, units] = [() => scales.find((candidate) => candidate.name === scaleSelect.value), h("div")];
  const listLevels = (unit) => [
    ...unit.levels.map((text, level) => [level, [h("b", `${level} `), text]]),
    ["", "Not visible"],
  ];
  const renderUnit = (unit) =>
    h(
      "fieldset",
      h("legend", unit.title),
      listLevels(unit).map(([value, label]) =>
        renderChoice(label, { type: "radio", name: `unit:${unit.name}`, value, required: true }),
      ),
    );
  scaleSelect.onchange = () => setChildren(units, getScale().units.map(renderUnit));
  scaleSelect.onchange();
  const saveRating = async (values) => {
    const scores = Object.fromEntries(
      getScale().units.map(({ name }) => [name, JSON.parse(values[`unit:${name}`] || "null")]),
    );
    await submitRating({ scale: scaleSelect.value, scores, pain: JSON.parse(values.pain) }, values);
    localStore.set("scale", scaleSelect.value);
    reloadPage();
  };
  const pain = renderSelect("pain", [
    ["null", "Not known"],
    ["true", "In pain"],
    ["false", "Not in pain"],
  ]);
  const hasScored = sheet.items.some((rating) => rating.person_id === getSession().me.id);
  return h(
    "details.card",
    { open: !hasScored },
    h("summary", hasScored ? "Score again" : "Your scores"),
    sheet.hidden > 0 &&
      h("p.muted", `${formatCount(sheet.hidden, "score")} by others will show once you have given yours.`),
    renderForm(
      saveRating,
      renderField("Scale", scaleSelect),
      units,
      renderField("From an examination or a procedure, it is", pain),
      extraField,
      h("button.primary", "Save the scores"),
    ),
  );
}

/** A table for each scale and occasion, with a column for each rater. */
export async function renderRatingTables(ratings, model, scales) {
  scales ??= await fetchScales();
  const matchGroup = (rating) => (other) => other.scale === rating.scale && other.occasion === rating.occasion;
  const groups = ratings
    .filter((rating) => rating === ratings.find(matchGroup(rating)))
    .map((rating) => ratings.filter(matchGroup(rating)));
  return groups.reverse().map((group) => {
    const scale = scales.find((candidate) => candidate.name === group[0].scale);
    const findUnit = (name) => scale?.units.find((candidate) => candidate.name === name) ?? { title: name };
    const formatModelScore = ({ region }) =>
      model.regions[region] != null &&
      `${(2 * model.regions[region]).toFixed(1)} (${formatRegion(region).toLowerCase()})`;
    const buildRow = (title, renderCell, modelCell) => [title, ...group.map(renderCell), ...(model ? [modelCell] : [])];
    const rows = Object.keys(group[0].scores).map((name) =>
      buildRow(
        findUnit(name).title,
        (rating) => rating.scores[name] ?? "Not visible",
        model && formatModelScore(findUnit(name)),
      ),
    );
    rows.push(buildRow("Total", (rating) => rating.total ?? "Incomplete"));
    if (group.some((rating) => rating.verdict))
      rows.push(buildRow("By the scale's rule", (rating) => rating.verdict && renderChip(rating.verdict)));
    return [
      h("h3", [scale?.title ?? group[0].scale, group[0].occasion].filter(Boolean).join(", ")),
      renderTable(
        buildRow("Unit", (rating) => rating.person_name ?? "A vet", "Wince"),
        rows,
      ),
    ];
  });
}
