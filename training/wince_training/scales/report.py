"""Writes an analysis as JSON and as an HTML page."""

from pathlib import Path

import numpy as np

from wince_training.common.html_report import BLUE, GREY, ORANGE, add_plot, write_html
from wince_training.scales.analysis import Analysis
from wince_training.scales.table import ScoreTable


def write_report(analysis: Analysis, table: ScoreTable, title: str, output_directory: Path) -> Path:
    """Write `analysis.json` and `analysis.html` into `output_directory`, and return the path of the page."""
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "analysis.json").write_text(analysis.model_dump_json(indent=1) + "\n", "utf-8")
    skipped: dict[str, list[str]] = {}
    for name, reason in analysis.skipped.items():
        skipped.setdefault(reason, []).append(name)
    path, plots = output_directory / "analysis.html", _draw_plots(analysis, table)
    write_html(path, "analysis.html", title=title, analysis=analysis, skipped=skipped, plots=plots)
    return path


def _draw_plots(analysis: Analysis, table: ScoreTable) -> dict[str, str]:
    plots: dict[str, str] = {}
    rows, units = table.rows, table.units
    if rows.pain.notna().any():
        with add_plot(plots, "Mean score", "") as axes:
            for pain, label, colour in ((0, "no pain", BLUE), (1, "pain", ORANGE)):
                means = rows.loc[rows.pain == pain, units].mean()
                axes.barh(np.arange(len(units)) + 0.4 * pain - 0.2, means, 0.4, color=colour, label=label)
            axes.set_yticks(range(len(units)), units)
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=2, frameon=False)
    if analysis.icc:
        x_label = "ICC of the mean of all raters, with its 95% interval"
        with add_plot(plots, "Agreement between raters", x_label) as axes:
            axes.set_xlim(min(0, *(icc.low for icc in analysis.icc.values())), 1)
            for unit, icc in analysis.icc.items():
                axes.plot([icc.low, icc.value, icc.high], [unit] * 3, "o-", markevery=[1], color=BLUE)
    if analysis.clmm:
        with add_plot(plots, "Effect of pain", "log odds of a higher score, with its 95% interval") as axes:
            axes.axvline(0, color=GREY, linestyle=":")
            for unit, effect in analysis.clmm.items():
                offsets = 1.96 * effect.standard_error * np.array([-1, 0, 1])
                axes.plot(effect.pain + offsets, [unit] * 3, "o-", markevery=[1], color=BLUE)
    if mca := analysis.mca:
        x_label, y_label = (f"dimension {index + 1}, {mca.adjusted_percent[index]:.0f}%" for index in (0, 1))
        with add_plot(plots, "Correspondence analysis", x_label, y_label) as axes:
            for unit in units:
                if points := {name: point for name, point in mca.levels.items() if name.rpartition(" ")[0] == unit}:
                    [line] = axes.plot(*np.array(list(points.values())).T, "o-", alpha=0.7, label=unit)
                    for name, point in points.items():
                        axes.annotate(" " + name.rpartition(" ")[2], point, color=line.get_color())
            for name, point in mca.pain.items():
                axes.plot(*point, "k*")
                axes.annotate(f" {name}", point, weight="bold")
            axes.legend(fontsize="x-small", frameon=False)
    return plots
