"""Joins a directory of label files to the images of a data directory."""

import csv
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from wince.errors import WinceError
from wince.geometry import BoolArray, FloatArray
from wince.limits import LIMITS
from wince.media.frame import RgbFrame
from wince.media.photo import read_photo

LABEL_DIRECTORY = Path(__file__).parent
FULL_WEIGHT_GROUP_SIZE = 25  # The images of a larger group weigh less, down to MIN_IMAGE_WEIGHT.
MIN_IMAGE_WEIGHT = 0.4

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class LabelledHead:
    """`points_xy` has shape (keypoint_count, 2), and is NaN where unlabelled.

    `ratings` maps a region to one sign, 0 to 2, for each labelling, or None where that labelling could not score it.
    """

    box_xyxy: FloatArray
    points_xy: FloatArray
    is_other_species: bool = False
    pose: str | None = None
    ratings: Mapping[str, Sequence[float | None]] = field(default_factory=dict)

    @property
    def visible_mask(self) -> BoolArray:
        return ~np.isnan(self.points_xy[:, 0])

    @property
    def size(self) -> float:
        return float((self.box_xyxy[2:] - self.box_xyxy[:2]).max())

    @property
    def view(self) -> str:
        return {"front": "front", "left": "profile", "right": "profile"}.get(self.pose or "", "half")

    def has_keypoints(self, indices: Sequence[int]) -> bool:
        return bool(self.visible_mask[list(indices)].all())

    def get_clarity(self, region: str) -> float:
        """Return the fraction of labellings that could score `region`, or NaN if there is none."""
        ratings = self.ratings.get(region)
        return sum(rating is not None for rating in ratings) / len(ratings) if ratings else np.nan

    def get_sign(self, region: str) -> float:
        """Return the mean rating of `region`, or NaN unless at least half of the labellings could score it."""
        scored = [rating for rating in self.ratings.get(region, ()) if rating is not None]
        return sum(scored) / len(scored) if self.get_clarity(region) >= 0.5 else np.nan


@dataclass(frozen=True)
class LabelledImage:
    """`name` is relative to the data directory. Images of one animal, and near-duplicates, share a `group`."""

    name: str
    path: Path
    split: Split
    kind: str
    heads: list[LabelledHead]
    group: str = ""

    @cached_property
    def frame(self) -> RgbFrame:
        if (photo := read_photo(self.path, LIMITS)) is None:
            raise WinceError("bad_dataset", f"{self.path} is not an image.")
        return RgbFrame.from_pixels(photo.frame.pixels)


def load_images(
    data_directory: Path, keypoints: Sequence[str], kinds: Collection[str], label_directory: Path = LABEL_DIRECTORY
) -> list[LabelledImage]:
    """Load every split. Points follow the order of `keypoints`. A head not of `kinds` is of another species."""
    with (label_directory / "split.csv").open() as table:
        splits: dict[str, Any] = {row["image"]: row for row in csv.DictReader(table)}
    part_keypoints = json.loads((label_directory / "parts.json").read_bytes())
    point_rows = {(row["image"], row["head"]): row for row in _read_rows(label_directory / "points")}
    ratings: dict[tuple[str, int], dict[str, list[float | None]]] = defaultdict(dict)
    for row in _read_rows(label_directory / "signs"):
        head_ratings = ratings[row.pop("image"), row.pop("head")]
        for region, rating in row.items():
            head_ratings.setdefault(region, []).append(rating)

    def build_head(name: str, index: int, box_xyxy: list[float], kind: str) -> LabelledHead:
        row = point_rows.get((name, index), {"parts": {}})
        named_points = {
            keypoint: point
            for part, points in row["parts"].items()
            for keypoint, point in zip(part_keypoints[part], points or (), strict=False)
        }
        points_xy = np.array([named_points.get(keypoint, (np.nan, np.nan)) for keypoint in keypoints], float)
        pose = row["pose"] if named_points else None
        return LabelledHead(np.array(box_xyxy, float), points_xy, kind not in kinds, pose, ratings[name, index])

    images = []
    for row in _read_rows(label_directory / "boxes"):
        name, kind = row["image"], row["kind"]
        if kind != "skip":
            heads = [build_head(name, index, box_xyxy, kind) for index, box_xyxy in enumerate(row["heads"])]
            split, group = splits[name]["split"], splits[name]["group"]
            images.append(LabelledImage(name, data_directory / name, split, kind, heads, group))
    return images


def compute_group_weights(images: Sequence[LabelledImage]) -> FloatArray:
    """Return a sampling weight for each image, which keeps many frames of one animal from dominating."""
    counts = Counter(image.group for image in images)
    group_sizes = np.array([counts[image.group] if image.group else 1 for image in images])
    return np.asarray(np.clip(FULL_WEIGHT_GROUP_SIZE / group_sizes, MIN_IMAGE_WEIGHT, 1.0))


def _read_rows(directory: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for path in sorted(directory.glob("*.jsonl")) for line in path.read_text().splitlines()]
