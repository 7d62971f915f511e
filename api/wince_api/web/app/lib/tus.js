// A tus client. Creating an upload again with the same idempotency key and fields returns its current state.
//
// An upload is `{url, offset, assessment, apiKey}`, where `assessment` is an id once the server has every byte.

import { ApiError, getSession, sendRequest } from "./api.js";

const TUS = { "Tus-Resumable": "1.0.0" };
const STALL_TIMEOUT_MS = 45_000;

const encodeBase64 = (text) => btoa(String.fromCharCode(...new TextEncoder().encode(text)));

/** Throws for a response without tus headers, which came from an intermediary such as a captive portal. */
function parseState(status, getHeader) {
  if (!/^\d+$/.test(getHeader("Upload-Offset"))) throw new ApiError(status);
  return { offset: Number(getHeader("Upload-Offset")), assessment: getHeader("Wince-Assessment")?.split("/").pop() };
}

export async function createUpload(idempotencyKey, fields, size) {
  const apiKey = getSession()?.key; // An upload belongs to its creator, even if the session changes meanwhile.
  const entries = Object.entries(fields).filter(([, value]) => value);
  const metadata = entries.map(([name, value]) => `${name} ${encodeBase64(value)}`).join();
  const { status, headers } = await sendRequest("/v1/uploads", {
    method: "POST",
    key: apiKey,
    headers: { ...TUS, "Upload-Length": size, "Upload-Metadata": metadata, "Idempotency-Key": idempotencyKey },
  });
  return { url: headers.get("Location"), apiKey, ...parseState(status, (name) => headers.get(name)) };
}

export async function terminateUpload({ url, apiKey }) {
  const { status } = await sendRequest(url, { method: "DELETE", key: apiKey, headers: TUS });
  if (status !== 204) throw new ApiError(status);
}

/**
 * Send the ArrayBuffer `chunk` at `upload.offset`, and resolve to the advanced upload. Throws if it did not advance.
 * `onProgress` receives the number of bytes sent, including those of earlier chunks.
 */
export async function appendChunk(upload, chunk, onProgress, signal) {
  const xhr = await sendPatch(upload, chunk, onProgress, signal);
  // The upload expired or was terminated. That is not a rejection, because the next attempt creates it again.
  if (xhr.response?.code === "not_found") throw new ApiError(0, { code: "upload_gone", detail: "Starting again." });
  if (xhr.status !== 204) throw new ApiError(xhr.status, xhr.response ?? {});
  const state = parseState(xhr.status, (name) => xhr.getResponseHeader(name));
  if (!state.assessment && state.offset <= upload.offset)
    throw new ApiError(0, { code: "no_progress", detail: "Nothing reached the server. Trying again shortly." });
  return { ...upload, ...state };
}

// Only XMLHttpRequest reports upload progress.
function sendPatch({ url, offset, apiKey }, chunk, onProgress, signal) {
  return new Promise((resolve, reject) => {
    if (signal.aborted) return reject(new ApiError());
    const xhr = new XMLHttpRequest();
    const abort = () => xhr.abort();
    let stallTimer = setTimeout(abort, STALL_TIMEOUT_MS);
    addEventListener("offline", abort);
    signal.onabort = abort;
    xhr.open("PATCH", url);
    xhr.responseType = "json";
    const chunkHeaders = { "Upload-Offset": offset, "Content-Type": "application/offset+octet-stream" };
    for (const pair of Object.entries({ ...TUS, ...chunkHeaders, Authorization: `Bearer ${apiKey}` }))
      xhr.setRequestHeader(...pair);
    xhr.upload.onprogress = (event) => {
      clearTimeout(stallTimer);
      stallTimer = setTimeout(abort, STALL_TIMEOUT_MS);
      onProgress(offset + event.loaded);
    };
    xhr.onloadend = () => {
      clearTimeout(stallTimer);
      removeEventListener("offline", abort);
      resolve(xhr);
    };
    xhr.send(chunk);
  });
}
