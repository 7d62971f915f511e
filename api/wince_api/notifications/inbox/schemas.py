from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StrictBool, model_validator

from wince.schemas.result import Verdict
from wince_api.common.fields import RequestModel, ShortText, Timestamp
from wince_api.common.pagination import MAX_PAGE_SIZE, PageParams

INBOX_LINK = "/#/inbox"
ItemKind = Literal["result", "reply", "retraction", "alert", "concern", "recheck_due", "webhook_suspended"]


class InboxQuery(PageParams):
    unread: bool = Field(False, description="List only unread items.")


class InboxItem(BaseModel):
    id: str
    kind: ItemKind
    farm: str
    animal: str | None
    animal_id: str | None
    assessment_id: str | None
    case_id: str | None
    review_id: str | None
    alert_id: str | None
    verdict: Verdict | None = Field(description="A reply's own, or a result's or an alert's effective verdict.")
    title: str
    body: str = Field(description="Plain text with line breaks. Times are in the farm's time zone.")
    link: str = Field(description="The path of the web app's page.", examples=[INBOX_LINK])
    summarized_count: int = Field(description="The number of events that this item replaces, or 0 for a single event.")
    is_settled: bool = Field(description="The alert is closed, the reply retracted, or the recheck no longer due.")
    created_at: datetime
    read_at: datetime | None


class InboxStatus(BaseModel):
    version: str = Field(description="Changes when an item arrives, or when an unread item is read or removed.")
    unread_count: int


class ReadStateUpdate(RequestModel):
    """Selects items by exactly one of `ids`, `assessment_id` and `until`."""

    ids: Annotated[list[ShortText], Field(max_length=MAX_PAGE_SIZE)] | None = None
    assessment_id: ShortText | None = None
    until: Timestamp | None = Field(None, description="The latest `created_at`, inclusive.")
    read: StrictBool = Field(True, description="False marks the items as unread.")

    @model_validator(mode="after")
    def _require_one_selector(self) -> Self:
        if (count := sum(value is not None for value in (self.ids, self.assessment_id, self.until))) != 1:
            raise ValueError(f"expected exactly one of ids, assessment_id and until, got {count}")
        return self
