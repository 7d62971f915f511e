"""The gateway's settings. The field `x` is read from the environment variable `WINCE_X`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, FilePath, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from wince.limits import LIMITS
from wince_api.common.errors import ApiError

DEFAULT_DATA_DIRECTORY = Path("wince-data")
VARIABLE_PREFIX = "WINCE_"
GPU_CONCURRENCY = 8
BaseUrl = Annotated[str, Field(pattern=r"^https?://\S+$"), AfterValidator(lambda url: url.rstrip("/"))]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=VARIABLE_PREFIX, env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = DEFAULT_DATA_DIRECTORY
    host: str = "127.0.0.1"
    port: int = 0
    grpc_port: int = 0
    public_url: BaseUrl | None = None
    metrics_port: int | None = Field(None, gt=0, le=65535)
    model: Path | None = None
    runtime: str = "openvino"
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None

    max_upload_bytes: int = Field(LIMITS.file_bytes, gt=0, le=LIMITS.file_bytes)
    max_unfinished: int = Field(500, gt=0)
    max_stored_bytes: int | None = Field(None, gt=0)
    requests_per_minute: int = Field(12_000, gt=0)
    max_requests: int = Field(2000, gt=0)
    idle_seconds: float = Field(120, gt=0)
    link_seconds: int = Field(900, gt=0)
    keep_media_days: float | None = Field(None, ge=1, le=36_500)
    photo_concurrency: int = Field(3, gt=0, le=64, validation_alias="WINCE_PHOTOS_AT_ONCE")
    clip_concurrency: int = Field(1, gt=0, le=64, validation_alias="WINCE_CLIPS_AT_ONCE")
    drain_seconds: float = Field(20, ge=0)
    takeover_seconds: float = Field(30, ge=1)

    database_url: SecretStr | None = None
    s3_bucket: str | None = None
    s3_prefix: str = ""
    s3_endpoint: BaseUrl | None = None
    s3_public_endpoint: BaseUrl | None = None
    torchserve_key_file: Path | None = None
    torchserve_url: BaseUrl = "http://127.0.0.1:8080"
    torchserve_management_url: BaseUrl = "http://127.0.0.1:8081"

    smtp_host: str | None = None
    smtp_port: int = 587
    smtp_security: Literal["starttls", "tls", "none"] = "starttls"
    smtp_user: str | None = None
    smtp_password: SecretStr = SecretStr("")
    smtp_from: str | None = None
    allow_private_webhooks: bool = False

    @property
    def database_dsn(self) -> str | None:
        """The PostgreSQL URL with its password, or None for the embedded SQLite database."""
        return self.database_url.get_secret_value() if self.database_url else None

    @model_validator(mode="after")
    def _apply_gpu_defaults(self) -> Self:
        """A GPU batches across concurrent files, so it needs more of them than a CPU does."""
        if self.runtime.startswith("cuda"):
            for field_name in {"photo_concurrency", "clip_concurrency"} - self.model_fields_set:
                setattr(self, field_name, GPU_CONCURRENCY)
        return self

    @model_validator(mode="after")
    def _check_dependent_fields(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("WINCE_TLS_CERT and WINCE_TLS_KEY must be set together")
        if self.smtp_host and not self.smtp_from:
            raise ValueError("WINCE_SMTP_HOST requires WINCE_SMTP_FROM")
        if self.database_dsn and not self.database_dsn.startswith(("postgresql://", "postgres://")):
            raise ValueError("WINCE_DATABASE_URL must start with postgresql://. Unset it to use SQLite")
        if (self.s3_endpoint or self.s3_public_endpoint or self.s3_prefix) and not self.s3_bucket:
            raise ValueError("WINCE_S3_ENDPOINT, WINCE_S3_PUBLIC_ENDPOINT and WINCE_S3_PREFIX require WINCE_S3_BUCKET")
        if {"torchserve_url", "torchserve_management_url"} & self.model_fields_set and not self.torchserve_key_file:
            raise ValueError(
                "WINCE_TORCHSERVE_URL and WINCE_TORCHSERVE_MANAGEMENT_URL require WINCE_TORCHSERVE_KEY_FILE"
            )
        return self


def load_settings(**overrides: Any) -> Settings:
    """Read each field from `overrides` unless it is None there, else from its variable, else from its default.

    Raises `not_configured` naming each invalid variable. The message omits the values, which can contain passwords.
    """
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        messages = [": ".join([*map(_get_variable_name, entry["loc"][:1]), entry["msg"]]) for entry in error.errors()]
        raise ApiError("not_configured", f"Invalid settings: {'; '.join(messages)}.") from error


def _get_variable_name(field_or_alias: str | int) -> str:
    return VARIABLE_PREFIX + str(field_or_alias).upper().removeprefix(VARIABLE_PREFIX)
