// A persistent upload queue: captures stay in IndexedDB until the server acknowledges them.

import { abandonUpload, areFieldsEqual, deliverCapture, isRejection } from "../capture/delivery.js";
import * as store from "../capture/store.js";
import { getSession, localStore } from "./api.js";
import { addRecentAnimal } from "./herd.js";

const MIN_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 30_000;
const MAX_DELIVERIES = 10;

/** Dispatches "change". */
export const outboxEvents = new EventTarget();
const emitChange = () => outboxEvents.dispatchEvent(new Event("change"));

/** This tab's `{sentBytes, error, isRejected, controller}` by capture id, for the current session. */
const statuses = new Map();
const pausedIds = new Set();
let storedRecords = [];
let isStoreReadable = true;

const listCaptures = () => [...storedRecords, ...store.listUnsavedRecords()];
export const countCaptures = () => listCaptures().length;
export const isOutboxReadable = () => isStoreReadable;
export const getUploadStatus = (id) => statuses.get(id) ?? {};

/** The user's latest delivered captures, newest first: `{id, time, assessment}`. */
export const listDeliveries = () => localStore.get("deliveries") ?? [];

/** List the captures that the signed-in user can send. Those of other farms stay stored until a member signs in. */
export function listPendingCaptures() {
  const { me, farms } = getSession() ?? { farms: [] };
  return listCaptures().filter(
    (capture) => capture.person === me?.id || farms.some((farm) => farm.id === capture.fields.farm),
  );
}

/** Synchronise with IndexedDB, which another tab may have changed. */
async function reloadCaptures() {
  const records = await store.listStoredRecords().catch(() => null);
  [storedRecords, isStoreReadable] = [records ?? storedRecords, Boolean(records)];
  emitChange();
}

export async function openOutbox() {
  await reloadCaptures();
  store.deleteOrphanChunks().catch(() => {});
  addEventListener("online", flushOutbox);
  addEventListener("storage", ({ key }) => ["session", "deliveries"].includes(key) && flushOutbox());
  document.addEventListener("visibilitychange", flushOutbox);
  addEventListener("beforeunload", (event) => store.listUnsavedRecords().length && event.preventDefault());
}

export async function addCapture(file, fields) {
  const id = [Date.now(), ...crypto.getRandomValues(new Uint32Array(3))].join("-");
  navigator.storage?.persist?.();
  await store.addRecord({ id, time: Date.now(), person: getSession().me.id, fields }, file);
  await reloadCaptures();
  flushOutbox();
  return id;
}

/** Suspend the upload of capture `id`. Returns a function that resumes it. */
export function pauseCapture(id) {
  pausedIds.add(id);
  getUploadStatus(id).controller?.abort();
  return () => pausedIds.delete(id) && retryCapture(id);
}

/** Merge `changes` into the fields of capture `id`. Resolves to false if it is no longer in the outbox. */
export async function editCapture(id, changes) {
  const isPending = await store.updateRecord(id, (stored) => {
    const fields = { ...stored.fields, ...changes };
    if (areFieldsEqual(fields, stored.fields)) return stored;
    return { ...stored, fields, previousFields: stored.previousFields ?? stored.fields };
  });
  await reloadCaptures();
  return isPending;
}

export async function discardCapture(capture) {
  const resumeCapture = pauseCapture(capture.id);
  await store.updateRecord(capture.id, () => null).finally(resumeCapture);
  abandonUpload(capture);
  await reloadCaptures();
}

export function retryCapture(id) {
  statuses.delete(id);
  flushOutbox();
}

let [isFlushing, isFlushRequested] = [false, false];
let backoffMs = MIN_BACKOFF_MS;
let timer, statusApiKey;

const listSendableCaptures = () =>
  listPendingCaptures().filter(({ id }) => !getUploadStatus(id).isRejected && !pausedIds.has(id));

export async function flushOutbox() {
  isFlushRequested = true;
  if (isFlushing) return;
  isFlushing = true;
  clearTimeout(timer);
  try {
    while (isFlushRequested) {
      isFlushRequested = false;
      await attemptEachCapture();
    }
  } finally {
    isFlushing = false;
    const hasSendable = listSendableCaptures().length > 0;
    timer = setTimeout(flushOutbox, hasSendable ? backoffMs : MAX_BACKOFF_MS);
    backoffMs = hasSendable ? Math.min(2 * backoffMs, MAX_BACKOFF_MS) : MIN_BACKOFF_MS;
  }
}

async function attemptEachCapture() {
  if (statusApiKey !== getSession()?.key) statuses.clear(); // A rejection, such as a quota, may be one person's.
  statusApiKey = getSession()?.key;
  const attemptedIds = new Set();
  for (;;) {
    await reloadCaptures();
    const capture = listSendableCaptures().find(({ id }) => !attemptedIds.has(id));
    if (!capture) return;
    attemptedIds.add(capture.id);
    await attemptCapture(capture);
  }
}

async function attemptCapture(capture) {
  const status = { ...getUploadStatus(capture.id), controller: new AbortController() };
  statuses.set(capture.id, status);
  const listeners = {
    onProgress: (sentBytes) => {
      Object.assign(status, { sentBytes, error: null });
      emitChange();
    },
    onAdvance: () => (backoffMs = MIN_BACKOFF_MS),
  };
  const apiKey = getSession().key;
  try {
    const assessment = await deliverCapture(capture, listeners, status.controller.signal);
    statuses.delete(capture.id);
    if (getSession()?.key === apiKey) recordDelivery(capture, assessment);
  } catch (error) {
    Object.assign(status, { error, isRejected: isRejection(error) });
  }
}

function recordDelivery({ id, time, fields }, assessment) {
  const others = listDeliveries().filter((delivery) => delivery.id !== id);
  localStore.set("deliveries", [{ id, time, assessment }, ...others].slice(0, MAX_DELIVERIES));
  addRecentAnimal(assessment, fields);
}
