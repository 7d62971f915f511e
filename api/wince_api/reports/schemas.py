from datetime import date, datetime

from pydantic import BaseModel, Field, computed_field

from wince_api.common.fields import RequestModel


class ReportQuery(RequestModel):
    weeks: int = Field(12, ge=1, le=104, description="The length of the period, including the current week.")
    not_filmed_days: int = Field(14, ge=1, le=3650)


class Prevalence(BaseModel):
    animal_count: int = Field(description="Animals with a conclusive effective verdict. An untagged capture is one.")
    with_signs_count: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share(self) -> float | None:
        return round(self.with_signs_count / self.animal_count, 3) if self.animal_count else None


class WeekPrevalence(Prevalence):
    week_start: date = Field(description="A Monday, in the farm's time zone.")


class PenPrevalence(Prevalence):
    pen: str | None = Field(description="The animals' present pen.")


class CaseCounts(BaseModel):
    open: int
    under_treatment: int
    recheck_due: int
    closed: int = Field(description="Within the period.")


class FirstReviewTimes(BaseModel):
    median_hours: float | None = Field(description="From opening to the first review, for cases opened in the period.")
    reviewed_count: int = Field(description="The cases behind the median. Those that a vet opened are left out.")
    waiting_count: int = Field(description="Active cases without a review, of any age.")


class UnfilmedAnimal(BaseModel, from_attributes=True):
    id: str
    tag: str
    name: str | None
    species: str | None
    pen: str | None
    last_captured_at: datetime | None


class UnfilmedAnimals(BaseModel):
    count: int
    animals: list[UnfilmedAnimal] = Field(description="The 200 that have waited longest.")


class HerdReport(BaseModel):
    farm: str
    time_zone: str
    since: datetime
    herd_size: int = Field(description="Without the animals that were sold, were culled or died.")
    weeks: list[WeekPrevalence]
    pens: list[PenPrevalence]
    cases: CaseCounts
    first_review: FirstReviewTimes
    not_filmed: UnfilmedAnimals
