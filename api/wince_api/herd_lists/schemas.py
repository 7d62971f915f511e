from datetime import date

from pydantic import BaseModel, Field

from wince.tabular.dates import DateOrder
from wince_api.common.fields import AnimalTag, LongText, RequestModel, ShortText, set_component_name


class ImportQuery(BaseModel):
    column: list[ShortText] = Field(
        [],
        max_length=20,
        description="`COLUMN=HEADING` maps a heading of the file to a column. `COLUMN=` reads no such column.",
        examples=[["tag=Cow number"]],
    )
    encoding: str | None = Field(None, description="For a file that is not Unicode.", examples=["cp1252"])
    sheet: ShortText | None = Field(None, description="For a workbook with several lists.")
    date_order: DateOrder | None = Field(None, description="For birth dates such as 01/02/2024.")


class HerdListEntry(RequestModel):
    """One row. It has at least one id, and None leaves a field unchanged."""

    tag: AnimalTag | None = None
    eid: AnimalTag | None = None
    national_id: AnimalTag | None = None
    species: ShortText | None = None
    name: ShortText | None = None
    breed: ShortText | None = None
    pen: ShortText | None = None
    birth_date: date | None = None
    notes: LongText | None = None

    @property
    def first_id(self) -> str:
        """The tag of a new animal."""
        return self.tag or self.eid or self.national_id or ""


class SkippedRow(BaseModel):
    line: int
    text: str = Field(examples=["Total: 2"])


@set_component_name("Imported")
class ImportSummary(BaseModel):
    created: int
    updated: int
    columns: dict[str, str] = Field(description="The file's heading of each column that was read.")
    ignored_columns: list[str]
    skipped_rows: list[SkippedRow] = Field(description="Units, totals, footnotes and repeated headers.")
    warnings: list[str] = Field(description="Unread cells, changed ids, and animals that have two records.")
