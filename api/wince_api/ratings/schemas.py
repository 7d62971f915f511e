from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, StrictBool, computed_field

from wince.scales import MAX_LEVEL, Identifier
from wince.schemas.result import MediaKind, Verdict
from wince_api.common.fields import LongText, RequestModel, ShortText, set_component_name
from wince_api.common.pagination import PageParams

Level = Annotated[int, Field(strict=True, ge=0, le=MAX_LEVEL)]


class NewRating(RequestModel):
    scale: ShortText = Field(examples=["cat"])
    scores: dict[Identifier, Level | None] = Field(
        description="Every unit of the scale. Null means not visible, and never counts as 0.",
        examples=[
            {
                "ear_position": 1,
                "orbital_tightening": 2,
                "muzzle_tension": 1,
                "whisker_position": None,
                "head_position": 0,
            }
        ],
    )
    pain: StrictBool | None = Field(None, description="Known from an examination or a procedure, not from the face.")
    notes: LongText | None = None


@set_component_name("NewCaptureScoring")
class NewAssessmentRating(NewRating):
    saw_verdict_first: StrictBool = Field(False, description="Whether the rater knew the model's result.")


@set_component_name("NewAnimalScoring")
class NewAnimalRating(NewRating):
    occasion: ShortText | None = Field(
        None, description="Scores with the same occasion are compared. Defaults to today's date in UTC."
    )


@set_component_name("Scoring")
class Rating(BaseModel, from_attributes=True):
    id: str
    assessment_id: str | None
    occasion: str | None
    person_id: str
    person_name: str | None
    created_at: datetime
    scale: str
    scores: dict[str, int | None]
    verdict: Verdict | None = Field(description="The verdict of the scale's rule. Null if the scale has none.")
    pain: bool | None
    saw_verdict_first: bool
    notes: str | None

    @computed_field(description="Null unless every unit was visible.")  # type: ignore[prop-decorator]
    @property
    def total(self) -> int | None:
        return None if None in self.scores.values() else sum(score or 0 for score in self.scores.values())


@set_component_name("Scorings")
class RatingList(BaseModel):
    items: list[Rating] = Field(description="Oldest first.")
    hidden: int = Field(description="How many others' scores are hidden until the rater submits their own.")


class ModelScores(BaseModel):
    verdict: Verdict
    regions: dict[str, float | None] = Field(description="0 to 1. Null for an unscored or non-deciding region.")


@set_component_name("Sheet")
class RatingSheet(RatingList):
    """The data that a rater needs. Anything that could bias them is withheld until they have scored."""

    species: str
    kind: MediaKind
    media: str | None = Field(description="A signed link to the upload. Null if it has expired.")
    model: ModelScores | None = Field(description="Null until a rater has scored.")


class UnratedQuery(PageParams):
    species: ShortText | None = None


@set_component_name("Unscored")
class UnratedAssessment(BaseModel, from_attributes=True):
    id: str = Field(description="The assessment's id.")
    species: str
    captured_at: datetime
