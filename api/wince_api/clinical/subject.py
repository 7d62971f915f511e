"""The subject of a case."""

from dataclasses import dataclass
from typing import Self

from sqlalchemy import ColumnElement, func

from wince_api.database.tables import Alert, Assessment, Case


@dataclass(frozen=True)
class Subject:
    """An animal, or the untagged assessment `assessment_id`."""

    farm_id: str
    animal_id: str | None
    assessment_id: str | None

    @classmethod
    def from_row(cls, row: Assessment | Case) -> Self:
        assessment_id = row.id if isinstance(row, Assessment) else row.assessment_id
        return cls(row.farm_id, row.animal_id, None if row.animal_id else assessment_id)

    def build_condition(self, table: type[Assessment | Case | Alert]) -> ColumnElement[bool]:
        """Return the condition that selects the subject's rows of `table`."""
        if self.animal_id:
            return table.animal_id == self.animal_id
        id_column = Assessment.id if issubclass(table, Assessment) else table.assessment_id
        # Without `coalesce`, the planner might scan all untagged rows by the index of `animal_id`.
        return (id_column == self.assessment_id) & (func.coalesce(table.animal_id, "") == "")
