from datetime import datetime
from typing import Literal, Self

from cryptography.hazmat.primitives.asymmetric import ec
from py_vapid.utils import b64urldecode
from pydantic import BaseModel, Field, HttpUrl, field_validator

from wince_api.common.fields import RequestModel
from wince_api.common.pagination import PageParams
from wince_api.database import tables

SuspensionReason = Literal["owner_removed", "gone"]


class AlertQuery(PageParams):
    open: bool = Field(False, description="List only unacknowledged alerts.")


class Delivery(BaseModel, from_attributes=True):
    channel: Literal["email", "webhook"]
    target_id: str = Field(description="The person's or the webhook's id.")
    status: Literal["pending", "sent", "failed", "cancelled"]
    attempts: int
    last_error: str | None


class Alert(BaseModel):
    id: str
    farm: str
    animal: str | None
    assessment_id: str
    created_at: datetime
    acknowledged_at: datetime | None
    acknowledged_by: str | None = Field(description="A person's id.")
    settled_as: Literal["examined", "overruled", "closed", "superseded"] | None = Field(
        description="What closed the alert. Null if it is open, or if a person acknowledged it."
    )
    deliveries: list[Delivery]

    @classmethod
    def from_row(cls, row: tables.Alert) -> Self:
        animal = row.assessment.animal
        joined_fields = {"farm": row.assessment.farm.name, "animal": animal and animal.tag}
        row_fields = {name: getattr(row, name) for name in cls.model_fields if name not in joined_fields}
        return cls.model_validate(row_fields | joined_fields)


class AlertEmail(RequestModel):
    email: str | None = Field(
        max_length=254,
        pattern=r"^[A-Za-z0-9._%+'-]+@[A-Za-z0-9.-]+$",
        description="Null unsubscribes.",
        examples=["vet@example.org"],
    )


class AlertEmailStatus(BaseModel):
    email: str | None
    can_send: bool = Field(description="Whether this server has SMTP settings.")


class PushKey(BaseModel):
    public_key: str = Field(description="The `applicationServerKey` for `PushManager.subscribe`, in base64url.")


class PushKeys(RequestModel):
    p256dh: str = Field(pattern=r"^[A-Za-z0-9_-]{87}=?$", description="An uncompressed P-256 point, in base64url.")
    auth: str = Field(pattern=r"^[A-Za-z0-9_-]{22}(==)?$", description="16 bytes, in base64url.")

    @field_validator("p256dh")
    @classmethod
    def _require_curve_point(cls, p256dh: str) -> str:
        ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), b64urldecode(p256dh.encode()))
        return p256dh


class NewPushSubscription(RequestModel):
    """The result of the browser's `PushSubscription.toJSON()`."""

    endpoint: HttpUrl = Field(examples=["https://push.example.org/send/1"])
    expirationTime: float | None = Field(None, description="Ignored, because the push service reports the expiry.")
    keys: PushKeys


class NewWebhook(RequestModel):
    url: HttpUrl = Field(examples=["https://example.org/wince"])


class Webhook(BaseModel, from_attributes=True):
    id: str
    url: str
    created_at: datetime
    owner_id: str | None = Field(description="Who added or last resumed it. Null if it predates version 0.3.0.")
    suspended_reason: SuspensionReason | None = Field(description="`gone` means that it responded with status 410.")


class WebhookWithSecret(Webhook):
    secret: str = Field(description="The signing secret. It cannot be retrieved again.")
