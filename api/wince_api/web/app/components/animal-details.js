// An animal's name, pen and other details, with the form that edits them.

import { sendJson } from "../lib/api.js";
import { formatDate, getFarmDate } from "../lib/dates.js";
import { h, reloadPage, renderCard, renderDisclosure, renderFacts, renderField, renderForm } from "../lib/dom.js";

const ANIMAL_FIELD_LABELS = {
  name: "Name",
  pen: "Pen",
  birth_date: "Born",
  breed: "Breed",
  eid: "EID",
  national_id: "National id",
  notes: "Notes",
};

export function renderAnimalDetails(animal) {
  const saveDetails = (values) => {
    // Only edited fields are sent, so that another person's edit of a different field is kept.
    const entries = Object.entries(values).map(([name, text]) => [name, text.trim() || null]);
    const changes = Object.fromEntries(entries.filter(([name, value]) => value !== animal[name]));
    return sendJson("PATCH", `/animals/${animal.id}`, changes).then(reloadPage);
  };
  const renderControl = (name) => {
    if (name === "notes") return h("textarea", { name, rows: 2, maxlength: 2000 }, animal.notes);
    const dateAttributes = name === "birth_date" && { type: "date", max: getFarmDate(Date.now(), animal.farm) };
    return h("input", { name, value: animal[name], maxlength: 200, ...dateAttributes });
  };
  const displayValues = { ...animal, birth_date: animal.birth_date && formatDate(animal.birth_date) };
  const labels = Object.entries(ANIMAL_FIELD_LABELS);
  return renderCard(
    "Details",
    renderFacts({
      Tag: animal.tag,
      ...Object.fromEntries(labels.map(([name, label]) => [label, displayValues[name]])),
    }),
    renderDisclosure(
      "Edit the details",
      renderForm(
        saveDetails,
        labels.map(([name, label]) => renderField(label, renderControl(name))),
        h("button", "Save the details"),
      ),
    ),
  );
}
