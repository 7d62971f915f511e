"""The record that a server stores for each assessed file."""

import unicodedata
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from wince.schemas.result import Failure, Result, Verdict

Status = Literal["queued", "running", "done", "failed"]
VerdictSource = Literal["examination", "review", "rescore", "model"]


def normalize_tag(tag: str) -> str:
    """Return the lookup key of `tag`: NFKC-normalised, case-folded and without whitespace. Leading zeros are kept."""
    return "".join(unicodedata.normalize("NFKC", tag).split()).casefold()


class Record(BaseModel):
    id: str
    status: Status
    farm: str = Field(examples=["Hill Farm"])
    animal: str | None = Field(examples=["0042"])
    animal_id: str | None
    species: str
    concern: str | None
    captured_at: datetime
    created_at: datetime
    result: Result | None
    error: Failure | None
    review_verdict: Verdict | None = Field(description="A vet's latest. The model's stays in `result`.")
    deleted_at: datetime | None
    effective_verdict: Verdict | None = Field(
        None,
        description="The latest examination's, else the latest review's, else the model's. Null until there is one.",
    )
    verdict_source: VerdictSource | None = Field(None, description="`rescore`: only a later model found the signs.")
    animal_name: str | None = None

    @property
    def is_finished(self) -> bool:
        return self.status in ("done", "failed")
