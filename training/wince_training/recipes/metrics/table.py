"""Metrics by name and group, and their Markdown table."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from wince_training.evaluation.statistics import Estimate, estimate_proportion


class Metric(Estimate):
    count: int


MetricTable = dict[str, dict[str, Metric]]
NamedMetrics = Iterable[tuple[str, Metric]]


def build_metric(estimate: Estimate, count: int) -> Metric:
    return Metric(**estimate.model_dump(), count=count)


def measure_proportion(outcomes: Iterable[bool], groups: ArrayLike | None = None) -> Metric:
    outcomes = list(outcomes)
    return build_metric(estimate_proportion(outcomes, groups), len(outcomes))


def build_table(metrics_by_group: dict[str, NamedMetrics]) -> MetricTable:
    table: MetricTable = {}
    for group, metrics in metrics_by_group.items():
        for name, metric in metrics:
            table.setdefault(name, {})[group] = metric
    return table


def format_table(table: MetricTable) -> str:
    groups = list(dict.fromkeys(group for metrics in table.values() for group in metrics))
    rows = [[name, *(_format_cell(metrics.get(group)) for group in groups)] for name, metrics in table.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in [["metric", *groups], ["---"] * (len(groups) + 1), *rows])


def _format_cell(metric: Metric | None) -> str:
    if metric is None or metric.value is None:
        return ""
    return f"{metric.value:.3f} ({metric.low:.2f} to {metric.high:.2f}), n = {metric.count}"
