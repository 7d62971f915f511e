// One attempt to deliver a stored capture, such that any number of attempts and edits yield one assessment.
//
// An edit keeps the earlier fields as `previousFields`, because the server may hold part or all of an upload with them.

import { sendJson } from "../lib/api.js";
import { getMedia, readChunk, updateRecord } from "./store.js";
import { appendChunk, createUpload, terminateUpload } from "../lib/tus.js";

const REJECTION_STATUSES = [403, 404, 413, 422];

/** Whether a retry cannot help. An error without a `code` is not Wince's, so its status means nothing. */
export const isRejection = (error) => Boolean(error.code) && REJECTION_STATUSES.includes(error.status);
export const areFieldsEqual = (first, second) => JSON.stringify(first) === JSON.stringify(second);

const openUpload = (capture, fields) => createUpload(capture.uploadKey ?? capture.id, fields, getMedia(capture).size);

/**
 * Resolves to the assessment's id, after deleting the record unless it was edited meanwhile.
 * `onProgress` receives the number of bytes sent, and `onAdvance` is called when the server acknowledges new bytes.
 */
export async function deliverCapture(capture, listeners, signal) {
  const assessment =
    (capture.previousFields && (await settlePreviousUpload(capture))) ||
    (await uploadContent(capture, listeners, signal));
  await updateRecord(capture.id, (stored) =>
    areFieldsEqual(stored.fields, capture.fields) ? null : { ...stored, previousFields: capture.fields },
  );
  return assessment;
}

/** Free the server's quota of a discarded `capture`. If the server is unreachable, the upload expires by itself. */
export function abandonUpload(capture) {
  openUpload(capture, capture.previousFields ?? capture.fields)
    .then(terminateUpload)
    .catch(() => {});
}

async function uploadContent(capture, { onProgress, onAdvance }, signal) {
  let upload = await openUpload(capture, capture.fields).catch(async (error) => {
    if (!isRejection(error) || !error.message.startsWith("captured_at")) throw error;
    // The phone's clock is wrong, so the server supplies the time.
    const removeTime = (record) => ({ ...record.fields, captured_at: "" });
    await updateRecord(capture.id, (stored) => ({ ...stored, fields: removeTime(stored) }));
    return openUpload(capture, (capture.fields = removeTime(capture)));
  });
  while (!upload.assessment) {
    onProgress(upload.offset);
    upload = await appendChunk(upload, await readChunk(capture, upload.offset), onProgress, signal);
    onAdvance();
  }
  return upload.assessment;
}

/** Correct the assessment that `previousFields` created and resolve to its id, or else remove their upload. */
async function settlePreviousUpload(capture) {
  const { id, fields, previousFields } = capture;
  const ignoreRejection = (error) => (isRejection(error) ? null : Promise.reject(error));
  const upload = await openUpload(capture, previousFields).catch(ignoreRejection);
  if (upload?.assessment && fields.farm === previousFields.farm) {
    const correction = { animal: fields.animal || null, species: fields.species, concern: fields.concern || null };
    return (await sendJson("PATCH", `/assessments/${upload.assessment}`, correction)).id;
  }
  if (upload?.assessment) {
    // An assessment cannot move to another farm, and it keeps its idempotency key when it is deleted.
    await sendJson("DELETE", `/assessments/${upload.assessment}`).catch((error) => {
      if (error.code !== "not_found") throw error;
    });
    capture.uploadKey = `${id}-${upload.assessment}`;
  } else if (upload) await terminateUpload(upload);
  await updateRecord(id, (stored) => ({
    ...stored,
    uploadKey: capture.uploadKey,
    previousFields: areFieldsEqual(stored.fields, fields) ? null : fields,
  }));
  return null;
}
