// The unread part of the signed-in person's inbox, kept current by a long poll.

import { getJson, getSession, LONG_POLL_S, sendJson } from "./api.js";
import { h, sleep } from "./dom.js";
import { refreshPage } from "./live.js";

const MAX_PAGE_SIZE = 200;
const MIN_POLL_INTERVAL_MS = 1000;
const MAX_BACKOFF_MS = 15_000;
const TAB_BAR_HEIGHT_PX = 56;

/** Emits "change" when the result of `getUnread` changes. */
export const inboxEvents = new EventTarget();
const EMPTY_INBOX = { count: 0, items: [] };
let unread = EMPTY_INBOX;
let watchedKey = null;
let displayedContents = []; // `{node, matchesItem}` for each node that has been on screen

/** `{count, items}`. `items` holds the newest `MAX_PAGE_SIZE` at most. */
export const getUnread = () => unread;

function setUnread(value) {
  unread = value;
  inboxEvents.dispatchEvent(new Event("change"));
  markDisplayedItemsRead();
}

/** Follow the current session's inbox until the session changes. Idempotent. */
export async function watchInbox() {
  const key = getSession()?.key ?? null;
  if (key === watchedKey) return;
  watchedKey = key;
  setUnread(EMPTY_INBOX);
  let [version, delayMs] = [null, MIN_POLL_INTERVAL_MS];
  while (key && key === watchedKey) {
    const startedAt = Date.now();
    try {
      // A hidden tab does not poll, because a browser allows only six connections to a host.
      if (!document.hidden && navigator.onLine) version = await pollInbox(key, version);
      delayMs = MIN_POLL_INTERVAL_MS;
    } catch {
      delayMs = Math.min(2 * delayMs, MAX_BACKOFF_MS);
    }
    await sleep(startedAt + delayMs - Date.now());
  }
}

/** Wait until the inbox differs from `version`, and return its new version. */
async function pollInbox(key, version) {
  const status = await getJson("/inbox/status", { version, wait: LONG_POLL_S }, { key });
  if (status.version === version) return version;
  const query = { unread: true, limit: MAX_PAGE_SIZE };
  const items = status.unread_count ? (await getJson("/inbox", query, { key })).items : [];
  if (key !== watchedKey) return version;
  setUnread({ count: status.unread_count, items });
  refreshPage();
  return status.version;
}

/** `selection` is `{ids}` or `{until}`, with an optional `read: false`. */
export const markRead = (selection) => sendJson("POST", "/inbox/read", selection);

function markDisplayedItemsRead() {
  displayedContents = displayedContents.filter(({ node }) => node.isConnected);
  const items = unread.items.filter((item) => displayedContents.some(({ matchesItem }) => matchesItem(item)));
  if (items.length && !document.hidden) markRead({ ids: items.map((item) => item.id) }).catch(() => {});
}

document.addEventListener("visibilitychange", markDisplayedItemsRead);

/** Mark the items that satisfy `matchesItem` as read, once both the top and the bottom of `node` have been on screen. */
export function markReadWhenDisplayed(node, matchesItem) {
  const [topEdge, bottomEdge] = [h("span.edge.top"), h("span.edge.bottom")];
  const pendingEdges = new Set([topEdge, bottomEdge]);
  const onIntersection = (entries) => {
    for (const entry of entries) if (entry.isIntersecting) pendingEdges.delete(entry.target);
    if (pendingEdges.size) return;
    observer.disconnect();
    displayedContents.push({ node, matchesItem });
    markDisplayedItemsRead();
  };
  const observer = new IntersectionObserver(onIntersection, { rootMargin: `0px 0px -${TAB_BAR_HEIGHT_PX}px 0px` });
  for (const edge of pendingEdges) observer.observe(edge);
  node.classList.add("observed");
  node.append(topEdge, bottomEdge);
  return node;
}
