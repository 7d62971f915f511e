// The REST client, and the state kept in localStorage.

import { reloadPage, sleep } from "./dom.js";

const REQUEST_TIMEOUT_MS = 60_000;
export const LONG_POLL_S = 25;
const OFFLINE_MESSAGE = "Wince cannot be reached. Check the signal, and try again.";

export const localStore = {
  get: (name) => JSON.parse(localStorage.getItem(name)),
  set: (name, value) => localStorage.setItem(name, JSON.stringify(value)),
};

/** `{key, keyId, me, farms, limits}`, or null. */
export const getSession = () => localStore.get("session");
export const isVet = (name) => getSession().farms.some((farm) => farm.role === "vet" && (!name || farm.name === name));
/** Whether the user is a farmer or an admin of farm `name`. */
export const canManage = (name) => getSession().farms.some((farm) => farm.name === name && farm.role !== "vet");

export class ApiError extends Error {
  /** `status` is 0 if the server was unreachable. */
  constructor(status = 0, problem = {}) {
    super(problem.detail ?? (status ? `The server answered ${status}. Try again shortly.` : OFFLINE_MESSAGE));
    Object.assign(this, { status, code: problem.code, headings: problem.headings });
  }
}

export function buildQuery(values) {
  const entries = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return entries.length ? `?${new URLSearchParams(entries)}` : "";
}

export async function sendRequest(path, { key = getSession()?.key, headers, ...options } = {}) {
  const controller = new AbortController(); // `AbortSignal.timeout` needs iOS 16.
  setTimeout(() => controller.abort(), REQUEST_TIMEOUT_MS);
  const response = await fetch(path, {
    signal: controller.signal,
    ...options,
    headers: { Authorization: `Bearer ${key}`, ...headers },
  }).catch(() => {
    throw new ApiError();
  });
  if (response.status < 400) return response;
  const problem = await response.json().catch(() => ({}));
  // A captive portal can answer 401 too, but without this code.
  if (problem.code === "unauthenticated" && key && key === getSession()?.key)
    clearSession("Your key has been revoked, so you were signed out.");
  throw new ApiError(response.status, problem);
}

async function parseJson(response) {
  if (response.status === 204) return null;
  return response.json().catch(() => {
    throw new ApiError();
  });
}

export const getJson = (path, values = {}, options = {}) =>
  sendRequest(`/v1${path}${buildQuery(values)}`, options).then(parseJson);

export const sendJson = (method, path, body, options) =>
  getJson(
    path,
    {},
    { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" }, ...options },
  );

/** Fetch the session of `key`. Callers store it, so that the capture page opens offline. */
export async function fetchSession(key) {
  const [me, farms, limits] = await Promise.all(["/me", "/farms", "/limits"].map((path) => getJson(path, {}, { key })));
  return { key, me, farms: farms.items, limits };
}

export async function renewSession() {
  const previous = getSession();
  const current = await fetchSession(previous.key);
  if (getSession()?.key === previous.key) localStore.set("session", { ...previous, ...current });
}

export function clearSession(message) {
  localStorage.clear();
  if (message) localStore.set("signed-out", message);
  reloadPage();
}

/** Long-poll until assessment `id` finishes, retrying network errors. Null if it was deleted or `signal` aborts. */
export async function waitForAssessment(id, signal) {
  while (!signal?.aborted && getSession()) {
    const record = await getJson(`/assessments/${id}`, { wait: LONG_POLL_S }).catch((error) => error);
    if (record.status === 404) break;
    if (isFinished(record)) return record;
    await sleep(1000);
  }
  return null;
}

export const isFinished = (record) => ["done", "failed"].includes(record.status);

/** Save and restore the values of `controls` under `name`. Returns a function that deletes the draft. */
export function persistDraft(name, controls) {
  const key = `draft ${name}`;
  const draft = localStore.get(key);
  const isCheckable = (control) => ["radio", "checkbox"].includes(control.type);
  const saveDraft = () => {
    const activeControls = controls.filter((control) => !isCheckable(control) || control.checked);
    localStore.set(key, Object.fromEntries(activeControls.map((control) => [control.name, control.value])));
  };
  for (const control of controls) {
    if (!isCheckable(control)) control.value = draft?.[control.name] ?? control.value;
    else if (draft) control.checked = draft[control.name] === control.value;
    control.addEventListener("input", saveDraft);
  }
  return () => localStorage.removeItem(key);
}

/** Record that the verdicts of assessments `ids` were displayed, so that a later rating is not marked as blind. */
export function markVerdictsSeen(ids) {
  if (isVet()) localStore.set("seen", [...new Set([...ids, ...(localStore.get("seen") ?? [])])].slice(0, 5000));
}
