from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from wince.schemas.result import Verdict
from wince_api.common.fields import ThumbnailUrl

CaseState = Literal["open", "under_treatment", "closed"]
Outcome = Literal["recovered", "no_pain_found", "sold", "culled", "died", "other"]


class Case(BaseModel):
    id: str
    farm: str
    animal: str | None = Field(description="The tag. Null for the case of an untagged capture.")
    animal_id: str | None
    animal_name: str | None
    species: str
    pen: str | None
    state: CaseState
    causes: list[Literal["pain_signs", "concern"]]
    needs_examination: bool = Field(description="Whether there are signs or a concern since the last examination.")
    opened_at: datetime
    first_reviewed_at: datetime | None
    recheck_at: datetime | None
    is_recheck_due: bool
    needs_filming: bool = Field(description="Whether the recheck is due, with no usable capture since then.")
    closed_at: datetime | None
    outcome: Outcome | Literal["overruled"] | None
    assessment_id: str = Field(description="The latest assessment that shows the most urgent cause.")
    captured_at: datetime
    effective_verdict: Verdict | None = Field(description="That of `assessment_id`.")
    concern: str | None
    diagnosis: str | None
    treatment: str | None
    alert_id: str | None = Field(description="The open alert.")
    thumbnail_url: ThumbnailUrl = None
