"""Conversion of manifests of formats 1 and 2 to format 3."""

from collections.abc import Sequence
from typing import Any

from wince.schemas.skeleton import Skeleton

# By region: the part names, which prefix their keypoints' names, then `crop_margin`, `min_crop_size` and `required`.
_STANDARD_REGION_SPECS = {
    "eyes": (["right_eye", "left_eye"], 1.5, 0.25, True),
    "ears": (["right_ear", "left_ear"], 1.45, 0.45, True),
    "muzzle": (["muzzle"], 1.4, 0.36, False),
}


def migrate_manifest(fields: Any) -> Any:
    """Return the parsed JSON `fields` in format 3. Anything but an object of format 1 or 2 is returned unchanged.

    Formats 1 and 2 list keypoint names only, and imply the standard skeleton and the encoder's output size.
    Raises `ValueError` if those names do not fit that skeleton.
    """
    if not isinstance(fields, dict) or fields.get("format", 1) not in (1, 2):
        return fields
    keypoints = fields.get("keypoints")
    if not isinstance(keypoints, list) or not all(isinstance(name, str) for name in keypoints):
        raise ValueError(f"keypoints must be a list of names in formats 1 and 2, got {keypoints!r}")
    skeleton = build_standard_skeleton(keypoints).model_dump(mode="json")
    retained_fields = {key: value for key, value in fields.items() if key != "keypoints"}
    return retained_fields | {"format": 3, "skeleton": skeleton, "embedding_size": 96, "feature_count": 96 + 1280}


def build_standard_skeleton(keypoints: Sequence[str]) -> Skeleton:
    """Return the skeleton of eyes, ears and muzzle for `keypoints` named like `left_eye_top` and `head_right`."""

    def select_keypoints(prefix: str) -> list[str]:
        return [name for name in keypoints if name.startswith(f"{prefix}_")]

    regions = {
        region_name: {
            "parts": {name: {"keypoints": select_keypoints(name), "mirrored": "left" in name} for name in part_names},
            "crop_margin": crop_margin,
            "min_crop_size": min_crop_size,
            "required": required,
        }
        for region_name, (part_names, crop_margin, min_crop_size, required) in _STANDARD_REGION_SPECS.items()
    }
    return Skeleton.model_validate(
        {
            "keypoints": keypoints,
            "flip_pairs": [(name, name.replace("right", "left")) for name in keypoints if "right" in name],
            "axis": (select_keypoints("head"), select_keypoints("muzzle")),
            "midline": select_keypoints("midline"),
            "regions": regions,
        }
    )
