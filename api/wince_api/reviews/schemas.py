from datetime import datetime
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field, StrictBool, computed_field, model_validator

from wince.schemas.result import Verdict
from wince_api.clinical.schemas import Outcome
from wince_api.common.fields import LongText, RequestModel, Timestamp


def _check_recheck_year(recheck_at: datetime) -> datetime:
    if not 2000 <= recheck_at.year < 2200:
        raise ValueError(f"expected a year from 2000 to 2199, got {recheck_at.isoformat()}")
    return recheck_at


RecheckTime = Annotated[Timestamp, AfterValidator(_check_recheck_year), Field(examples=["2030-03-31T06:30:00Z"])]


class NewReview(RequestModel):
    """With a `verdict`, `examined` and `saw_verdict_first` are required."""

    verdict: Verdict | None = Field(None, description="The vet's own. A note has none.", examples=["pain_signs"])
    examined: StrictBool = Field(
        False, description="True if the animal was examined, false if only the media was seen."
    )
    saw_verdict_first: StrictBool = Field(True, description="Whether the model's verdict was known before the review.")
    diagnosis: LongText | None = Field(None, examples=["Sole ulcer, left hind"])
    treatment: LongText | None = Field(None, examples=["Trim, block and an NSAID"])
    notes: LongText | None = None
    recheck_at: RecheckTime | None = Field(None, description="Defaults to three days after a treatment.")
    outcome: Outcome | None = Field(None, description="Closes the animal's case.")

    @model_validator(mode="after")
    def _check_content(self) -> Self:
        if self.verdict and (missing := sorted({"examined", "saw_verdict_first"} - self.model_fields_set)):
            raise ValueError(f"{', '.join(missing)}: required with a verdict")
        if not any(self.model_dump(exclude={"saw_verdict_first"}).values()):
            raise ValueError("expected a verdict, examination, diagnosis, treatment, notes, recheck_at or outcome")
        if self.outcome and self.recheck_at:
            raise ValueError("recheck_at: not allowed with an outcome, which closes the case")
        return self


class Retraction(RequestModel):
    reason: LongText | None = Field(None, examples=["Wrong animal"])


class Review(BaseModel, from_attributes=True):
    id: str
    assessment_id: str
    person_id: str
    person_name: str | None
    created_at: datetime
    verdict: Verdict | None
    model_verdict: Verdict | None = Field(description="Null if there was no result at `created_at`.")
    examined: bool
    saw_verdict_first: bool
    diagnosis: str | None
    treatment: str | None
    notes: str | None
    recheck_at: datetime | None
    outcome: Outcome | None
    retracted_at: datetime | None = Field(description="A retracted review stays in the record, and has no effect.")
    retracted_by_name: str | None
    retraction_reason: str | None

    @computed_field(description="Whether `verdict` equals `model_verdict`.")  # type: ignore[prop-decorator]
    @property
    def confirms(self) -> bool | None:
        return self.verdict == self.model_verdict if self.verdict and self.model_verdict else None
