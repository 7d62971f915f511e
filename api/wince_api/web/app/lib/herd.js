// An offline cache of the farms' animals, as `{farm, animal, species}` with a farm's id and an animal's tag.
// The server's lists replace it and are never merged into it, so a corrected or deleted tag disappears.

import { getJson, getSession, localStore } from "./api.js";

const RECENT_CAPTURE_COUNT = 30;
const PAGE_SIZE = 200;
const MAX_HERD_SIZE = 5000; // Bounds the use of localStorage. A tag beyond it can still be typed.
const LARGE_HERD_MAX_AGE_MS = 3600_000;

/** Approximates the server's tag normalisation. */
export const normalizeTag = (tag) => (tag ?? "").normalize("NFKC").replace(/\s/g, "").toLowerCase();

/** The animals of the latest captures, newest first and with repeats, each with its `assessment` id. */
export const listRecentAnimals = () => localStore.get("recent-animals") ?? [];
export const listHerd = () => localStore.get("herd-cache")?.animals ?? [];

export function addRecentAnimal(assessment, { farm, animal, species }) {
  const entries = [{ assessment, farm, animal, species }, ...listRecentAnimals()];
  localStore.set("recent-animals", entries.slice(0, RECENT_CAPTURE_COUNT));
}

/** Reload the cache. With `allowStaleHerd`, a herd of several pages is reloaded only hourly. Never rejects. */
export async function refreshHerd({ allowStaleHerd = false } = {}) {
  const { key, farms } = getSession();
  const getFarmId = (name) => farms.find((farm) => farm.name === name)?.id;
  const buildEntry = ({ farm, animal, tag, species }) => ({ farm: getFarmId(farm), animal: animal ?? tag, species });
  const saveCache = (name, value) => getSession()?.key === key && localStore.set(name, value);
  const refreshRecent = async () => {
    const { items } = await getJson("/assessments", { limit: RECENT_CAPTURE_COUNT, brief: true });
    saveCache(
      "recent-animals",
      items.map((item) => ({ assessment: item.id, ...buildEntry(item) })),
    );
  };
  const refreshAll = async () => {
    const cache = localStore.get("herd-cache");
    if (allowStaleHerd && cache?.animals.length > PAGE_SIZE && Date.now() - cache.time < LARGE_HERD_MAX_AGE_MS) return;
    const animals = [];
    let cursor;
    do {
      const page = await getJson("/animals", { limit: PAGE_SIZE, cursor });
      animals.push(...page.items.map(buildEntry));
      cursor = page.next_cursor;
    } while (cursor && animals.length < MAX_HERD_SIZE);
    saveCache("herd-cache", { time: Date.now(), animals });
  };
  await Promise.allSettled([refreshRecent(), refreshAll()]);
}
