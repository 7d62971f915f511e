"""A species' keypoints and the regions that are cropped around them."""

from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from wince.schemas.result import SCALAR_COLUMNS, TEXT_COLUMNS

VISIBLE_CONFIDENCE = 0.5  # A keypoint with at least this confidence counts as visible.
# Region names are also used in file names, URL paths and table columns, where these are taken.
RESERVED_REGION_NAMES = {"overlay", "file", *SCALAR_COLUMNS, *TEXT_COLUMNS}
REGION_NAME_PATTERN = r"^[a-z][a-z0-9_]{0,39}$"

RegionName = Annotated[str, Field(pattern=REGION_NAME_PATTERN)]
KeypointNames = Annotated[list[str], Field(min_length=1)]


class FaceClass(IntEnum):
    """The classes of the face network, in output order."""

    FACE = 0  # of the bundle's species
    OTHER_SPECIES = 1
    MUZZLE_ONLY = 2


class PartSpec(BaseModel, extra="forbid"):
    """One crop of a region, such as the left eye."""

    keypoints: KeypointNames
    mirrored: bool = Field(False, description="Whether the crop is flipped, so that a pair of parts looks alike.")


class RegionSpec(BaseModel, extra="forbid", allow_inf_nan=False):
    """A group of parts that gets one score."""

    parts: dict[str, PartSpec] = Field(min_length=1)
    crop_margin: float = Field(gt=0, description="The crop's side as a multiple of the extent of the part's keypoints.")
    min_crop_size: float = Field(ge=0, description="The crop's minimum side as a fraction of the head length.")
    required: bool = Field(description="Whether a conclusive verdict needs this region to be scored.")


class Skeleton(BaseModel, extra="forbid"):
    """`keypoints` and `regions` are in the order of the networks' outputs."""

    keypoints: KeypointNames
    flip_pairs: list[tuple[str, str]] = Field(description="Keypoints that swap when the image is mirrored.")
    axis: tuple[KeypointNames, KeypointNames] = Field(description="The top and the bottom of an upright face.")
    midline: list[str] = Field([], description="Keypoints that, like the axis, bound the face crop even if hidden.")
    regions: dict[RegionName, RegionSpec] = Field(min_length=1)

    @property
    def region_names(self) -> list[str]:
        return list(self.regions)

    @property
    def required_regions(self) -> list[str]:
        return [name for name, region in self.regions.items() if region.required]

    @property
    def required_mask(self) -> list[bool]:
        return [region.required for region in self.regions.values()]

    @property
    def region_keypoints(self) -> dict[str, list[str]]:
        """The keypoints of all parts of each region."""
        return {
            name: [keypoint for part in region.parts.values() for keypoint in part.keypoints]
            for name, region in self.regions.items()
        }

    @property
    def part_keypoints(self) -> dict[str, list[list[str]]]:
        """The keypoints of each part, by region."""
        return {name: [part.keypoints for part in region.parts.values()] for name, region in self.regions.items()}

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        flipped_keypoints = [name for pair in self.flip_pairs for name in pair]
        _reject_duplicates("keypoints", self.keypoints)
        _reject_duplicates("flip_pairs", flipped_keypoints)
        _reject_duplicates("axis", [*self.axis[0], *self.axis[1]])
        references = {"flip_pairs": flipped_keypoints, "axis": [*self.axis[0], *self.axis[1]], "midline": self.midline}
        references |= {f"regions.{name}": keypoints for name, keypoints in self.region_keypoints.items()}
        for field_name, names in references.items():
            if unknown_names := [name for name in names if name not in self.keypoints]:
                raise ValueError(f"{field_name} refers to keypoint {unknown_names[0]!r}, which is not in keypoints")
        if reserved_names := sorted(self.regions.keys() & RESERVED_REGION_NAMES):
            raise ValueError(f"regions has the reserved name {reserved_names[0]!r}")
        if not self.required_regions:
            raise ValueError(f"at least one of the regions {self.region_names} must have required=true")
        return self


def _reject_duplicates(field_name: str, names: Iterable[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{field_name} lists keypoint {duplicates[0]!r} more than once")
