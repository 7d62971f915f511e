// POST requests that take effect once, even if a response is lost and the page is reloaded before the retry.

import { getJson, localStore } from "./api.js";

const CONFLICT_MESSAGE =
  "An earlier version of this was already saved. Check it on this page, and save again only to add another entry.";

/**
 * POST `body` to `path`. Until the server answers, the idempotency key and `path` stay stored under `name`.
 * Resolves to the response's JSON.
 */
export async function postOnce(name, path, body) {
  const storageKey = `pending ${name}`;
  const request = localStore.get(storageKey) ?? { path, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  localStore.set(storageKey, request);
  const headers = { "Content-Type": "application/json", "Idempotency-Key": request.key };
  try {
    const response = await getJson(request.path, {}, { method: "POST", body: JSON.stringify(body), headers });
    localStorage.removeItem(storageKey);
    return response;
  } catch (error) {
    // After any other error, an earlier attempt with this key may still have succeeded.
    if (["idempotency_conflict", "not_found"].includes(error.code)) localStorage.removeItem(storageKey);
    throw error.code === "idempotency_conflict" ? new Error(CONFLICT_MESSAGE) : error;
  }
}
