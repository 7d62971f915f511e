"""Converts the rows of a herd list to validated entries."""

from datetime import date, timedelta

from wince.errors import WinceError
from wince.tabular import cells
from wince.tabular.dates import DateOrder, parse_times
from wince.tabular.header import TableSchema
from wince.tabular.reader import Table
from wince_api.common.errors import ApiError
from wince_api.common.fields import validate_fields
from wince_api.herd_lists.schemas import HerdListEntry

ID_COLUMNS = ["tag", "eid", "national_id"]
HERD_LIST_SCHEMA = TableSchema(
    {
        "tag": [*cells.TAG_HEADINGS, "id"],
        "eid": cells.EID_HEADINGS,
        "national_id": cells.NATIONAL_ID_HEADINGS,
        "species": cells.SPECIES_HEADINGS,
        "name": ["name", "(animal|cow)name"],
        "breed": ["breed"],
        "pen": ["pen(no|number|name|id)?", "(current|management)?(group|mob|paddock)(no|number|name)?"],
        "birth_date": ["(birthdate|dateofbirth|dob|born|bdat)((dd|mm|yy)+)?"],
        "notes": ["notes?", "comments?", "remarks"],
    },
    ID_COLUMNS,
)


def parse_entries(
    table: Table, date_order: DateOrder | None, served_species: list[str]
) -> tuple[dict[int, HerdListEntry], list[str]]:
    """Return the entry of each row of `table` by line number, and warnings about the cells that were not read."""
    birth_dates, warnings = _parse_birth_dates(table, date_order)
    entries, zero_tag_lines, rounded_id_lines = {}, [], []
    for line_number, row, _ in table.rows:
        if (id_columns := _list_readable_id_columns(row, line_number)) != ID_COLUMNS:
            rounded_id_lines.append(line_number)
        identifiers = cells.parse_identifiers(row, id_columns, line_number)
        if cells.is_zero(identifiers.get("tag", "")):
            zero_tag_lines.append(line_number)
        if not identifiers or len(zero_tag_lines) > 1:
            message = f"Line {line_number}: tag, EID and national id are all blank or zero. Fill one in."
            raise ApiError("invalid_request", message)
        if (species := cells.parse_species(row.get("species", ""))) not in (None, *served_species):
            message = f"Line {line_number}: species={species!r} is not one of: {', '.join(served_species)}."
            raise ApiError("invalid_request", f"{message} Correct it, or remove the row or the column.")
        fields = {
            **{name: row.get(name) for name in ("name", "breed", "notes")},
            **identifiers,
            "species": species,
            "pen": None if cells.is_missing(pen := row.get("pen", "")) else pen,
            "birth_date": birth_dates.get(line_number),
        }
        entries[line_number] = validate_fields(HerdListEntry, fields, error_prefix=f"Line {line_number}: ")
    if rounded_id_lines:
        warnings.append(
            f"Line {rounded_id_lines[0]}: a spreadsheet rounded the EID or national id. Rounded ids were not read in "
            f"{len(rounded_id_lines)} of {len(entries)} rows. Export the list again, with that column as text."
        )
    return entries, warnings


def _list_readable_id_columns(row: dict[str, str], line_number: int) -> list[str]:
    """Omit the columns whose id a spreadsheet rounded, if the tag identifies the animal without them."""
    if cells.is_zero(cells.find_first_identifier(row, ["tag"], line_number) or "0"):
        return ID_COLUMNS
    return [column for column in ID_COLUMNS if not cells.ROUNDED_NUMBER.fullmatch(row.get(column, ""))]


def _parse_birth_dates(table: Table, date_order: DateOrder | None) -> tuple[dict[int, date], list[str]]:
    """Return the dates by line number, or only a warning if any is invalid, because the others may be misread too."""
    column = table.get_column("birth_date")
    known_cells = {line: cell for line, cell in column.items() if cell.casefold() not in cells.MISSING_IDENTIFIERS}
    try:
        dates = {line: time.date() for line, time in parse_times(known_cells, date_order).items()}
    except WinceError as error:
        return {}, [f"{error.message} No birth date was read."]
    for line_number, birth_date in dates.items():
        if birth_date > date.today() + timedelta(days=1):  # The farm's date can be ahead of the server's.
            return {}, [f"Line {line_number}: birth_date={birth_date} is in the future. No birth date was read."]
    return dates, []
