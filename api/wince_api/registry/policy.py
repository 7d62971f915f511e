"""Decides whether a candidate bundle may serve its species."""

from collections.abc import Callable
from dataclasses import dataclass

from wince.bundles.bundle import Bundle
from wince_api.common.errors import ApiError

CHANCE_AUC = 0.5
# Without a tolerance, a bundle that is nearly always inconclusive could never be replaced by one that gives verdicts.
FALSE_NEGATIVE_RATE_TOLERANCE = 0.05


@dataclass(frozen=True)
class BundleMetrics:
    """A bundle's metrics on animals that are held out from both compared bundles. Each is between 0 and 1."""

    auc: float
    balanced_accuracy: float
    false_negative_rate: float  # the fraction of animals in pain that get `no_pain_signs`


# Takes the candidate and the active bundle, and returns their metrics in that order.
BundleComparator = Callable[[Bundle, Bundle], tuple[BundleMetrics, BundleMetrics]]


class RegressionError(ApiError):
    """The candidate is worse than the active bundle on at least one metric."""


def check_candidate(candidate: Bundle, active: Bundle | None, compare_bundles: BundleComparator | None) -> None:
    """Raise unless `candidate` is no worse than `active`, or is better than chance if there is no `active`."""
    manifest = candidate.manifest
    if active is None:
        if not manifest.evaluation or manifest.evaluation.auc_low <= CHANCE_AUC:
            raise ApiError(
                "conflict",
                f"A species' first bundle must beat chance in `wince evaluate`: expected auc_low > {CHANCE_AUC}, "
                f"got {manifest.evaluation.auc_low if manifest.evaluation else 'no evaluation'}.",
            )
    elif manifest == active.manifest:
        raise ApiError("conflict", f"{manifest.name} {manifest.version} is already the current bundle.")
    elif compare_bundles is None:
        raise ApiError("invalid_request", "--dataset is required: the labelled files to compare the two bundles on.")
    else:
        _reject_regression(*compare_bundles(candidate, active))


def _reject_regression(candidate: BundleMetrics, active: BundleMetrics) -> None:
    regressions = []
    if candidate.auc < active.auc:
        regressions.append(f"its AUC is lower ({candidate.auc} < {active.auc})")
    if candidate.balanced_accuracy < active.balanced_accuracy:
        regressions.append(
            f"its balanced accuracy is lower ({candidate.balanced_accuracy} < {active.balanced_accuracy})"
        )
    if candidate.false_negative_rate > active.false_negative_rate + FALSE_NEGATIVE_RATE_TOLERANCE:
        regressions.append(
            f"its false negative rate is higher ({candidate.false_negative_rate} > "
            f"{active.false_negative_rate} + {FALSE_NEGATIVE_RATE_TOLERANCE})"
        )
    if regressions:
        raise RegressionError("conflict", f"not promoted, because {' and '.join(regressions)}.")
