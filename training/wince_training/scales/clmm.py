"""The cumulative link mixed model, with a logit link. No Python library has one with crossed effects.

The likelihood is Laplace's approximation, as in R's ordinal, or for one random effect 10-point adaptive quadrature.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit, logit, logsumexp

from wince.geometry import FloatArray
from wince_training.scales.crossed import CrossedDesign
from wince_training.scales.errors import UnsupportedAnalysisError

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(10)
MAX_LOGIT = 15  # A larger estimate means that the likelihood has no maximum.
CORNER_SIGNS = ((1, 1), (1, -1), (-1, 1), (-1, -1))


@dataclass(frozen=True)
class ClmmFit:
    coefficients: FloatArray
    standard_errors: FloatArray
    thresholds: FloatArray
    stds: dict[str, float]  # by random factor
    log_likelihood: float


def fit_clmm(levels: ArrayLike, fixed_effects: FloatArray, factors: Mapping[str, ArrayLike]) -> ClmmFit:
    """Fit ordinal `levels`, shape (row_count,), on `fixed_effects`, shape (row_count, effect_count).

    `factors` has one or two random factors, the one with more levels first.
    """
    model = _MarginalLikelihood(levels, fixed_effects, factors)
    cumulative = logit(np.bincount(model.levels).cumsum()[:-1] / len(fixed_effects))
    initial = np.concatenate(
        [cumulative[:1], np.log(np.diff(cumulative)), np.zeros(fixed_effects.shape[1]), np.ones(len(factors))]
    )
    bounds = [(-2 * MAX_LOGIT, 2 * MAX_LOGIT)] * len(initial)
    bounds[1 : len(cumulative)] = [(-12, 4)] * (len(cumulative) - 1)
    best = minimize(model.compute_loss, initial, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-6, "ftol": 1e-11})
    thresholds, coefficients, stds = model.split_parameters(best.x)
    if np.abs([*coefficients, *stds]).max() > MAX_LOGIT:
        raise UnsupportedAnalysisError("the scores are separated perfectly, so the effect has no finite estimate")
    indices = slice(len(thresholds), len(thresholds) + len(coefficients))
    variances = np.diag(np.linalg.pinv(_compute_hessian(model, best.x)))[indices] if len(coefficients) else np.zeros(0)
    factor_stds = dict(zip(factors, stds, strict=False))
    return ClmmFit(coefficients, np.sqrt(np.abs(variances)), thresholds, factor_stds, -best.fun)


class _MarginalLikelihood:
    def __init__(self, levels: ArrayLike, fixed_effects: FloatArray, factors: Mapping[str, ArrayLike]) -> None:
        self.levels, self._fixed_effects = np.unique(levels, return_inverse=True)[1], fixed_effects
        self._has_one_factor = len(factors) == 1
        self._design = CrossedDesign(*[*factors.values(), np.zeros(len(fixed_effects))][:2])
        self._modes: FloatArray = np.zeros(sum(self._design.level_counts))  # kept between calls, as a warm start

    def split_parameters(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray, list[float]]:
        """Return the thresholds, coefficients and two stds. Thresholds after the first are stored as log steps."""
        steps, coefficients, stds = np.split(parameters, np.cumsum([self.levels.max(), self._fixed_effects.shape[1]]))
        return np.cumsum([steps[0], *np.exp(steps[1:])]), coefficients, [*np.abs(stds).tolist(), 0.0][:2]

    def compute_loss(self, parameters: FloatArray) -> float:
        """Return the negative log-likelihood."""
        thresholds, coefficients, stds = self.split_parameters(parameters)
        edges = np.concatenate([[-np.inf], thresholds, [np.inf]])
        bounds = edges[np.array([self.levels, self.levels + 1])] - self._fixed_effects @ coefficients
        log_joint, curvature, log_determinant = self._find_modes(bounds, stds)
        if self._has_one_factor:
            return -self._integrate_effects(bounds, stds[0], curvature)
        return log_determinant / 2 - log_joint

    def _find_modes(self, bounds: FloatArray, stds: list[float]) -> tuple[float, FloatArray, float]:
        """Maximise the joint density over the random effects, by Newton's method with step halving."""
        design, step, log_joint = self._design, np.zeros_like(self._modes), -np.inf
        for _ in range(200):
            modes = self._modes + step
            log_probabilities, gradient, curvature = _compute_likelihood(bounds - design.multiply(modes, stds))
            if (new_log_joint := float(log_probabilities.sum() - modes @ modes / 2)) < log_joint - 1e-9:
                step /= 2
                continue
            self._modes, log_joint = modes, new_log_joint
            rhs = design.multiply_transposed(gradient, stds) - modes
            step, log_determinant = design.solve_system(curvature, stds, rhs)
            if np.abs(step).max() < 1e-10:
                break
        return log_joint, curvature, log_determinant

    def _integrate_effects(self, bounds: FloatArray, std: float, curvature: FloatArray) -> float:
        """Return the log-likelihood of a model with one factor, by adaptive Gauss-Hermite quadrature."""
        groups = self._design.first
        widths = (1 + std**2 * np.bincount(groups, curvature)) ** -0.5
        log_joints = [
            np.bincount(groups, _compute_likelihood(bounds - std * effects[groups])[0]) - effects**2 / 2
            for effects in self._modes[: len(widths)] + widths * NODES[:, None]
        ]
        terms = np.array(log_joints) + (np.log(NODE_WEIGHTS / np.sqrt(2 * np.pi)) + NODES**2 / 2)[:, None]
        return float((logsumexp(terms, 0) + np.log(widths)).sum())


def _compute_likelihood(bounds: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the log-probability of a logistic variable within `bounds`, shape (2, row_count).

    Also returns its first derivative and its negated second derivative with respect to the location.
    """
    low, high = expit(bounds)
    probability = high * expit(-bounds[0]) * -np.expm1(bounds[0] - bounds[1])  # `high - low`, exact in both tails
    return np.log(probability + 1e-300), low + high - 1, low * (1 - low) + high * (1 - high)


def _compute_hessian(model: _MarginalLikelihood, parameters: FloatArray, step: float = 1e-3) -> FloatArray:
    """Use central differences of a fixed `step`. SciPy's adaptive `hessian` needs a vectorised function."""
    offsets, hessian = np.eye(len(parameters)) * step, np.zeros((len(parameters),) * 2)
    for i, j in zip(*np.triu_indices(len(parameters)), strict=True):
        corners = (a * b * model.compute_loss(parameters + a * offsets[i] + b * offsets[j]) for a, b in CORNER_SIGNS)
        hessian[i, j] = hessian[j, i] = sum(corners) / (4 * step**2)
    return hessian
