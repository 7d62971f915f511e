from datetime import datetime
from typing import Self

from pydantic import BaseModel

from wince.schemas.record import Status
from wince.schemas.result import Failure, Result
from wince_api.common.fields import set_component_name
from wince_api.database import tables


@set_component_name("Scored")
class ModelResult(BaseModel, from_attributes=True):
    """One model's result for an assessment."""

    model_name: str
    model_version: str
    status: Status
    created_at: datetime
    result: Result | None
    error: Failure | None

    @classmethod
    def from_assessment(cls, row: tables.Assessment) -> Self:
        """Wrap the first result, which `row` must have."""
        result = Result.model_validate(row.result)
        return cls(
            model_name=result.model.name,
            model_version=result.model.version,
            status="done",
            created_at=row.created_at,
            result=result,
            error=None,
        )
