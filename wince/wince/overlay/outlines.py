"""The outline of a part, such as an eye, through its keypoints."""

import numpy as np

from wince.geometry import FloatArray

SAMPLES_PER_SEGMENT = 8
TANGENT_SCALE = 0.6  # of the shorter adjacent segment. Longer tangents overshoot at the tip of an ear.


def compute_outline(points_xy: FloatArray) -> FloatArray:
    """Return a smooth closed curve, shape (n, 2), through `points_xy`, shape (keypoint_count, 2), in any order."""
    offsets = points_xy - points_xy.mean(0)
    starts = points_xy[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))]
    ends, previous = np.roll(starts, -1, 0), np.roll(starts, 1, 0)
    lengths = np.minimum(np.linalg.norm(ends - starts, axis=1), np.linalg.norm(starts - previous, axis=1))
    tangents = (ends - previous) * (TANGENT_SCALE * lengths / np.linalg.norm(ends - previous, axis=1).clip(1e-9))[
        :, None
    ]
    # Cubic Hermite segments.
    t = np.linspace(0, 1, SAMPLES_PER_SEGMENT, endpoint=False)[:, None]
    weights = np.hstack([1 - t**2 * (3 - 2 * t), t * (1 - t) ** 2, t**2 * (3 - 2 * t), t**2 * (t - 1)])
    return np.asarray(weights @ np.stack([starts, tangents, ends, np.roll(tangents, -1, 0)], axis=1)).reshape(-1, 2)
