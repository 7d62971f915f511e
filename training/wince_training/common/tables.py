"""Parses the cells that data sets and score tables share."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from wince.errors import WinceError
from wince.tabular import cells as table_cells
from wince.tabular.header import normalize_heading
from wince.tabular.reader import Table

PERMANENT_ID_HEADINGS = [*table_cells.EID_HEADINGS, *table_cells.NATIONAL_ID_HEADINGS]
# A bare `id` is excluded: it is often a row number, which would split by file instead of by animal.
ANIMAL_HEADINGS = [
    *table_cells.TAG_HEADINGS,
    *PERMANENT_ID_HEADINGS,
    "(bull|calf|horse|mouse|cat|subject)(id|no|number)?",
]
TRUE_PATTERN = re.compile(r"1([.,]0+)?|y|yes|true|pain|painful|painsigns")
FALSE_PATTERN = re.compile(r"0([.,]0+)?|n|no|false|nopain|notinpain|nopainsigns")
NUMBER_PATTERN = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]\d+)?", re.IGNORECASE)


def parse_animals(table: Table) -> dict[int, str]:
    """Return the id in the `animal` column by line number, for the rows that have one. An EID of zero is none."""
    heading = normalize_heading(table.headings.get("animal", ""))
    column = "eid" if any(re.fullmatch(pattern, heading) for pattern in PERMANENT_ID_HEADINGS) else "tag"
    return {
        line_number: animal
        for line_number, cell in table.get_column("animal").items()
        if (animal := table_cells.find_first_identifier({column: cell}, ["tag", "eid"], line_number))
    }


def is_missing(cell: str) -> bool:
    return table_cells.is_missing(cell) or _normalize_cell(cell) == "notvisible"


def parse_boolean(cells: Mapping[str, str], column: str, line_number: int) -> bool | None:
    """Parse `cells[column]`. Return None if it is missing, and raise `WinceError` if it is not a boolean."""
    if is_missing(cell := cells.get(column, "")):
        return None
    if not (TRUE_PATTERN.fullmatch(value := _normalize_cell(cell)) or FALSE_PATTERN.fullmatch(value)):
        raise WinceError(
            "bad_table", f"Line {line_number}: `{column}` is `{cell}`. Write 1 or 0, yes or no, or pain or no_pain."
        )
    return bool(TRUE_PATTERN.fullmatch(value))


def parse_score(cells: Mapping[str, str], column: str, line_number: int, max_value: float) -> float | None:
    """Parse `cells[column]`. Return None if it is missing, and raise `WinceError` unless it is 0 to `max_value`."""
    if is_missing(cell := unicodedata.normalize("NFKC", cells.get(column, ""))):
        return None
    if not NUMBER_PATTERN.fullmatch(cell) or not 0 <= (value := float(cell.replace(",", "."))) <= max_value:
        valid_range = f"from 0 to {max_value:g}" if max_value < float("inf") else "of 0 or more"
        raise WinceError(
            "bad_table",
            f"Line {line_number}: `{column}` is `{cell}`. Write a number {valid_range}, or nothing if not visible.",
        )
    return value


def check_farms(farms: Iterable[str]) -> None:
    """Raise `WinceError` if only some of `farms` are empty."""
    if len(set(map(bool, farms))) > 1:
        raise WinceError("bad_table", "Some rows have a `farm` and some have none, so one animal could count as two.")


def _normalize_cell(cell: str) -> str:
    return re.sub(r"[\s_]|(?<=\w)-", "", cell).casefold()
