// The capture page: choose an animal, then record or pick a file.

import { createCaptureFields } from "../capture/fields.js";
import { canRecord, recordClip } from "../capture/recorder.js";
import { getSession, localStore } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";
import { capitalize } from "../lib/format.js";
import { normalizeTag, refreshHerd } from "../lib/herd.js";
import { addCapture } from "../lib/outbox.js";

const DRAFT_KEY = "capture-draft";
const DRAFT_MAX_AGE_MS = 30 * 60_000;
const RAW_STREAM_EXTENSIONS = ".dav,.h264,.264,.h265,.265,.hevc,.mjpeg,.mjpg"; // `video/*` does not match them.
const CAMERA_APP_ADVICE = "On an iPhone, film with its Camera app and pick the file, for a sharper picture.";

/** `query` may name an animal by `farm`, `animal` and `species`. */
export function renderCapturePage(_, query, signal) {
  const { farms, limits } = getSession();
  if (!farms.length) return [h("h1", "Check an animal"), h("p", "You belong to no farm. Ask its admin for a link.")];

  const fields = createCaptureFields(getInitialValues(query));
  fields.node.addEventListener("input", () => {
    localStore.set(DRAFT_KEY, { ...fields.getDraft(), time: Date.now() });
    history.replaceState(null, "", "#/film"); // A reload must restore the draft, and not the link's animal.
  });
  refreshHerd({ allowStaleHerd: true }).then(() => signal.aborted || fields.updateSuggestions());

  const errorMessage = h("p.error", { role: "alert" });
  const actions = h("fieldset.capture-actions");
  const validateCapture = (file) => {
    setChildren(errorMessage, getValidationError(fields.getValues(), file, limits));
    return !errorMessage.textContent;
  };
  const submitCapture = async (file, timeFields) => {
    if (!validateCapture(file)) return;
    actions.disabled = true;
    const values = fields.getValues();
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    localStorage.removeItem(DRAFT_KEY);
    localStore.set("last-capture", { farm: values.farm, species: values.species });
    const id = await addCapture(file, { ...values, ...timeFields, time_zone: timeZone });
    if (!signal.aborted) location.hash = `#/sending/${id}`;
  };
  const renderFilePicker = (kind, label, attributes) => {
    const onclick = (event) => validateCapture() || event.preventDefault();
    const onchange = async ({ target }) => {
      const [file] = target.files;
      // The server prefers the time in the file's metadata.
      if (file) await submitCapture(file, { file_modified_at: new Date(file.lastModified).toISOString() });
      target.value = ""; // Otherwise picking the same file after a validation error fires no event.
    };
    const input = h("input.visually-hidden", { type: "file", onclick, onchange, ...attributes });
    return h(`label.button.${kind}`, label, input);
  };
  const filmAnimal = async () => {
    if (!validateCapture()) return;
    const { animal, species } = fields.getValues();
    try {
      const title = `${animal || "No tag"} · ${capitalize(species)}`;
      const recording = await recordClip(title, limits.recommended_clip, signal);
      if (recording) await submitCapture(recording.file, { captured_at: recording.startedAt.toISOString() });
    } catch (error) {
      setChildren(errorMessage, error.message);
      if (error.isCameraUnavailable) updateActions(false);
    }
  };
  const updateActions = (usesRecorder) =>
    setChildren(
      actions,
      errorMessage,
      !usesRecorder && h("p.muted", !isSecureContext && "Filming inside Wince needs HTTPS. ", CAMERA_APP_ADVICE),
      usesRecorder
        ? h("button.primary", { onclick: filmAnimal }, `Film ${limits.recommended_clip.seconds} seconds`)
        : renderFilePicker("primary", "Use the phone's camera", { accept: "video/*", capture: "environment" }),
      renderFilePicker("plain", "Pick a file", { accept: getAcceptedTypes() }),
    );

  return h(
    "section.capture.narrow",
    h("h1", "Check an animal"),
    h("img.framing", {
      src: "/app/framing.svg",
      alt: "Stand behind a barrier, a metre away. Get the whole head and both ears in the frame.",
    }),
    fields.node,
    updateActions(canRecord()),
  );
}

/** A link always determines the animal. The draft is restored without a link, or if it is about the same animal. */
function getInitialValues(query) {
  const findFarmId = (farm) => getSession().farms.find(({ id, name }) => farm === id || farm === name)?.id;
  const lastCapture = localStore.get("last-capture") ?? {};
  const defaults = { farm: findFarmId(lastCapture.farm), defaultSpecies: lastCapture.species };
  const storedDraft = localStore.get(DRAFT_KEY);
  const draft = Date.now() - storedDraft?.time < DRAFT_MAX_AGE_MS ? storedDraft : null;
  if (!query.farm && !query.animal) return draft ?? defaults;
  const farm = query.farm ? (findFarmId(query.farm) ?? query.farm) : defaults.farm;
  const { animal, species } = query;
  const isDraftOfAnimal =
    animal &&
    draft?.farm === farm &&
    normalizeTag(draft?.animal) === normalizeTag(animal) &&
    draft.species === (species ?? draft.species);
  const concern = isDraftOfAnimal ? draft.concern : "";
  return { farm, animal, species, concern, defaultSpecies: species ?? defaults.defaultSpecies };
}

/** A phone gets only media types, because other types can replace its photo picker by a file browser. */
function getAcceptedTypes() {
  return matchMedia("(pointer: coarse)").matches ? "image/*,video/*" : `image/*,video/*,${RAW_STREAM_EXTENSIONS}`;
}

function getValidationError({ farm }, file, limits) {
  if (!farm) return "Choose a farm first.";
  if (file?.size > limits.file_bytes)
    return `That file is over ${Math.floor(limits.file_bytes / 1e6)} MB. Film a shorter clip.`;
  return file?.size === 0 && "That file is empty.";
}
