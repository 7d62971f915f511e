"""Field types and base models that several subjects' schemas share."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from wince_api.common.errors import ApiError

ModelT = TypeVar("ModelT", bound=BaseModel)

DEFAULT_SPECIES = "cattle"
MAX_IDEMPOTENCY_KEY_LENGTH = 255
MAX_REPORTED_ERRORS = 10
SINGLE_LINE_PATTERN = r"^[^\x00-\x1f]*$"


def convert_to_utc(timestamp: datetime) -> datetime:
    """Return `timestamp` in UTC. A naive value is interpreted as UTC."""
    try:
        return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC)
    except OverflowError as error:
        raise ValueError(f"{timestamp.isoformat()} is out of range") from error


def _reject_numeric_timestamp(value: object) -> object:
    """Reject a string such as "20260331", which pydantic would parse as Unix time."""
    if isinstance(value, str) and value.strip().replace(".", "").isdigit():
        raise ValueError(f"expected a format like 2026-03-31 or 2026-03-31T06:30:00Z, got {value!r}")
    return value


Timestamp = Annotated[datetime, BeforeValidator(_reject_numeric_timestamp), AfterValidator(convert_to_utc)]
AnimalTag = Annotated[
    str, Field(min_length=1, max_length=64, pattern=SINGLE_LINE_PATTERN, examples=["982 000123456789"])
]
ShortText = Annotated[str, Field(max_length=200, pattern=SINGLE_LINE_PATTERN)]
LongText = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00-\x08\x0b\x0c\x0e-\x1f]*$")]
ThumbnailUrl = Annotated[
    str | None,
    Field(description="A signed path to the face's thumbnail, with `thumbnails=true`.", exclude_if=lambda url: not url),
]


class RequestModel(BaseModel):
    """Base of request bodies. An unknown field is rejected, because ignoring a misspelt name would lose its value."""

    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")


class FarmParams(RequestModel):
    """Base of query strings, forms and gRPC requests that can name a farm."""

    farm: ShortText | None = Field(None, description="A farm's name or id.")

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_fields(cls, fields: dict[str, object]) -> dict[str, object]:
        """Treat a blank string as an omitted field, which is how forms and gRPC encode one."""
        return {name: value for name, value in fields.items() if not isinstance(value, str) or value.strip()}


class ThumbnailParams(FarmParams):
    thumbnails: bool = Field(False, description="Add `thumbnail_url` to each item that has a verdict.")


def set_component_name(name: str) -> Callable[[type[ModelT]], type[ModelT]]:
    """Publish the decorated model as the OpenAPI component `name`, which generated clients depend on."""

    def rename_model(model: type[ModelT]) -> type[ModelT]:
        model.__name__ = model.__qualname__ = name
        model.model_rebuild(force=True)
        return model

    return rename_model


def validate_fields(model: type[ModelT], fields: dict[str, Any], error_prefix: str = "") -> ModelT:
    """Build `model` from `fields`, or raise `invalid_request` with a message that starts with `error_prefix`."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise ApiError("invalid_request", error_prefix + format_validation_errors(error.errors())) from error


def format_validation_errors(errors: Sequence[Any]) -> str:
    """Format the first `MAX_REPORTED_ERRORS` of pydantic's `errors` as "field: message; field: message"."""
    messages = [": ".join([*map(str, error["loc"][-1:]), error["msg"]]) for error in errors[:MAX_REPORTED_ERRORS]]
    omitted_count = len(errors) - len(messages)
    return "; ".join(messages) + (f"; and {omitted_count:,} more errors" if omitted_count else "")
