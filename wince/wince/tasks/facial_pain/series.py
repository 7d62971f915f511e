"""The subject's signs and scores over time, and the runs and bursts in them."""

from dataclasses import dataclass

import numpy as np

from wince.geometry import BoolArray, FloatArray
from wince.limits import MAX_FRAME_RATE
from wince.schemas.manifest import VerdictThresholds
from wince.schemas.result import Burst

MAX_FRAME_DURATION_S = 0.5  # A frame lasts until the next one, up to this limit.
MAX_RUN_GAP_S = 0.2  # Runs with a gap no longer than this are merged.


@dataclass(frozen=True)
class SignSeries:
    """One row per sampled frame. A `mask` has shape (frame_count,), and durations are seconds of real time."""

    time_s: FloatArray  # presentation times
    signs: FloatArray  # (frame_count, region_count), NaN if not scored or not deciding
    scores: FloatArray  # NaN if not scored
    slowdown: float = 1.0

    @property
    def scored_mask(self) -> BoolArray:
        return ~np.isnan(self.scores)

    @property
    def frame_durations_s(self) -> FloatArray:
        gaps_s = np.diff(self.time_s / self.slowdown)
        return np.append(gaps_s, gaps_s[-1] if len(gaps_s) else 1 / MAX_FRAME_RATE).clip(max=MAX_FRAME_DURATION_S)

    @property
    def min_agreeing_regions(self) -> int:
        """How many regions must show signs together: two, if the skeleton has two. A blink affects only one."""
        return min(2, int(self.signs.shape[1]))

    def compute_duration(self, mask: BoolArray) -> float:
        return float(self.frame_durations_s[mask].sum())

    def compute_fraction(self, mask: BoolArray) -> float:
        """Return the fraction of the scored frames that are in `mask`."""
        return int((mask & self.scored_mask).sum()) / max(int(self.scored_mask.sum()), 1)

    def find_runs(self, mask: BoolArray, min_duration_s: float) -> list[slice]:
        """Return the frame ranges of the runs in `mask` that last at least `min_duration_s`."""
        indices, durations_s = np.flatnonzero(mask), self.frame_durations_s
        starts_s = self.time_s[indices] / self.slowdown
        gaps_s = starts_s[1:] - (starts_s + durations_s[indices])[:-1]
        runs = np.split(indices, np.flatnonzero(gaps_s > MAX_RUN_GAP_S) + 1)
        return [
            slice(run[0], run[-1] + 1) for run in runs if len(run) and durations_s[run].sum() >= min_duration_s - 1e-6
        ]

    def drop_short_runs(self, mask: BoolArray, min_duration_s: float) -> BoolArray:
        """Return `mask` without its runs that are shorter than `min_duration_s`."""
        filtered_mask = np.zeros_like(mask)
        for run in self.find_runs(mask, min_duration_s):
            filtered_mask[run] = mask[run]
        return filtered_mask

    def compute_burst_mask(self, thresholds: VerdictThresholds) -> BoolArray:
        """Return the runs of positive frames in which `min_agreeing_regions` regions show signs."""
        agreeing_mask = (self.signs >= thresholds.present_sign).sum(1) >= self.min_agreeing_regions
        return self.drop_short_runs(agreeing_mask & (self.scores > thresholds.frame_threshold), thresholds.min_burst_s)

    def find_bursts(self, thresholds: VerdictThresholds) -> list[Burst]:
        """Return the runs of `compute_burst_mask`, in presentation time."""
        ends_s = self.time_s + self.frame_durations_s * self.slowdown
        return [
            Burst(
                start_s=round(self.time_s[run.start], 3),
                end_s=round(ends_s[run.stop - 1], 3),
                peak=round(np.nanmax(self.scores[run]), 3),
            )
            for run in self.find_runs(self.compute_burst_mask(thresholds), thresholds.min_burst_s)
        ]
