from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from wince.schemas.result import Verdict
from wince_api.assessments.schemas import Assessment
from wince_api.clinical.schemas import Case, CaseState, Outcome
from wince_api.common.fields import LongText, RequestModel, ShortText, ThumbnailParams, ThumbnailUrl, set_component_name
from wince_api.common.pagination import PageParams
from wince_api.reviews.schemas import RecheckTime, Review

# Most urgent first.
AttentionCause = Literal["pain_signs", "concern", "recheck_due", "rise_over_baseline", "repeated_inconclusive"]


class CaseQuery(PageParams, ThumbnailParams):
    state: CaseState | None = None
    active: bool = Field(False, description="List only the cases that are not closed.")
    recheck_due: bool = Field(False, description="List only the cases whose recheck is due.")
    animal_id: ShortText | None = None
    assessment_id: ShortText | None = Field(None, description="List the cases of this assessment's animal, or its own.")


class CaseDetail(Case):
    before: Assessment = Field(description="The last capture with signs before the first treatment.")
    after: Assessment | None = Field(description="The latest assessed capture since then.")
    assessments: list[Assessment] = Field(description="The latest 50, newest first and without timelines.")
    reviews: list[Review] = Field(description="Oldest first.")


class CaseClosure(RequestModel):
    outcome: Outcome = Field(examples=["recovered"])
    notes: LongText | None = None


class Recheck(RequestModel):
    recheck_at: RecheckTime
    notes: LongText | None = None


@set_component_name("Attention")
class AttentionItem(BaseModel):
    farm: str
    animal: str | None
    animal_id: str | None
    animal_name: str | None
    species: str
    case_id: str | None
    causes: list[AttentionCause]
    assessment_id: str = Field(description="The latest assessment that shows the first cause.")
    captured_at: datetime
    effective_verdict: Verdict | None = Field(description="That of `assessment_id`.")
    concern: str | None
    thumbnail_url: ThumbnailUrl = None
