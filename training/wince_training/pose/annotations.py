"""Reads YOLO-pose and COCO keypoint labels, as CVAT and Roboflow export them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from wince.errors import WinceError
from wince.geometry import FloatArray
from wince.limits import LIMITS
from wince.media.photo import read_photo
from wince.pose.alignment import FaceAligner
from wince.schemas.skeleton import Skeleton
from wince_training.labels.images import LabelledHead, LabelledImage, Split
from wince_training.pose.orientation import OrientationReconciler

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".heic"}
HELD_OUT_SPLITS = {"val", "valid", "validation", "test"}
OCCLUDED, VISIBLE = 1, 2  # COCO's visibility flags


@dataclass(frozen=True)
class _Annotation:
    """One head, in coordinates normalised by the image's size."""

    box_xyxy: FloatArray
    keypoints: FloatArray  # (keypoint_count, 3): x, y and the visibility flag
    keypoint_names: Sequence[str]
    category: str

    @property
    def is_other_species(self) -> bool:
        return self.category.lower().startswith("other")


class _AnnotatedImage(NamedTuple):
    path: Path
    annotations: list[_Annotation]
    is_held_out: bool
    labelled_size: tuple[float, float] | None = None  # the width and height that the labelling tool saw, if exported


def read_annotations(source: Path, skeleton: Skeleton) -> list[LabelledImage]:
    """Read `source`, an export's directory or one COCO file, with keypoints in the order of `skeleton`.

    The images of a validation or test subset get the split `validation`.
    """
    directory = source if source.is_dir() else source.parent
    coco_paths = [source] if source.is_file() and source.suffix == ".json" else []
    if not coco_paths and (config_path := min(directory.glob("*.y*ml"), default=None)):
        entries = list(_read_yolo(config_path))
    else:
        entries = [entry for path in coco_paths or sorted(directory.rglob("*.json")) for entry in _read_coco(path)]
    categories = sorted({item.category for entry in entries for item in entry.annotations if not item.is_other_species})
    if len(categories) > 1:
        raise _build_error(
            source, f"it has the classes {', '.join(categories)}. Begin each other species' class name with `other`"
        )
    reconciler = OrientationReconciler(aligner := FaceAligner(skeleton))
    images = [_build_image(entry, aligner, reconciler) for entry in entries]
    reconciler.check_undeclared_sizes()
    if not any(head.visible_mask.any() and not head.is_other_species for image in images for head in image.heads):
        raise _build_error(
            source, "it has no face keypoints. Export as YOLO pose, with data.yaml, or as COCO keypoints"
        )
    return images


def _read_yolo(config_path: Path) -> Iterator[_AnnotatedImage]:
    try:
        config = yaml.safe_load(config_path.read_bytes())
        (keypoint_count, dimension_count), categories = config["kpt_shape"], config["names"]
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise _build_error(config_path, "it needs `kpt_shape` and `names`, as a YOLO pose export has") from error
    root, keypoint_names = config_path.parent, config.get("kpt_names") or {}
    for image_path in sorted(path for path in root.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES):
        relative_path, annotations = image_path.relative_to(root), []
        label_path = root.joinpath(*("labels" if part == "images" else part for part in relative_path.parts))
        if relative_path.name.startswith(".") or not (label_path := label_path.with_suffix(".txt")).exists():
            continue  # An image without a label file is unlabelled, not a negative example.
        for line_number, line in enumerate(label_path.read_text("utf-8-sig").splitlines(), 1):
            try:
                if not (values := np.array(line.split(), float)).size:
                    continue
                class_id, centre, size = int(values[0]), values[1:3], values[3:5]
                keypoints, category = values[5:].reshape(keypoint_count, dimension_count), str(categories[class_id])
            except (ValueError, LookupError) as error:
                reason = f"line {line_number} is not a class, a box and {keypoint_count} keypoints"
                raise _build_error(label_path, reason) from error
            if dimension_count == 2:
                keypoints = np.column_stack([keypoints, VISIBLE * keypoints.any(1)])
            if np.abs([*values[1:5], *keypoints[:, :2].ravel()]).max() > 2:
                raise _build_error(label_path, f"line {line_number} is in pixels, not normalised to the range 0 to 1")
            names = keypoint_names.get(class_id, ()) if isinstance(keypoint_names, dict) else keypoint_names
            annotations.append(_Annotation(np.r_[centre - size / 2, centre + size / 2], keypoints, names, category))
        yield _AnnotatedImage(image_path, annotations, _is_held_out(relative_path.parent))


def _read_coco(path: Path) -> Iterator[_AnnotatedImage]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        categories = {category["id"]: category for category in content["categories"]}
        records_by_image = defaultdict(list)
        for record in content["annotations"]:
            records_by_image[record["image_id"]].append(record)
        for image in content["images"]:
            size, annotations = np.array([image["width"], image["height"]]), []
            for record in records_by_image[image["id"]]:
                category, (x, y, width, height) = categories[record["category_id"]], record["bbox"]
                keypoints = np.array(record.get("keypoints", []), float).reshape(-1, 3) / [*size, 1]
                box_xyxy = np.array([x, y, x + width, y + height]) / [*size, *size]
                annotations.append(_Annotation(box_xyxy, keypoints, category.get("keypoints", ()), category["name"]))
            is_held_out = _is_held_out(Path(path.parent.name, path.stem))
            yield _AnnotatedImage(_find_image(path, image["file_name"]), annotations, is_held_out, tuple(size))
    except (ValueError, LookupError, TypeError) as error:
        raise _build_error(path, f"it is not COCO keypoint JSON ({error!r})") from error


def _find_image(coco_path: Path, name: str) -> Path:
    """Roboflow stores images beside their labels. CVAT stores them in `images/`, or in `images/<subset>/`."""
    name, image_directory = name.replace("\\", "/"), coco_path.parent.parent / "images"
    for directory in (coco_path.parent, image_directory / coco_path.stem.rpartition("_")[2], image_directory):
        if (directory / name).is_file():
            return directory / name
    raise _build_error(coco_path, f"its image {name} is missing. Export the images with the labels")


def _is_held_out(path: Path) -> bool:
    return bool(HELD_OUT_SPLITS & set(re.split(r"[^a-z]+", str(path).lower())))


def _build_image(entry: _AnnotatedImage, aligner: FaceAligner, reconciler: OrientationReconciler) -> LabelledImage:
    if (photo := read_photo(entry.path, LIMITS)) is None:
        raise _build_error(entry.path, "it is not an image")
    height, width = photo.frame.pixels.shape[:2]
    heads = [
        LabelledHead(
            annotation.box_xyxy * [width, height, width, height],
            _order_keypoints(entry.path, annotation, aligner) * [width, height],
            annotation.is_other_species,
        )
        for annotation in entry.annotations
    ]
    heads = reconciler.align_heads(entry.path, photo, heads, entry.labelled_size)
    split: Split = "validation" if entry.is_held_out else "train"
    return LabelledImage(entry.path.name, entry.path, split, "target" if heads else "none", heads)


def _order_keypoints(path: Path, annotation: _Annotation, aligner: FaceAligner) -> FloatArray:
    """Return points in the skeleton's order, NaN where not visible. Unnamed keypoints must already be in that order."""
    expected, count = aligner.skeleton.keypoints, len(annotation.keypoints)
    names = [re.sub(r"\W+", "_", str(name).strip().lower()) for name in annotation.keypoint_names]
    if not set(names) & set(expected) and count in (0, len(expected)):
        names = list(expected)
    if unknown := [name for name in names if name not in expected]:
        raise _build_error(path, f"there is no keypoint `{unknown[0]}`. The skeleton has: {', '.join(expected)}")
    if count not in (0, len(names)):
        raise _build_error(path, f"it has {count} keypoints. Give all {len(expected)}, or name each one")
    points_xy = np.full((len(expected), 2), np.nan)
    for name, (x, y, flag) in zip(names, annotation.keypoints, strict=False):
        # An occluded rigid keypoint still gives the head's roll. Any other must not count as visible.
        if flag == VISIBLE or (flag == OCCLUDED and expected.index(name) in aligner.rigid_keypoints):
            points_xy[expected.index(name)] = x, y
    return points_xy


def _build_error(path: Path, reason: str) -> WinceError:
    return WinceError("bad_dataset", f"{path}: {reason}.")
