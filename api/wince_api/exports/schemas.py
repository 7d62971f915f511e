"""Attention events of ICAR's Animal Data Exchange (ADE), whose names these models follow. An event is no diagnosis.

ADE's optional properties are not nullable, so a response omits those that are None.
"""

import re
from typing import Literal, Self

from pydantic import BaseModel, Field

from wince_api.common.fields import AnimalTag, Timestamp
from wince_api.common.pagination import PageParams
from wince_api.database import tables

ISO_11784_PATTERN = re.compile(r"[0-9]{15}")


class EventQuery(PageParams):
    animal: AnimalTag | None = None
    since: Timestamp | None = None
    until: Timestamp | None = None
    modified_from: Timestamp | None = Field(None, alias="meta-modified-from", description="Inclusive.")
    modified_to: Timestamp | None = Field(None, alias="meta-modified-to", description="Exclusive.")


class Identifier(BaseModel):
    scheme: str
    id: str

    @classmethod
    def from_animal(cls, animal: tables.Animal) -> Self:
        for key in (animal.tag_key, animal.eid_key):
            if key and ISO_11784_PATTERN.fullmatch(key):
                return cls(scheme="std.iso.11785", id=key)
        return cls(scheme="wince.tag", id=animal.tag)


class Meta(BaseModel):
    source: str = Field(description="A URI that identifies this installation.")
    sourceId: str
    isDeleted: bool = Field(description="True if the verdict was overruled, or the capture deleted or untagged.")
    created: Timestamp
    modified: Timestamp


class AttentionEvent(BaseModel):
    resourceType: Literal["icarAttentionEventResource"] = "icarAttentionEventResource"
    id: str
    meta: Meta
    animal: Identifier
    location: Identifier
    eventDateTime: Timestamp
    category: Literal["Health"] = "Health"
    causes: list[Literal["Health"]] = ["Health"]
    priority: Literal["Urgent"] = "Urgent"
    deviceAttentionScore: float | None = None

    @classmethod
    def from_row(cls, row: tables.Assessment, source_uri: str) -> Self:
        is_deleted = row.effective_verdict != "pain_signs" or row.deleted_at is not None or row.animal is None
        # ADE requires an animal, even on the withdrawal of an event whose tag has been removed.
        animal = Identifier.from_animal(row.animal) if row.animal else Identifier(scheme="wince.untagged", id=row.id)
        return cls(
            id=row.id,
            meta=Meta(
                source=source_uri,
                sourceId=row.id,
                isDeleted=is_deleted,
                created=row.created_at,
                modified=row.modified_at,
            ),
            animal=animal,
            location=Identifier(scheme="wince.farm", id=row.farm_id),
            eventDateTime=row.captured_at,
            deviceAttentionScore=row.result["score"] if row.result and not is_deleted else None,
        )


class View(BaseModel):
    next: str | None = Field(None, description="The absolute URL of the next page. Absent on the last page.")


class AttentionEvents(BaseModel):
    view: View
    member: list[AttentionEvent]
