"""Conversion of logits to scores, and pooling over frames. NaN marks a value that was not scored."""

import numpy as np

from wince.geometry import FloatArray

NEUTRAL_SCORE = 0.5  # of a face with no evidence either way
MAX_SIGN = 2
MODERATE_SIGN_LOGIT = 1.25


def sigmoid(logits: FloatArray) -> FloatArray:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def convert_logits_to_score(logits: FloatArray) -> FloatArray:
    """Map a region's `logits` to [0, 1], where 0.5 is a moderate sign. A logit of 0 gives 0.22, a faint one."""
    return sigmoid(logits - MODERATE_SIGN_LOGIT)


def sum_frame_logits(logits: FloatArray) -> FloatArray:
    """Sum `logits`, shape (frame_count, input_count, 2), per frame. NaN is skipped unless the frame has no other."""
    return np.where(np.isnan(logits).all((1, 2)), np.nan, np.nansum(logits, (1, 2)))


def compute_score_quantile(values: FloatArray, pain_ratio: float) -> float | None:
    """Return the value that the fraction `pain_ratio` of `values` exceeds, or None if all are NaN.

    A clip's score is then above the frame threshold exactly when its pain ratio is above `pain_ratio`.
    """
    values = values[~np.isnan(values)]
    return float(np.quantile(values, 1 - pain_ratio, method="inverted_cdf")) if len(values) else None


def pool_region_signs(signs: FloatArray, pain_ratio: float) -> list[float | None]:
    """Return each region's score in [0, 1] from `signs`, shape (frame_count, region_count)."""
    return [compute_score_quantile(region_signs / MAX_SIGN, pain_ratio) for region_signs in signs.T]


def pool_with_attention(logits: FloatArray, inverse_temperature: float = 1.0) -> float:
    """Return the mean of `logits`, shape (frame_count,), weighted by softmax(`logits` * `inverse_temperature`)."""
    weights = np.exp((logits - logits.max()) * inverse_temperature)
    return float(weights @ logits / weights.sum())
