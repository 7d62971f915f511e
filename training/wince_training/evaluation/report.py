"""Writes an evaluation as JSON and as an HTML page, and formats it for the terminal."""

from pathlib import Path

import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from wince.geometry import BoolArray, FloatArray
from wince.overlay.stills import encode_jpeg
from wince_training.common.html_report import BLUE, GREY, add_plot, encode_data_uri, write_html
from wince_training.evaluation.evaluator import EvaluationRun, Report
from wince_training.evaluation.metrics import OutcomeArrays

MAX_ERRORS_SHOWN = 8  # per class


def write_report(evaluation: EvaluationRun, output_directory: Path) -> Path:
    """Write `evaluation.json` and `evaluation.html` into `output_directory`, and return the path of the page."""
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "evaluation.json").write_text(evaluation.report.model_dump_json(indent=1) + "\n", "utf-8")
    labels = np.array([sample.example.is_pain for sample in evaluation.samples])
    scores = OutcomeArrays.from_runs(evaluation.runs).scores
    mean_scores = scores.mean(0)

    def list_worst_errors(error_mask: BoolArray) -> list[dict[str, object]]:
        indices = sorted(np.flatnonzero(error_mask), key=lambda index: -abs(mean_scores[index] - 0.5))
        return [
            {
                "example": evaluation.samples[index].example,
                "score": mean_scores[index],
                "image": encode_data_uri(encode_jpeg(evaluation.samples[index].load_face_crop()), "image/jpeg"),
            }
            for index in indices[:MAX_ERRORS_SHOWN]
        ]

    errors = {
        "In pain, and scored lowest": list_worst_errors(labels & (mean_scores < 0.5)),
        "Not in pain, and scored highest": list_worst_errors(~labels & (mean_scores > 0.5)),
    }
    path = output_directory / "evaluation.html"
    write_html(path, "evaluation.html", report=evaluation.report, plots=_draw_plots(scores, labels), errors=errors)
    return path


def format_summary(report: Report) -> list[str]:
    """Return a line for all held-out files, their observations, each pose and each control."""
    by_observation = {"by observation": report.by_observation.overall} if report.by_observation else {}
    return [
        f"{name:16} AUC {row.auc.value} ({row.auc.low} to {row.auc.high}), {row.inconclusive.value:.0%} inconclusive"
        for name, row in {"held out": report.overall, **by_observation, **report.by_pose, **report.controls}.items()
    ]


def _draw_plots(scores: FloatArray, labels: BoolArray) -> dict[str, str]:
    """Draw the ROC and calibration curves of `scores`, shape (seeds, files)."""
    plots: dict[str, str] = {}
    scored = ~np.isnan(scores).any(0)
    scores, labels = scores[:, scored], labels[scored]
    with add_plot(plots, "ROC, for each seed", "1 - specificity", "sensitivity") as axes:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for run in scores:
            axes.plot(*roc_curve(labels, run)[:2], color=BLUE, alpha=0.7)
    with add_plot(plots, "Calibration", "score", "fraction in pain, with balanced classes") as axes:
        fractions, bin_scores = calibration_curve(np.tile(labels, len(scores)), scores.ravel(), n_bins=5)
        positive_density, negative_density = fractions / labels.mean(), (1 - fractions) / (1 - labels.mean())
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        axes.plot(bin_scores, positive_density / (positive_density + negative_density), "o-", color=BLUE)
    return plots
