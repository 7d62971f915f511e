// Two captures side by side.

import { getJson, sendJson } from "../lib/api.js";
import { h, renderAsync, renderField, renderSelect, setChildren } from "../lib/dom.js";
import { formatTime, formatVerdict, getBasisNotice, renderVerdictChip } from "../lib/format.js";
import { renderOverlay, renderRegions } from "./result.js";

export const renderEvidence = (id) =>
  renderAsync(async () => {
    const [record, { links }] = await Promise.all([
      getJson(`/assessments/${id}`),
      sendJson("POST", `/assessments/${id}/links`),
    ]);
    const { result } = record;
    return [
      h(
        "p",
        renderVerdictChip(record),
        h("a.capture-link", { href: `#/assessments/${id}` }, formatTime(record.captured_at)),
      ),
      result && [renderOverlay(links), renderRegions(result, links), h("p.basis-notice", getBasisNotice(result.model))],
    ];
  });

/** `points` are trend points, the latest first. The user can choose any two. */
export function renderComparison(points) {
  const options = points.map((point) => [point.id, `${formatTime(point.captured_at)}: ${formatVerdict(point)}`]);
  const renderSide = (label, point) => {
    const [select, output] = [renderSelect(label, options, point.id), h("div", renderEvidence(point.id))];
    select.onchange = () => setChildren(output, renderEvidence(select.value));
    return h("div", points.length > 1 && renderField(label, select), output);
  };
  return h("div.comparison", points[1] && renderSide("Compare", points[1]), renderSide("With", points[0]));
}
