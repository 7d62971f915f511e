// Server data that stays current while its page is open.

import { h, reloadPage, renderActionButton, renderAsync, setChildren } from "./dom.js";

// Changes that reach nobody's inbox, such as another vet's examination, appear within this interval.
const REFRESH_INTERVAL_MS = 20_000;

/** Emits "change" when the result of `isPageStale` changes. */
export const stalenessEvents = new EventTarget();
const activeSources = new Set();

export const isPageStale = () => [...activeSources].some((source) => source.isStale);

/** Refetch all live data of the open page. Call it after each write. It never rejects. */
export const refreshPage = () => Promise.all([...activeSources].map((source) => source.refresh()));

export function startPeriodicRefresh() {
  const refreshIfVisible = () => document.hidden || refreshPage();
  setInterval(refreshIfVisible, REFRESH_INTERVAL_MS);
  addEventListener("online", refreshIfVisible);
  document.addEventListener("visibilitychange", refreshIfVisible);
}

/** A signed URL differs in each response, so only its presence is compared. */
const computeFingerprint = (data) => JSON.stringify(data, (key, value) => (key === "thumbnail_url" ? !!value : value));

class LiveData {
  constructor(fetchData, data) {
    Object.assign(this, { fetchData, data, isStale: false, views: [], queue: Promise.resolve(), queuedRefresh: null });
  }

  /** Replace `data` by the async result of `computeData(data)`. Updates run in order, so none overwrites a newer one. */
  update(computeData) {
    const result = this.queue.then(async () => {
      this.data = await computeData(this.data);
      for (const updateView of this.views) updateView();
    });
    this.queue = result.catch(() => {});
    return result;
  }

  refresh() {
    const fetchLatest = (previous) => {
      this.queuedRefresh = null;
      return this.fetchData(previous);
    };
    return (this.queuedRefresh ??= this.update(fetchLatest).then(
      () => this.setStale(false),
      // If the record was deleted, the router shows its error page.
      (error) => (error.status === 404 && activeSources.has(this) ? reloadPage() : this.setStale(true)),
    ));
  }

  setStale(isStale) {
    this.isStale = isStale;
    stalenessEvents.dispatchEvent(new Event("change"));
  }

  /** Fill `node` with `renderContent(select(data))`, and again whenever the selected value changes. Returns `node`. */
  bind(node, select, renderContent) {
    let renderedFingerprint = null;
    const updateView = () => {
      const value = select(this.data);
      const fingerprint = computeFingerprint(value);
      if (fingerprint === renderedFingerprint) return;
      renderedFingerprint = fingerprint;
      const focusedElement = document.activeElement;
      setChildren(node, renderContent(value));
      if (node.contains(focusedElement)) focusedElement.focus({ preventScroll: true });
    };
    this.views.push(updateView);
    updateView();
    return node;
  }
}

/** Call `fetchData()` now, and `fetchData(previousData)` at each refresh until `signal` aborts. */
export async function loadLiveData(fetchData, signal) {
  const source = new LiveData(fetchData);
  if (!signal.aborted) activeSources.add(source); // Before the request, so that a change during it is not missed.
  signal.addEventListener("abort", () => activeSources.delete(source));
  await source
    .update(() => fetchData())
    .catch((error) => {
      activeSources.delete(source);
      throw error;
    });
  return source;
}

/** Return a function that maps items to nodes, and reuses the node of each unchanged item, with its focus and input. */
export function cacheNodes(renderItem) {
  let nodes = new Map();
  return (items) => {
    const entries = items.map((item) => {
      const fingerprint = computeFingerprint(item);
      return [fingerprint, nodes.get(fingerprint) ?? renderItem(item)];
    });
    nodes = new Map(entries);
    return [...nodes.values()];
  };
}

/** A live list with a "Show more" button. `loadPage` takes a cursor and resolves to `{items, next_cursor}`. */
export function renderPagedList(loadPage, renderRow, emptyState, signal) {
  const appendPage = async ({ items, cursor, pageCount }) => {
    if (pageCount && !cursor) return { items, cursor, pageCount };
    const page = await loadPage(cursor);
    return { items: [...items, ...page.items], cursor: page.next_cursor, pageCount: pageCount + 1 };
  };
  const fetchPages = async ({ pageCount } = { pageCount: 1 }) => {
    let pages = { items: [], cursor: null, pageCount: 0 };
    for (let index = 0; index < pageCount; index++) pages = await appendPage(pages);
    return pages;
  };
  const renderRows = cacheNodes((item) => h("li", renderRow(item)));
  return renderAsync(async () => {
    const source = await loadLiveData(fetchPages, signal);
    const moreButton = renderActionButton("Show more", () => source.update(appendPage));
    return source.bind(
      h("div"),
      (pages) => pages,
      ({ items, cursor }) => [items.length ? h("ul.rows", renderRows(items)) : emptyState, cursor && moreButton],
    );
  });
}
