from datetime import date, datetime, timedelta
from typing import Self

from pydantic import BaseModel, Field, computed_field, field_validator

from wince.schemas.record import VerdictSource
from wince.schemas.result import Verdict
from wince_api.clinical.schemas import Case
from wince_api.common.fields import (
    AnimalTag,
    LongText,
    RequestModel,
    ShortText,
    ThumbnailParams,
    ThumbnailUrl,
    set_component_name,
)
from wince_api.common.pagination import PageParams
from wince_api.database import tables


@set_component_name("Details")
class AnimalDetails(RequestModel):
    """An omitted field is unchanged, and null clears a field."""

    name: ShortText | None = Field(None, examples=["Bramble"])
    breed: ShortText | None = Field(None, examples=["Jersey"])
    pen: ShortText | None = Field(None, examples=["Dry cows"])
    birth_date: date | None = None
    eid: AnimalTag | None = Field(None, description="The electronic id. A capture may use it as the tag.")
    national_id: AnimalTag | None = Field(None, description="A capture may use it as the tag.")
    notes: LongText | None = None

    @field_validator("birth_date")
    @classmethod
    def _check_birth_date(cls, birth_date: date | None) -> date | None:
        if birth_date and birth_date > date.today() + timedelta(days=1):  # The farm's date may be a day ahead.
            raise ValueError(f"must not be in the future, got {birth_date}")
        return birth_date


class NewAnimal(AnimalDetails):
    tag: AnimalTag
    species: ShortText | None = Field(None, description="Defaults to that of its first capture.", examples=["cattle"])
    farm: ShortText | None = None


class AnimalQuery(PageParams, ThumbnailParams):
    tag: AnimalTag | None = Field(None, description="A whole tag, EID or national id.")
    q: ShortText | None = Field(None, description="Part of a tag, EID, national id or name.")
    pen: ShortText | None = None
    species: ShortText | None = None
    deleted: bool = False


class AnimalState(BaseModel):
    case: Case | None = Field(description="The active case, or a closed one with no verdict on a later capture.")
    assessment_id: str | None = Field(description="The one with the active case's signs or concern, else the latest.")
    effective_verdict: Verdict | None = Field(description="That of `assessment_id`. `case` takes precedence over it.")
    verdict_source: VerdictSource | None
    captured_at: datetime | None
    last_captured_at: datetime | None
    thumbnail_url: ThumbnailUrl = None


class Animal(BaseModel):
    id: str
    farm: str
    tag: str
    species: str | None
    name: str | None
    breed: str | None
    pen: str | None
    birth_date: date | None
    eid: str | None
    national_id: str | None
    notes: str | None
    deleted_at: datetime | None
    state: AnimalState

    @classmethod
    def from_row(cls, row: tables.Animal, state: AnimalState) -> Self:
        fields = {name: getattr(row, name) for name in cls.model_fields if name != "state"}
        return cls.model_validate(fields | {"farm": row.farm.name, "state": state})


@set_component_name("Point")
class TrendPoint(BaseModel, from_attributes=True):
    id: str = Field(description="The assessment's id.")
    captured_at: datetime
    verdict: Verdict | None = Field(description="The model's.")
    score: float | None = Field(description="Null unless the image quality makes it comparable with other scores.")
    review_verdict: Verdict | None
    effective_verdict: Verdict | None
    verdict_source: VerdictSource | None

    @computed_field(description="Whether a vet overruled the model's signs of pain.")  # type: ignore[prop-decorator]
    @property
    def is_overruled(self) -> bool:
        return self.verdict == "pain_signs" and self.effective_verdict != "pain_signs"


class Trend(BaseModel):
    points: list[TrendPoint] = Field(description="The latest 200 assessments, oldest first.")
    baseline: float | None = Field(description="The median of earlier scores without pain signs. Null under three.")
    change: float | None = Field(description="The latest score that is not overruled, minus the baseline.")
