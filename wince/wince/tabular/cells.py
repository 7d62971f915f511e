"""The headings and values that several kinds of table share."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from wince.errors import WinceError

_NUMBER = "(no|nr|num|number|id)"
# In order of preference. A bare `id` is not included, because in some tables it is a row number.
TAG_HEADINGS = [
    f"(ear|visual|management|mgmt|farm|animal|cow|id)*tag{_NUMBER}?",
    f"(management|mgmt|visual){_NUMBER}|vid|freezebrand",
    f"animal{_NUMBER}?",
    f"(cow|ewe|sheep|cattle){_NUMBER}?|(calf|heifer|lamb){_NUMBER}",
    f"official(ear)?tag{_NUMBER}?",
]
EID_HEADINGS = [f"(animal|cow)?(eid|rfid|electronic|iso)(id)?(ear)?(tag)?{_NUMBER}?"]
NATIONAL_ID_HEADINGS = [
    f"(national|official|nlis|usda|lifetime|life)(animal)?(id)?(ear)?(tag{_NUMBER}?|{_NUMBER})|nlis"
]
SPECIES_HEADINGS = ["species"]

MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "-", "\u2013", "\u2014"}
MISSING_IDENTIFIERS = MISSING_VALUES | {"none", "unknown", "notag", "?"}
SPECIES_BY_SYNONYM = {
    **dict.fromkeys(["cow", "cows", "bovine", "bos taurus", "bos indicus"], "cattle"),
    **dict.fromkeys(["ewe", "ewes", "ovine", "ovis aries"], "sheep"),
}
ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?E\+0*([5-9]|[1-9]\d+)", re.IGNORECASE)
GROUPED_NUMBER = re.compile(r"\d{1,3}([,']\d{3})+|\d{3}(\.\d{3}){4}")  # With points, only an EID is unambiguous.
ESCAPED_TEXT = re.compile(r"""="(.*)"|'([\d=+@-].*)""", re.DOTALL)


def unescape_cell(cell: str) -> str:
    """Remove the `="0042"` or `'0042` notation that keeps a cell as text in a spreadsheet."""
    match = ESCAPED_TEXT.fullmatch(cell)
    return match[match.lastindex or 0] if match else cell


def is_missing(cell: str) -> bool:
    return cell.replace(" ", "").casefold() in MISSING_VALUES


def is_zero(cell: str) -> bool:
    return "0" in cell and not cell.strip("0 -")


def parse_identifiers(cells: Mapping[str, str], columns: list[str], line_number: int) -> dict[str, str]:
    """Return a row's animal ids by column, in the order of `columns`, without placeholders such as `N/A`."""
    return dict(_iter_identifiers(cells, columns, line_number))


def find_first_identifier(cells: Mapping[str, str], columns: list[str], line_number: int) -> str | None:
    """Return the first id of `parse_identifiers`, without validating the columns after it."""
    return next((identifier for _, identifier in _iter_identifiers(cells, columns, line_number)), None)


def parse_species(cell: str) -> str | None:
    """Return the species as bundles name it, or None if `cell` is missing."""
    name = unicodedata.normalize("NFKC", cell).lower().rstrip(".")
    return None if is_missing(name) else SPECIES_BY_SYNONYM.get(name, name)


def _iter_identifiers(cells: Mapping[str, str], columns: list[str], line_number: int) -> Iterator[tuple[str, str]]:
    """Herd software exports an unassigned id as zero. So zero is an id only in `columns[0]`, if there is no other."""
    has_identifier = False
    for column in columns:
        if (identifier := _parse_identifier(cells.get(column, ""), line_number)) and not is_zero(identifier):
            has_identifier = True
            yield column, identifier
    if not has_identifier and (zero := _parse_identifier(cells.get(columns[0], ""), line_number)):
        yield columns[0], zero


def _parse_identifier(cell: str, line_number: int) -> str | None:
    if ROUNDED_NUMBER.fullmatch(cell):
        message = f"Line {line_number}: a spreadsheet rounded a number to {cell}. Format its column as text."
        raise WinceError("bad_table", message)
    if cell.replace(" ", "").casefold() in MISSING_IDENTIFIERS:
        return None
    if GROUPED_NUMBER.fullmatch(cell):
        return re.sub(r"\D", "", cell)
    digits = cell.removesuffix(".0")  # A program that reads an integer column with gaps as floats appends this.
    return digits if digits.isdecimal() else cell
