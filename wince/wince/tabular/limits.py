"""Upper limits on a table."""

from wince.errors import WinceError

MAX_TABLE_BYTES = 32_000_000  # of a file, of a workbook's decompressed XML, and of the text of its cells
MAX_COLUMN_COUNT = 1000
MAX_WORKBOOK_ELEMENTS = 1_000_000  # XML elements. A cell takes two to four.
MAX_WORKBOOK_CELLS = 3_000_000  # including the empty cells and rows before a used one


def check_table_limit(count: int, limit: int, unit: str) -> None:
    """Raise `WinceError` if `count`, a number of `unit`, exceeds `limit`."""
    if count > limit:
        raise WinceError("bad_table", f"The table exceeds the limit of {limit:,} {unit}. Split it into several files.")
