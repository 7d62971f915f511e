from datetime import datetime
from typing import Self

from pydantic import Field, field_validator

from wince.schemas.record import Record
from wince.schemas.result import Verdict
from wince_api.assessments.capture_time import is_plausible_capture_time
from wince_api.common.fields import (
    DEFAULT_SPECIES,
    AnimalTag,
    FarmParams,
    LongText,
    RequestModel,
    ShortText,
    ThumbnailParams,
    ThumbnailUrl,
    Timestamp,
)
from wince_api.common.pagination import PageParams
from wince_api.common.time_zones import list_time_zones
from wince_api.database import tables


class Submission(FarmParams):
    animal: AnimalTag | None = None
    species: ShortText = DEFAULT_SPECIES
    captured_at: Timestamp | None = Field(None, description="Defaults to the file's metadata, then the upload time.")
    concern: LongText | None = Field(None, description="The farmer's own observation.", examples=["Off her feed"])
    sha256: str | None = Field(None, pattern=r"^[0-9a-fA-F]{64}$", description="The file's digest, to verify it.")
    raise_alerts: bool = True
    time_zone: ShortText | None = Field(
        None,
        description="The IANA zone of a time in the file that has none. If omitted or unknown, the farm's is used.",
        exclude_if=lambda value: value is None,  # An upload that an earlier release began must equal its retry.
    )
    file_modified_at: Timestamp | None = Field(
        None, description="The capture time of a file whose metadata has none.", exclude_if=lambda value: value is None
    )

    @field_validator("time_zone")
    @classmethod
    def _drop_unknown_time_zone(cls, name: str | None) -> str | None:
        return name if name in list_time_zones() else None

    @field_validator("file_modified_at")
    @classmethod
    def _drop_implausible_time(cls, modified_at: datetime | None) -> datetime | None:
        return modified_at if modified_at and is_plausible_capture_time(modified_at) else None

    @field_validator("captured_at")
    @classmethod
    def _check_capture_time(cls, captured_at: datetime | None) -> datetime | None:
        if captured_at and not is_plausible_capture_time(captured_at):
            raise ValueError(f"must lie between the year 2000 and now, got {captured_at.isoformat()}")
        return captured_at


class HistoryFilters(FarmParams):
    animal: AnimalTag | None = None
    animal_id: ShortText | None = None
    species: ShortText | None = None
    verdict: Verdict | None = Field(None, description="The effective verdict.")
    model_verdict: Verdict | None = Field(None, description="The verdict of `result`.")
    since: Timestamp | None = Field(None, description="The earliest capture time, inclusive.")
    until: Timestamp | None = Field(None, description="The latest capture time, exclusive.")


class HistoryQuery(PageParams, HistoryFilters, ThumbnailParams):
    deleted: bool = Field(False, description="List the deleted assessments that can still be restored.")
    brief: bool = Field(False, description="Omit each result's `timeline`, `bursts` and `face`, to save bandwidth.")


class Correction(RequestModel):
    """An omitted field is unchanged."""

    animal: AnimalTag | None = Field(None, description="The correct tag, or null for none.")
    species: ShortText | None = Field(None, description="A new species is assessed again.", examples=["cattle"])
    concern: LongText | None = Field(None, description="Null removes it.")


class Assessment(Record):
    thumbnail_url: ThumbnailUrl = None

    @classmethod
    def from_row(cls, row: tables.Assessment, brief: bool = False) -> Self:
        fields = row.get_record_fields()
        if brief and row.result:
            fields["result"] = row.result | {"timeline": [], "bursts": [], "face": None}
        return cls.model_validate(fields)
