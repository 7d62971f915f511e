// The router. A page is a function of (id, query, signal), where `signal` aborts on the next navigation.

import { renderAccountPage } from "./pages/account/account.js";
import { renderAnimalPage } from "./pages/animal.js";
import { getSession, isVet, localStore, renewSession } from "./lib/api.js";
import { renderAssessmentPage } from "./pages/assessment.js";
import { renderCapturePage } from "./pages/capture.js";
import { h, reloadPage, renderLoading, setChildren } from "./lib/dom.js";
import { renderAnimalsPage, renderImportPage } from "./pages/animals.js";
import { renderCasePage } from "./pages/case.js";
import { renderCasesPage } from "./pages/cases.js";
import { renderDeletedPage, renderHistoryPage } from "./pages/history.js";
import { renderInboxNotice, renderInboxPage } from "./pages/inbox.js";
import { renderReportPage } from "./pages/report.js";
import { getUnread, inboxEvents, watchInbox } from "./lib/inbox.js";
import { isPageStale, stalenessEvents, startPeriodicRefresh } from "./lib/live.js";
import { renewPushSubscription } from "./lib/push.js";
import * as outbox from "./lib/outbox.js";
import { renderAnimalRatingPage, renderCaptureRatingPage, renderRatingQueuePage } from "./pages/ratings.js";
import { renderUploadNotice, renderUploadsPage } from "./pages/uploads.js";
import { renderSignInPage, SIGN_IN_PREFIX } from "./pages/sign-in.js";

const PAGES = {
  film: renderCapturePage,
  sending: renderUploadsPage,
  "sending/": renderUploadsPage,
  "assessments/": renderAssessmentPage,
  cases: renderCasesPage,
  "cases/": renderCasePage,
  attention: renderCasesPage,
  inbox: renderInboxPage,
  import: renderImportPage,
  report: renderReportPage,
  deleted: renderDeletedPage,
  history: renderHistoryPage,
  animals: renderAnimalsPage,
  "animals/": renderAnimalPage,
  scoring: renderRatingQueuePage,
  "score-capture/": renderCaptureRatingPage,
  "score-animal/": renderAnimalRatingPage,
  account: renderAccountPage,
};
const FARMER_TABS = {
  film: "Check",
  inbox: "Inbox",
  cases: "Cases",
  history: "History",
  animals: "Animals",
  account: "Account",
};
const VET_TABS = {
  cases: "Cases",
  inbox: "Inbox",
  history: "History",
  animals: "Animals",
  scoring: "Score",
  film: "Check",
  account: "Account",
};

const [main, nav, notices] = ["main", "nav", "#notices"].map((selector) => document.querySelector(selector));
const unreadBadge = h("span.badge");
let navigationController = new AbortController();

async function renderRoute() {
  navigationController.abort();
  const { signal } = (navigationController = new AbortController());
  const isSignedIn = getSession() && !location.hash.startsWith(SIGN_IN_PREFIX);
  const tabs = !isSignedIn ? {} : isVet() ? VET_TABS : FARMER_TABS;
  const [, routeName, slash = "", id, queryString] =
    location.hash.match(/^#\/([\w-]+)(?:(\/)([\w-]+))?(?:\?(.*))?$/) ?? [];
  // A rater returns to the rating queue, because a list of results would unblind them.
  const defaultRoute = isSignedIn && localStore.get("tab") === "scoring" ? "scoring" : Object.keys(tabs)[0];
  const name = Object.hasOwn(PAGES, routeName + slash) ? routeName + slash : defaultRoute;
  if (name in tabs) localStore.set("tab", name);
  setChildren(
    nav,
    Object.entries(tabs).map(([tab, label]) =>
      h(
        "a",
        { href: `#/${tab}`, "aria-current": tab === name && "page" },
        h("span", label, tab === "inbox" && unreadBadge),
      ),
    ),
  );
  setChildren(main, h("h1.visually-hidden", "Wince"), renderLoading());
  watchInbox();
  updateNotices();
  outbox.flushOutbox();
  let content;
  try {
    content = await (isSignedIn ? PAGES[name] : renderSignInPage)(
      id,
      Object.fromEntries(new URLSearchParams(queryString)),
      signal,
    );
  } catch (error) {
    const title = error.status === 404 ? "That is not here" : "This page could not be opened";
    content = h(
      "div.state",
      h("h1", title),
      h("p", { role: "alert" }, error.message),
      h("button.primary", { onclick: reloadPage }, "Try again"),
    );
  }
  if (signal.aborted) return;
  setChildren(main, content).focus({ preventScroll: true });
  scrollTo(0, 0);
  main.querySelector(".scroll-target")?.scrollIntoView({ block: "nearest" });
  document.title = `${main.querySelector("h1").firstChild.textContent} - Wince`;
}

function updateNotices() {
  const { count } = getUnread();
  setChildren(unreadBadge, count > 0 && [count > 99 ? "99+" : count, h("span.visually-hidden", " unread")]);
  // The inbox notice would repeat the inbox page, and would unblind a rater.
  const showsInboxNotice =
    getSession() && !/^#\/(inbox|scor)/.test(location.hash) && localStore.get("tab") !== "scoring";
  const container = setChildren(
    h("div"),
    !navigator.onLine ? h("span", "No signal") : isPageStale() && h("span", "This page may be out of date"),
    showsInboxNotice && renderInboxNotice(),
    getSession() && renderUploadNotice(),
  );
  if (container.textContent !== notices.textContent) setChildren(notices, ...container.childNodes);
}

await outbox.openOutbox();
addEventListener("hashchange", renderRoute);
for (const event of ["online", "offline"]) addEventListener(event, updateNotices);
for (const events of [outbox.outboxEvents, inboxEvents, stalenessEvents])
  events.addEventListener("change", updateNotices);
startPeriodicRefresh();
navigator.serviceWorker?.register("/app/worker.js", { scope: "/" });
renderRoute();
if (getSession()) Promise.allSettled([renewSession(), renewPushSubscription()]);
