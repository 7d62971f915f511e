// The outbox's storage in IndexedDB, which all tabs and users of the browser share.
//
// A record is `{id, time, person, fields, media: {name, type, size}, previousFields?, uploadKey?}`. Its content is copied
// into ArrayBuffers, because a stored `File` can be a reference to a file that the system later deletes, and some Safari
// releases send one as an empty body. A record has `file` instead if it is `isUnsaved`, or was stored by 0.2.0.

const CHUNK_BYTES = 4_000_000;
const ORPHAN_AGE_MS = 24 * 3600_000; // Younger chunks without a record may belong to a write in another tab.

/** Records that IndexedDB refused, by id. They last until the page closes. */
const unsavedRecords = new Map();

const getChunkRange = (id) => IDBKeyRange.bound([id, 0], [id, Infinity]);

/** Each transaction opens its own connection, because Safari drops connections while the app is in the background. */
function runTransaction(mode, operation) {
  return new Promise((resolve, reject) => {
    const openRequest = indexedDB.open("wince", 2);
    openRequest.onupgradeneeded = ({ oldVersion }) => {
      if (oldVersion < 1) openRequest.result.createObjectStore("captures", { keyPath: "id" });
      openRequest.result.createObjectStore("chunks");
    };
    openRequest.onerror = () => reject(openRequest.error);
    openRequest.onsuccess = () => {
      try {
        const transaction = openRequest.result.transaction(["captures", "chunks"], mode, { durability: "strict" });
        const request = operation(transaction.objectStore("captures"), transaction.objectStore("chunks"));
        transaction.oncomplete = () => resolve(request?.result);
        transaction.onabort = () => reject(transaction.error);
      } catch (error) {
        reject(error);
      }
      openRequest.result.close();
    };
  });
}

export const getMedia = (record) => record.media ?? record.file;
export const listStoredRecords = () => runTransaction("readonly", (records) => records.getAll());
export const listUnsavedRecords = () => [...unsavedRecords.values()];

/** Store `record` with the content of `file`, or keep both in memory if that fails. */
export async function addRecord(record, file) {
  const { id } = record;
  try {
    for (let offset = 0; offset < file.size; offset += CHUNK_BYTES) {
      const chunk = await file.slice(offset, offset + CHUNK_BYTES).arrayBuffer();
      await runTransaction("readwrite", (_, chunks) => chunks.put(chunk, [id, offset]));
    }
    const media = { name: file.name, type: file.type, size: file.size };
    await runTransaction("readwrite", (records) => records.put({ ...record, media }));
  } catch {
    unsavedRecords.set(id, { ...record, file, isUnsaved: true });
    await runTransaction("readwrite", (_, chunks) => chunks.delete(getChunkRange(id))).catch(() => {});
  }
}

/** Atomically replace record `id` by `transform(record)`, where null deletes it. Resolves to whether it existed. */
export async function updateRecord(id, transform) {
  if (unsavedRecords.has(id)) {
    const record = transform(unsavedRecords.get(id));
    if (record) unsavedRecords.set(id, record);
    else unsavedRecords.delete(id);
    return true;
  }
  const previous = await runTransaction("readwrite", (records, chunks) => {
    const request = records.get(id);
    request.onsuccess = () => {
      const record = request.result && transform(request.result);
      if (record) return records.put(record);
      records.delete(id);
      chunks.delete(getChunkRange(id));
    };
    return request;
  });
  return Boolean(previous);
}

/** Resolves to an ArrayBuffer of at most `CHUNK_BYTES` of the content, starting at `offset`. */
export async function readChunk({ id, file }, offset) {
  if (file) return file.slice(offset, offset + CHUNK_BYTES).arrayBuffer();
  const start = offset - (offset % CHUNK_BYTES);
  const chunk = await runTransaction("readonly", (_, chunks) => chunks.get([id, start]));
  return chunk.slice(offset - start);
}

export async function readBlob(record) {
  const [{ size, type }, parts] = [getMedia(record), []];
  for (let offset = 0; offset < size; offset += CHUNK_BYTES) parts.push(new Blob([await readChunk(record, offset)]));
  return new Blob(parts, { type });
}

/** Delete the chunks of writes that a closed page left unfinished. An id begins with its creation time. */
export function deleteOrphanChunks() {
  return runTransaction("readwrite", (records, chunks) => {
    const [idRequest, keyRequest] = [records.getAllKeys(), chunks.getAllKeys()];
    keyRequest.onsuccess = () => {
      const ids = new Set(idRequest.result);
      for (const [id, offset] of keyRequest.result)
        if (!ids.has(id) && parseInt(id) < Date.now() - ORPHAN_AGE_MS) chunks.delete([id, offset]);
    };
  });
}
