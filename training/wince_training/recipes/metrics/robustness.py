"""How verdicts change when an image is altered in ways that do not alter the animal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import cv2
import numpy as np

from wince.geometry import UInt8Image
from wince.media.frame import RgbFrame
from wince.schemas.result import Verdict
from wince_training.recipes.metrics.table import Metric, measure_proportion

Item = TypeVar("Item")
Output = TypeVar("Output")

PERTURBATIONS: dict[str, Callable[[UInt8Image], cv2.typing.MatLike | None]] = {
    "mirrored": lambda pixels: cv2.flip(pixels, 1),
    "halved": lambda pixels: cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "recompressed": lambda pixels: cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], 1),
    "darkened and tinted": lambda pixels: cv2.transform(pixels, np.diag([0.5, 0.55, 0.7])),
    "brightened": lambda pixels: cv2.convertScaleAbs(pixels, alpha=1.3, beta=15),
    "squeezed": lambda pixels: cv2.resize(pixels, None, fx=2 / 3, fy=1, interpolation=cv2.INTER_AREA),
}
# The original verdict, and the verdict after each perturbation.
VerdictChanges = tuple[Verdict, dict[str, Verdict]]


def map_concurrently(function: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
    """Use two threads, one for each inference stream."""
    with ThreadPoolExecutor(2) as executor:
        return list(executor.map(function, items))


def perturb_frame(frame: RgbFrame, name: str) -> RgbFrame:
    return RgbFrame.from_pixels(np.asarray(PERTURBATIONS[name](frame.pixels), np.uint8))


def collect_changes(frame: RgbFrame, verdict: Verdict, decide: Callable[[RgbFrame], Verdict]) -> VerdictChanges:
    frames = map(partial(perturb_frame, frame), PERTURBATIONS)
    return verdict, dict(zip(PERTURBATIONS, map_concurrently(decide, frames), strict=True))


def measure_robustness(changes: Sequence[VerdictChanges]) -> Iterator[tuple[str, Metric]]:
    """`changes` are of images that had a conclusive verdict."""
    for name in PERTURBATIONS:
        pairs = [(original, perturbed[name]) for original, perturbed in changes]
        yield f"{name}: verdict kept", measure_proportion(before == after for before, after in pairs)
        yield (
            f"{name}: opposite verdict",
            measure_proportion(after not in (before, "inconclusive") for before, after in pairs),
        )
