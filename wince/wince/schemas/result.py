"""The result of an assessment, as the library, the command line and the API all carry it.

Coordinates are pixels of the upright original. Left and right in a name are the animal's own.
"""

from itertools import groupby
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

# The regions that have their own JSON fields and table columns, whatever the bundle's skeleton is.
STANDARD_REGIONS = ("eyes", "ears", "muzzle")
# The other columns of a table of results.
SCALAR_COLUMNS = ("verdict", "score", "pain_ratio", "frames_scored", "other_faces")
TEXT_COLUMNS = ("reasons", "advice", "model", "error")
Verdict = Literal["pain_signs", "no_pain_signs", "inconclusive"]
ReasonCode = Literal[
    "no_face",
    "other_species",
    "too_far",
    "too_close",
    "too_dark",
    "blurred",
    "region_hidden",
    "too_short",
    "several_animals",
    "borderline",
]
Basis = Literal["facial_signs", "clinical"]
MediaKind = Literal["photo", "clip"]
Box = tuple[float, float, float, float]  # left, top, right, bottom


class Reason(BaseModel):
    code: ReasonCode
    message: str = Field(description="What to do about it.")


class MediaInfo(BaseModel):
    kind: MediaKind
    width: int
    height: int
    duration_s: float
    frames: int


class Burst(BaseModel):
    """An interval in which two regions showed signs at once."""

    start_s: float
    end_s: float
    peak: float


class FrameScores(BaseModel):
    """The scores of one frame, each in [0, 1], or None if it was not scored."""

    time_s: float
    score: float | None
    eyes: float | None
    ears: float | None
    muzzle: float | None
    regions: dict[str, float] = Field({}, description="Each region's score by name. Unscored regions are omitted.")

    @model_validator(mode="after")
    def _fill_regions(self) -> Self:
        """Derive `regions` for data that was written without it."""
        if not self.regions:
            self.regions = {name: score for name in STANDARD_REGIONS if (score := getattr(self, name)) is not None}
        return self


class Moment(FrameScores):
    """Scores at one time. Each is null where it was not scored."""


class Keypoint(BaseModel):
    name: str
    x: float
    y: float
    confidence: float = Field(description="That the point is in view. Under 0.5, its position is a guess.")


class FaceInfo(BaseModel):
    time_s: float
    box: Box
    confidence: float
    keypoints: list[Keypoint]


class RegionEvidence(BaseModel):
    visible: bool = Field(description="Whether it is in view in the frame of `face`.")
    deciding: bool = Field(
        description="False when the model is not proven on this region. Its score then moves nothing."
    )
    score: float | None = Field(description="0 absent, 0.5 moderate, 1 marked. Null when it was not scored.")
    contribution: float | None = Field(description="The face's score minus its score with this region taken away.")
    boxes: list[Box]


class ModelInfo(BaseModel):
    name: str
    version: str
    basis: Basis


class Result(BaseModel):
    species: str
    verdict: Verdict = Field(examples=["pain_signs"])
    score: float | None = Field(
        description="0 to 1, with the cut-off at 0.5. Not a probability of pain.", examples=[0.71]
    )
    reasons: list[Reason] = Field(description="Why the verdict is inconclusive.")
    advice: str
    media: MediaInfo
    frames_scored: int
    pain_ratio: float | None = Field(description="The fraction of scored frames over the frame threshold.")
    bursts: list[Burst] = Field(description="The 20 strongest, in order of time.")
    timeline: list[Moment] = Field(description="At most 120 points, with the peaks kept.")
    face: FaceInfo | None = Field(description="The frame that shows the verdict best.")
    regions: dict[str, RegionEvidence]
    other_faces: int
    model: ModelInfo


class Failure(BaseModel):
    """Why a file got no result."""

    code: str
    message: str


class LiveScore(FrameScores):
    """One live frame, scored with the few before it. It is no verdict: that takes a photo or clip."""

    box: list[float] = Field(description="Empty with no face.")
    reason: Reason | None = Field(description="Why a region that the verdict requires was not scored.")


class TrackedFrame(FrameScores):
    box: Box | None
    keypoints: list[tuple[float, float, float]] = Field(description="x, y and confidence. Empty with no face.")


class Track(BaseModel):
    """Every sampled frame's keypoints and scores. An overlay clip is drawn from this and the media alone."""

    verdict: Verdict
    deciding_regions: list[str]
    keypoint_names: list[str]
    frames: list[TrackedFrame]
    region_keypoints: dict[str, list[str]] = Field({}, description="The keypoint names of each region.")
    part_keypoints: dict[str, list[list[str]]] = Field({}, description="The same names, split into a region's parts.")

    @model_validator(mode="after")
    def _fill_region_keypoints(self) -> Self:
        """Derive `region_keypoints` and `part_keypoints` for a track that was written without them."""
        if not self.region_keypoints:
            self.region_keypoints = {
                region: [name for name in self.keypoint_names if region.removesuffix("s") in name.split("_")]
                for region in STANDARD_REGIONS
            }
        if not self.part_keypoints:  # A part's keypoints are adjacent and share a prefix, such as `left` or `muzzle`.
            self.part_keypoints = {
                region: [list(part) for _, part in groupby(names, lambda name: name.partition("_")[0])]
                for region, names in self.region_keypoints.items()
            }
        return self
