from pydantic import BaseModel, Field

from wince.limits import MAX_WAIT_S, Limits


class RecommendedClip(BaseModel, frozen=True):
    """A larger clip takes longer to upload and does not improve the result."""

    seconds: int = 10
    short_side_px: int = 720
    frames_per_second: int = 30
    bytes: int = 5_000_000


class PublishedLimits(Limits, frozen=True):
    wait_seconds: float = MAX_WAIT_S
    unfinished_assessments: int = Field(description="Per person. Further uploads get 429.")
    stored_bytes: int = Field(description="Per person, and less if the disk is filling. Further uploads get 413.")
    requests_per_minute: int = Field(description="Per person and gateway. Further requests get 429.")
    species: list[str]
    recommended_clip: RecommendedClip = RecommendedClip()
