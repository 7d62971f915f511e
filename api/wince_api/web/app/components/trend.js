// An animal's scores over time, against its own baseline.

import { h, svg } from "../lib/dom.js";
import { formatTime, formatVerdict, VERDICT_LABELS } from "../lib/format.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [250, 38, 16, 12, 180];
const SHAPES = {
  pain_signs: "M0-8l8 14H-8z",
  no_pain_signs: "M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0",
  inconclusive: "M-5-5h10v10H-5z",
  review: "M0-7l7 7-7 7-7-7z",
  treatment: "M-2-7h4v5h5v4H2v5h-4V2h-5v-4h5z",
};
const LEGEND = { ...VERDICT_LABELS, review: "Review", treatment: "Treatment" };

const renderMarker = (kind, x, y, title) =>
  svg(`path.mark.${kind}`, { d: SHAPES[kind], transform: `translate(${x} ${y})` }, title && svg("title", title));

/** Rendered twice, because the print width is independent of the viewport. */
export const renderTrendChart = (trend, reviews) => [
  h("div.screen-only", renderChart(trend, reviews, Math.min(innerWidth - 64, 1040))),
  h("div.print-only", renderChart(trend, reviews, 860)),
];

function renderChart({ points, baseline, change }, reviews, width) {
  const scoredPoints = points.filter((point) => point.score != null);
  const markedReviews = reviews.filter(
    (review) => !review.retracted_at && points.some((point) => point.id === review.assessment_id),
  );
  const times = [...points.map((point) => point.captured_at), ...markedReviews.map((review) => review.created_at)].map(
    Date.parse,
  );
  const [startMs, endMs] = [Math.min(...times), Math.max(...times)];
  const scaleX = (time) =>
    LEFT +
    10 +
    (width - LEFT - RIGHT - 10) * (endMs > startMs ? (Date.parse(time) - startMs) / (endMs - startMs) : 0.5);
  const scaleY = (score) => BOTTOM - (BOTTOM - TOP) * score;
  const renderLevelLine = (kind, score) =>
    svg(`line.${kind}`, { x1: LEFT, x2: width - RIGHT, y1: scaleY(score), y2: scaleY(score) });
  const summary =
    baseline == null
      ? "It has no baseline yet. That takes three clear captures without signs, a day or more before the latest."
      : `The latest score is ${Math.abs(change) < 0.05 ? "about the same as" : `${Math.abs(change).toFixed(2)} ${change < 0 ? "below" : "above"}`} its usual ${baseline.toFixed(2)}, the dashed line.`;
  return [
    h("p", scoredPoints.length ? summary : "No capture has shown the face well enough to compare."),
    scoredPoints.length > 0 && [
      svg(
        "svg.trend",
        {
          viewBox: `0 0 ${width} ${HEIGHT}`,
          role: "img",
          "aria-label": "Scores over time. The table below lists them.",
        },
        [0, 0.5, 1].map((score) => [
          renderLevelLine("grid", score),
          svg("text", { x: 0, y: scaleY(score) + 5 }, score.toFixed(1)),
        ]),
        baseline != null && renderLevelLine("baseline", baseline),
        markedReviews.map((review) => {
          const reviewX = scaleX(review.created_at);
          return [
            svg("line.grid", { x1: reviewX, x2: reviewX, y1: TOP, y2: BOTTOM + 10 }),
            renderMarker(
              "review",
              reviewX,
              BOTTOM + 20,
              `${formatTime(review.created_at)}: ${VERDICT_LABELS[review.verdict] ?? "Note"}`,
            ),
            review.treatment && renderMarker("treatment", reviewX, BOTTOM + 38, review.treatment),
          ];
        }),
        svg("polyline", {
          points: scoredPoints
            .filter((point) => !point.is_overruled)
            .map((point) => [scaleX(point.captured_at), scaleY(point.score)])
            .join(" "),
        }),
        scoredPoints.map((point) =>
          renderMarker(
            point.effective_verdict,
            scaleX(point.captured_at),
            scaleY(point.score),
            `${formatTime(point.captured_at)}: ${formatVerdict(point)}, score ${point.score.toFixed(2)}`,
          ),
        ),
        svg("text", { x: LEFT, y: HEIGHT - 4 }, formatTime(startMs, false)),
        svg("text", { x: width - RIGHT, y: HEIGHT - 4, "text-anchor": "end" }, formatTime(endMs, false)),
      ),
      h(
        "ul.legend",
        Object.entries(LEGEND).map(([kind, text]) =>
          h("li", svg("svg", { viewBox: "-9 -9 18 18", "aria-hidden": "true" }, renderMarker(kind, 0, 0)), text),
        ),
      ),
      scoredPoints.some((point) => point.is_overruled) &&
        h("p.muted", "The line skips the scores that a vet overruled."),
    ],
  ];
}
