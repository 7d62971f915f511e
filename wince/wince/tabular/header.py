"""Detection of a table's header row, and the mapping of its headings to a reader's columns."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from wince.errors import WinceError
from wince.tabular.delimited import Record
from wince.tabular.limits import MAX_COLUMN_COUNT

MAX_HEADING_LENGTH = 200
MAX_LISTED_HEADINGS = 60  # in an error message


@dataclass(frozen=True)
class TableSchema:
    """The columns that a reader uses.

    `patterns` maps each column name to regular expressions, in order of preference, for its heading in lower case
    without punctuation or spaces. A heading goes to the first column that it matches.
    """

    patterns: Mapping[str, Sequence[str]]
    key_columns: Sequence[str]  # A header has at least one of these.
    has_unique_headings: bool = False  # Whether a repeated heading is an error even if it matches no column.


@dataclass(frozen=True)
class Header:
    line_number: int
    headings: list[str]
    column_indices: dict[str, int]
    is_valid: bool  # It has a key column and every mapped heading, and is not one of the data rows.

    @property
    def rank(self) -> tuple[bool, int, int, int]:
        """The sort key of candidates. Without any match, the first of the widest rows is the likeliest header."""
        width = 0 if self.is_valid else sum(map(bool, self.headings))
        return self.is_valid, len(self.column_indices), width, -self.line_number


class UnclearHeaderError(WinceError):
    """The caller must map `headings`, the file's own, to the reader's columns."""

    def __init__(self, cause: str, headings: Iterable[str], schema: TableSchema, example_column: str) -> None:
        self.headings = [heading[:MAX_HEADING_LENGTH] for heading in headings if heading][:MAX_COLUMN_COUNT]
        listing = ", ".join(f"`{heading}`" for heading in self.headings[:MAX_LISTED_HEADINGS]) or "none"
        super().__init__(
            "bad_table",
            f"{cause} The file's columns are: {listing}. Rename one, or map it with the option `column`, "
            f"as in `{example_column}=HEADING`. The known columns are: {', '.join(schema.patterns)}.",
        )


def find_header(records: Sequence[Record], schema: TableSchema, column_map: Mapping[str, str]) -> Header:
    """Return the best candidate among `records`, the first rows of a table. It may not be valid."""
    candidates, previous_width = [Header(0, [], {}, False)], 0
    mapped_columns = {column for column, heading in column_map.items() if heading}
    for line_number, cells in records:
        indices, width = _match_columns(cells[:MAX_COLUMN_COUNT], schema, column_map), sum(map(bool, cells))
        # One match below a row that is as wide is a cell value, such as `eid` in a column of tag types.
        is_data_row = len(indices) == 1 and 1 < width <= previous_width and not mapped_columns
        has_columns = mapped_columns <= indices.keys() and not indices.keys().isdisjoint(schema.key_columns)
        candidates.append(Header(line_number, cells, {} if is_data_row else indices, has_columns and not is_data_row))
        previous_width = width
    return max(candidates, key=lambda header: header.rank)


def validate_header(header: Header, schema: TableSchema, column_map: Mapping[str, str]) -> None:
    """Raise `WinceError` unless `header` is valid and identifies each of its columns."""
    for column, heading in column_map.items():
        if column not in schema.patterns:
            raise WinceError("bad_table", f"The mapped column `{column}` is not one of: {', '.join(schema.patterns)}.")
        if heading and column not in header.column_indices:
            cause = f"`{column}` is mapped to `{heading}`, which is not a heading or is mapped twice."
            raise UnclearHeaderError(cause, header.headings, schema, column)
    if not header.is_valid:
        key_column = schema.key_columns[0]
        raise UnclearHeaderError(f"No header row has a `{key_column}` column.", header.headings, schema, key_column)
    names = [normalize_heading(heading) for heading in header.headings]
    name_counts = Counter(filter(None, names))
    for index in range(len(names)) if schema.has_unique_headings else header.column_indices.values():
        if name_counts[names[index]] > 1:
            raise WinceError("bad_table", f"Two columns are headed `{header.headings[index]}`. Remove or rename one.")


def convert_to_snake_case(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading).strip("_").casefold()


def normalize_heading(heading: str) -> str:
    """Return `heading` in lower case, without punctuation or spaces. One that has nothing else is unchanged."""
    return re.sub(r"[\W_]", "", heading[:MAX_HEADING_LENGTH]).casefold() or heading[:MAX_HEADING_LENGTH]


def _match_columns(headings: list[str], schema: TableSchema, column_map: Mapping[str, str]) -> dict[str, int]:
    """Return each column's index in `headings`. `column_map` takes precedence over the schema's patterns."""
    patterns = {column: [re.escape(normalize_heading(heading))] for column, heading in column_map.items()}
    patterns |= {column: list(schema.patterns[column]) for column in schema.patterns if column not in column_map}
    unmatched_names = {index: normalize_heading(heading) for index, heading in enumerate(headings) if heading}
    indices = {}
    for column, column_patterns in patterns.items():
        matches = (
            index
            for pattern in map(re.compile, column_patterns)
            for index, name in unmatched_names.items()
            if pattern.fullmatch(name)
        )
        if (index := next(matches, None)) is not None:
            indices[column] = index
            del unmatched_names[index]
    return indices
