from datetime import datetime

from pydantic import BaseModel, Field


class SignedLinks(BaseModel):
    expires_at: datetime
    links: dict[str, str] = Field(description="Maps a file name, such as `overlay.jpg`, to a path that needs no key.")
