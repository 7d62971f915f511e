from datetime import datetime

from pydantic import BaseModel, Field

from wince_api.auth.roles import Role
from wince_api.common.fields import RequestModel, ShortText


class Key(BaseModel, from_attributes=True):
    id: str
    hint: str = Field(description="The key's last four characters.")
    created_at: datetime
    revoked_at: datetime | None


class NewKey(BaseModel):
    id: str
    key: str = Field(description="The secret. It cannot be retrieved again.")


class SignInRequest(RequestModel):
    origin: str = Field(
        max_length=300,
        pattern=r"^https?://[A-Za-z0-9.:_\[\]-]+$",
        description="The origin at which a browser reaches this server. WINCE_PUBLIC_URL overrides it.",
        examples=["https://wince.example.org"],
    )


class Invitation(SignInRequest):
    role: Role = Field(examples=["farmer"])
    name: ShortText | None = None


class SignInLink(BaseModel):
    url: str = Field(description="Signs one browser in, once.")
    qr: str = Field(description="`url` as a QR code: an SVG image in a `data:` URL.")
    expires_at: datetime


class SignIn(RequestModel):
    code: ShortText = Field(description="The text after `#sign-in=` in a sign-in link.")
