// The inbox, and the notice that summarises it on other pages.

import { formatFarm } from "../components/rows.js";
import { getJson, markVerdictsSeen } from "../lib/api.js";
import { h, renderActionButton, renderEmptyState } from "../lib/dom.js";
import { formatTime, joinDetails } from "../lib/format.js";
import { getUnread, markRead } from "../lib/inbox.js";
import { refreshPage, renderPagedList } from "../lib/live.js";
import { renderPushSettings } from "./account/notifications.js";

const KIND_LABELS = {
  result: "Result",
  reply: "Reply",
  retraction: "Retraction",
  alert: "Alert",
  concern: "Concern",
  recheck_due: "Recheck",
};

const showsPain = (item) => !item.is_settled && (item.kind === "alert" || item.verdict === "pain_signs");
const listAssessmentIds = (items) => items.flatMap((item) => item.assessment_id ?? []);

/** Summarise the unread items that need attention. The tab's badge counts all of them. */
export function renderInboxNotice() {
  const items = getUnread().items.filter((item) => !item.is_settled);
  const painItems = items.filter(showsPain);
  const animals = new Map(painItems.map((item) => [item.animal_id ?? item.assessment_id, item.animal]));
  const [firstTag] = animals.values();
  const hasKind = (kind) => items.some((item) => item.kind === kind);
  const sentences = [
    animals.size > 0 &&
      `Signs of pain in ${animals.size > 1 ? "several animals" : firstTag ? `animal ${firstTag}` : "a capture"}`,
    hasKind("reply") && "The vet has replied",
    hasKind("recheck_due") && "A recheck is due",
  ].filter(Boolean);
  markVerdictsSeen(listAssessmentIds(painItems));
  return sentences.length > 0 && h("a", { href: "#/inbox" }, sentences.join(". "));
}

function renderInboxItem(item) {
  const setRead = (read) => markRead({ ids: [item.id], read }).then(refreshPage);
  // A reply is marked read only once the linked page has displayed its text.
  const onclick = () => item.review_id || setRead(true).catch(() => {});
  return h(
    `div.card.inbox-item${item.read_at ? "" : ".unread"}${showsPain(item) ? ".pain_signs" : ""}`,
    h(
      "small",
      !item.read_at && h("b", "New "),
      joinDetails(
        KIND_LABELS[item.kind],
        item.is_settled && "settled",
        formatFarm(item.farm),
        formatTime(item.created_at),
      ),
    ),
    h("h2", item.title),
    h(["result", "alert"].includes(item.kind) ? "p.user-text.preview" : "p.user-text", item.body),
    h(
      "div.actions",
      h(
        "a.button",
        { href: item.link.slice(item.link.indexOf("#")), onclick },
        item.kind === "reply" ? "Read the reply" : "Open",
      ),
      renderActionButton(item.read_at ? "Mark unread" : "Mark read", () => setRead(!item.read_at)),
    ),
  );
}

export function renderInboxPage(_, { unread }, signal) {
  let newestTime;
  const loadPage = async (cursor) => {
    const page = await getJson("/inbox", { unread, cursor });
    if (!cursor) newestTime = page.items[0]?.created_at;
    markVerdictsSeen(listAssessmentIds(page.items));
    return page;
  };
  const markAllRead = () => newestTime && markRead({ until: newestTime }).then(refreshPage);
  return h(
    "div.narrow",
    h("div.title-row", h("h1", "Inbox"), renderActionButton("Mark all read", markAllRead)),
    h(
      "div.view-switch",
      h("a", { href: "#/inbox", "aria-current": !unread && "true" }, "All"),
      h("a", { href: "#/inbox?unread=true", "aria-current": !!unread && "true" }, "Unread"),
    ),
    renderPagedList(
      loadPage,
      renderInboxItem,
      renderEmptyState(
        unread ? "Nothing is unread" : "Nothing here yet",
        "Results, replies, alerts and due rechecks arrive here.",
      ),
      signal,
    ),
    h(
      "section.card",
      h("h2", "When Wince is closed"),
      renderPushSettings(),
      h("p", h("a", { href: "#/account" }, "Set up email")),
    ),
  );
}
