// The farm, tag, species and concern controls of a new or waiting capture.

import { getSession } from "../lib/api.js";
import { h, renderField, renderSelect, setChildren } from "../lib/dom.js";
import { capitalize } from "../lib/format.js";
import { listHerd, listRecentAnimals, normalizeTag } from "../lib/herd.js";
import { listPendingCaptures } from "../lib/outbox.js";

const MAX_QUICK_PICKS = 6;

const isSameTag = (first, second) => normalizeTag(first) === normalizeTag(second);

/**
 * `initial` is `{farm, animal, species, concern, defaultSpecies}`, all optional, with a farm's id.
 * `defaultSpecies` applies to an unknown tag. With `isEdit`, a new tag is a correction and not another animal.
 * Returns `{node, getValues, getDraft, updateSuggestions}`. `node` dispatches "input" after any change.
 */
export function createCaptureFields(initial, { isEdit = false } = {}) {
  const { farms, limits } = getSession();
  const needsFarmChoice = farms.length > 1 || (initial.farm && initial.farm !== farms[0]?.id);
  const farmOptions = [...(needsFarmChoice ? [["", "Choose a farm"]] : []), ...farms.map(({ id, name }) => [id, name])];
  const farm = renderSelect("farm", farmOptions, initial.farm);
  const speciesOptions = limits.species.map((name) => [name, capitalize(name)]);
  const species = renderSelect("species", speciesOptions, initial.defaultSpecies);
  const tag = h("input", {
    name: "animal",
    value: initial.animal,
    maxlength: 64,
    list: "herd",
    autocomplete: "off",
    autocorrect: "off",
    autocapitalize: "characters",
  });
  const concern = h(
    "textarea",
    { name: "concern", rows: 2, maxlength: 2000, placeholder: "Off her feed since yesterday" },
    initial.concern,
  );
  const quickPicks = h("div.tags", { role: "group", "aria-label": "Recent animals" });
  const [herdOptions, concernNotice] = [h("datalist", { id: "herd" }), h("p.concern-notice", { role: "status" })];

  let defaultSpecies = species.value;
  let chosenSpecies = null; // Selected by the user, for whichever tag they type.
  let linkedAnimal = initial; // From a link or a quick pick. Its species applies only to its own tag.
  let concernTag = tag.value; // The tag for which the concern was written.
  let knownAnimals = [];

  // The species is derived from the whole tag each time, so a prefix that is another animal's tag leaves no trace.
  const updateSpecies = () => {
    const matches = knownAnimals.filter((entry) => isSameTag(entry.animal, tag.value)).map((entry) => entry.species);
    const candidates = [
      chosenSpecies,
      isSameTag(linkedAnimal.animal, tag.value) && linkedAnimal.species,
      matches.includes(defaultSpecies) && defaultSpecies,
      ...matches,
      defaultSpecies,
    ];
    species.value = candidates.find((name) => limits.species.includes(name));
  };
  // A changed tag may be a corrected typo, so the removed concern can be restored.
  const removeConcern = () => {
    const text = concern.value;
    if (isEdit || !text.trim() || !concernTag.trim()) return;
    const restoreConcern = () => {
      concern.value = text;
      concern.dispatchEvent(new Event("input", { bubbles: true }));
    };
    concern.value = "";
    setChildren(
      concernNotice,
      h("span", `Your note was about ${concernTag}, so it was taken out.`),
      h("button", { type: "button", onclick: restoreConcern }, "Put it back"),
    );
  };
  const pickAnimal = (entry) => {
    if (!isSameTag(entry.animal, concernTag) || entry.species !== species.value) removeConcern();
    [tag.value, concernTag, linkedAnimal, chosenSpecies] = [entry.animal, entry.animal, entry, null];
    tag.dispatchEvent(new Event("input", { bubbles: true }));
  };
  let quickPickKey;
  const updateSuggestions = () => {
    const isOnFarm = (entry) => entry.farm === farm.value && entry.animal;
    const pending = listPendingCaptures().map((capture) => capture.fields);
    const recent = [...pending.reverse(), ...listRecentAnimals()].filter(isOnFarm);
    knownAnimals = [...recent, ...listHerd().filter(isOnFarm)];
    const picks = listQuickPicks(recent);
    // Do not re-render unchanged buttons: that would replace one during a tap.
    if (quickPickKey !== (quickPickKey = JSON.stringify(picks)))
      setChildren(
        quickPicks,
        picks.map((entry) => h("button", { type: "button", onclick: () => pickAnimal(entry) }, entry.label)),
      );
    const tags = [...new Set(knownAnimals.map((entry) => entry.animal))];
    setChildren(
      herdOptions,
      tags.map((value) => h("option", { value })),
    );
    updateSpecies();
  };

  farm.oninput = updateSuggestions;
  tag.oninput = () => {
    if (!isSameTag(tag.value, concernTag)) removeConcern();
    updateSpecies();
  };
  tag.onchange = () => (concernTag = tag.value);
  species.oninput = () => (chosenSpecies = defaultSpecies = species.value);
  concern.oninput = () => {
    concernTag = tag.value;
    setChildren(concernNotice);
  };
  updateSuggestions();

  const getValues = () => ({
    farm: farm.value,
    animal: tag.value.trim(),
    species: species.value,
    concern: concern.value,
  });
  const node = h(
    "div",
    needsFarmChoice && renderField("Farm", farm),
    !isEdit && quickPicks,
    h("div.pair", renderField("Tag", tag), limits.species.length > 1 && renderField("Species", species)),
    herdOptions,
    renderField("Anything worrying you? (optional)", concern),
    concernNotice,
  );
  return { node, getValues, getDraft: () => ({ ...getValues(), defaultSpecies }), updateSuggestions };
}

/** The first distinct animals of `recent`. A label names the species if two of them share a tag. */
function listQuickPicks(recent) {
  const isSameAnimal = (first, second) => isSameTag(first.animal, second.animal) && first.species === second.species;
  const picks = recent
    .filter((entry) => entry === recent.find((other) => isSameAnimal(entry, other)))
    .slice(0, MAX_QUICK_PICKS);
  return picks.map(({ animal, species }) => {
    const isAmbiguous = picks.filter((other) => isSameTag(other.animal, animal)).length > 1;
    return { animal, species, label: isAmbiguous ? `${animal} (${species})` : animal };
  });
}
