// Correcting, deleting and restoring a capture.

import { canManage, getSession, sendJson } from "../lib/api.js";
import {
  h,
  reloadPage,
  renderActionButton,
  renderDisclosure,
  renderField,
  renderForm,
  renderSelect,
} from "../lib/dom.js";
import { capitalize } from "../lib/format.js";
import { refreshHerd } from "../lib/herd.js";

export async function restoreCapture(id) {
  await sendJson("POST", `/assessments/${id}/restore`);
  refreshHerd();
  location.hash = `#/assessments/${id}`;
}

export function renderCorrections({ id, farm, animal, species, concern }) {
  const saveChanges = async (changes) => {
    await sendJson("PATCH", `/assessments/${id}`, changes);
    refreshHerd();
    reloadPage();
  };
  const deleteCapture = async () => {
    await sendJson("DELETE", `/assessments/${id}`);
    refreshHerd();
    location.replace("#/deleted");
  };
  const speciesOptions = getSession().limits.species.map((name) => [name, capitalize(name)]);
  return [
    renderDisclosure(
      concern ? "Change the concern" : "Add a concern",
      renderForm(
        ({ text }) => saveChanges({ concern: text.trim() || null }),
        renderField("What worries you?", h("textarea", { name: "text", rows: 2, maxlength: 2000 }, concern)),
        h("button", "Save the concern"),
      ),
    ),
    renderDisclosure(
      "Correct the tag",
      renderForm(
        ({ tag }) => saveChanges({ animal: tag.trim() || null }),
        renderField("The right tag", h("input", { name: "tag", value: animal, maxlength: 64 })),
        h("button", "Save the tag"),
      ),
    ),
    speciesOptions.length > 1 &&
      renderDisclosure(
        "Correct the species",
        renderForm(
          saveChanges,
          renderField("The right species", renderSelect("species", speciesOptions, species)),
          h("button", "Save and assess again"),
        ),
      ),
    canManage(farm) &&
      renderDisclosure(
        "Delete",
        h(
          "p.muted",
          "The capture leaves its case, lists and reports, with any examination or treatment recorded on it. You can restore it from History for 30 days.",
        ),
        renderActionButton("Delete this capture", deleteCapture),
      ),
  ];
}
