// The dialog that edits a waiting capture.

import { h, renderForm } from "../lib/dom.js";
import { editCapture, pauseCapture } from "../lib/outbox.js";
import { createCaptureFields } from "./fields.js";

/** The upload is paused until the dialog closes, which it also does when `signal` aborts. */
export function openEditor(capture, signal) {
  const resumeCapture = pauseCapture(capture.id);
  const fields = createCaptureFields({ ...capture.fields, defaultSpecies: capture.fields.species }, { isEdit: true });
  const closeDialog = () => dialog.close();
  const saveChanges = async () => {
    const values = fields.getValues();
    if (!values.farm) throw new Error("Choose a farm first.");
    if (!(await editCapture(capture.id, values)))
      throw new Error("It was sent meanwhile, without these changes. Correct it from History.");
    closeDialog();
  };
  const onclose = () => {
    dialog.remove();
    resumeCapture();
  };
  const dialog = h(
    "dialog.editor",
    { "aria-label": "Edit the capture", onclose },
    h("h2", "Edit the capture", h("small", "It is not sent while you edit it.")),
    renderForm(
      saveChanges,
      fields.node,
      h("div.actions", h("button.primary", "Save"), h("button", { type: "button", onclick: closeDialog }, "Cancel")),
    ),
  );
  signal.addEventListener("abort", closeDialog);
  document.body.append(dialog);
  dialog.showModal();
}
