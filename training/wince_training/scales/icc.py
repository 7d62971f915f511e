"""The intraclass correlation: two-way random, absolute agreement.

ANOVA-based implementations such as pingouin's drop every image that any rater missed, which in a real study is nearly
all of them. The variances here come from REML, as in R's psych. On a complete table the two agree.
"""

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel
from scipy import stats
from scipy.optimize import minimize

from wince.geometry import FloatArray
from wince_training.scales.crossed import CrossedDesign
from wince_training.scales.errors import UnsupportedAnalysisError

MIN_IMAGES = 5
GRADES = {0.75: "excellent", 0.6: "good", 0.4: "fair", -np.inf: "poor"}  # by lower bound


class Icc(BaseModel):
    value: float  # ICC(2,k), for the mean of all raters
    low: float
    high: float
    single: float  # ICC(2,1)
    as_scored: float  # for the mean of the harmonic mean number of raters per image
    grade: str  # of `as_scored`
    images: int
    raters: int


def compute_icc(scores: FloatArray, images: ArrayLike, raters: ArrayLike) -> Icc:
    """Compute the ICC from three arrays of shape (row_count,), with at most one row per image and rater."""
    if len(scores) == 0 or (np.bincount((design := CrossedDesign(images, raters)).first) > 1).sum() < MIN_IMAGES:
        raise UnsupportedAnalysisError(f"fewer than {MIN_IMAGES} images were scored by two raters or more")
    if np.ptp(scores) == 0:
        raise UnsupportedAnalysisError("every score is the same")
    n, k = design.level_counts
    image_variance, rater_variance, error = _estimate_variances(scores, design)
    single = image_variance / (image_variance + rater_variance + error)
    low, high = _compute_interval(single, k * image_variance + error, n * rater_variance + error, error, n, k)
    as_scored = _apply_spearman_brown(single, stats.hmean(np.bincount(design.first)))
    return Icc(
        value=_apply_spearman_brown(single, k),
        low=max(_apply_spearman_brown(low, k), -1),
        high=_apply_spearman_brown(high, k),
        single=single,
        as_scored=as_scored,
        grade=next(grade for lower_bound, grade in GRADES.items() if as_scored >= lower_bound),
        images=n,
        raters=k,
    )


def _apply_spearman_brown(single: float, rater_count: float) -> float:
    return float(rater_count * single / max(1 + (rater_count - 1) * single, 1e-9))


def _estimate_variances(scores: FloatArray, design: CrossedDesign) -> tuple[float, float, float]:
    """Return the REML variances of images, raters and the error."""
    ones, dof = np.ones(len(scores)), len(scores) - 1

    def profile_deviance(log_stds: FloatArray) -> tuple[float, float]:
        """Return the deviance and the error variance, for stds that are multiples of the error's."""
        stds = np.exp(log_stds).tolist()
        (ones_effects, log_determinant), (score_effects, _) = (
            design.solve_system(ones, stds, design.multiply_transposed(values, stds)) for values in (ones, scores)
        )
        precision = (ones - design.multiply(ones_effects, stds)).sum()
        residuals = scores - design.multiply(score_effects, stds)
        error = max(float(scores @ residuals - residuals.sum() ** 2 / precision), 1e-12) / dof
        return log_determinant + np.log(precision) + dof * np.log(error), error

    settings = {"method": "Nelder-Mead", "bounds": [(-9, 5)] * 2, "options": {"xatol": 1e-5, "fatol": 1e-8}}
    best = minimize(lambda log_stds: profile_deviance(log_stds)[0], [0.1, -0.5], **settings).x
    (image_ratio, rater_ratio), error = np.exp(2 * best).tolist(), profile_deviance(best)[1]
    return image_ratio * error, rater_ratio * error, error


def _compute_interval(single: float, bms: float, jms: float, ems: float, n: int, k: int) -> list[float]:
    """Return the 95% interval of ICC(2,1) for `n` images and `k` raters, in Shrout and Fleiss's notation.

    `bms`, `jms` and `ems` are the mean squares between images, between raters and of the error.
    """
    rater_term, error_term = k * single * jms / ems, n * (1 + (k - 1) * single) - k * single
    dof = (k - 1) * (n - 1) * (rater_term + error_term) ** 2 / ((n - 1) * rater_term**2 + error_term**2)
    noise = k * jms + (k * n - k - n) * ems
    return [float(n * (bms - f * ems) / (f * noise + n * bms)) for f in stats.f.ppf([0.975, 0.025], n - 1, dof)]
