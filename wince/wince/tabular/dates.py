"""Parsing of a column of dates and times."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Literal

from dateutil.parser import parse

from wince.errors import WinceError
from wince.tabular.cells import is_missing

DateOrder = Literal["dmy", "mdy"]
MAX_TIME_LENGTH = 64
# With hyphens, a two-digit year could also be the first number.
YEAR_LAST_PATTERN = re.compile(r"(\d\d?)(?=[./]|-\d\d?-\d{4})[./-] ?(\d\d?)[./-] ?(\d{4}|\d\d)\b")
COMPLETE_DATE_PATTERN = re.compile(
    r"\d{4}[./-]\d\d?[./-]\d|(19|20)\d\d(0\d|1[0-2])\d\d(\b|T)"
    r"|(\d\d?[ -][A-Za-z]+|[A-Za-z]+ \d\d?,?)[ -](\d{4}|\d\d(?![\d:]))"
)
ZERO_DATE_PATTERN = re.compile(r"[0\s./:-]+")


def parse_times(cells: Mapping[int, str], date_order: DateOrder | None = None) -> dict[int, datetime]:
    """Parse `cells`, keyed by line number, and omit the missing ones. A time without a zone is naive.

    Without `date_order`, raises `WinceError` unless both orders agree, or only one parses every cell.
    """
    cells = {line: text for line, text in cells.items() if not (is_missing(text) or ZERO_DATE_PATTERN.fullmatch(text))}
    orders: list[DateOrder] = [date_order] if date_order else ["dmy", "mdy"]
    candidates = [{text: _parse_time(text, order) for text in set(cells.values())} for order in orders]
    valid = [times for times in candidates if all(times.values())]
    times = valid[0] if valid else max(candidates, key=lambda times: sum(map(bool, times.values())))
    times_by_line = {}
    for line_number, text in cells.items():
        if (time := times[text]) is None:
            message = f"Line {line_number}: `{text}` is not a valid date. Write it as 2026-03-31 or 2026-03-31 06:30."
            raise WinceError("bad_table", message)
        if valid and valid[-1][text] != time:
            raise WinceError(
                "bad_table",
                f"Line {line_number}: the order of day and month in `{text}` is ambiguous. "
                "Write it as 2026-03-31, or specify the date order, `dmy` or `mdy`.",
            )
        times_by_line[line_number] = time
    return times_by_line


def _parse_time(text: str, date_order: DateOrder) -> datetime | None:
    if len(text) > MAX_TIME_LENGTH:
        return None
    text = re.sub(r"\s*(UTC|GMT)(?=[+-])", " ", text)  # dateutil reads "UTC+1" as POSIX does, with the sign inverted.
    try:
        if match := YEAR_LAST_PATTERN.match(text):
            day, month = (match[1], match[2]) if date_order == "dmy" else (match[2], match[1])
            year = int(match[3]) if len(match[3]) == 4 else datetime.strptime(match[3], "%y").year
            text = f"{date(year, int(month), int(day))}{text[match.end() :]}"
        return parse(text, tzinfos=_get_utc_offset) if COMPLETE_DATE_PATTERN.match(text) else None
    except (ValueError, ArithmeticError):
        return None


def _get_utc_offset(zone_name: str | None, offset_s: int | None) -> int | None:
    """Reject an abbreviation such as `CST`, which is ambiguous, and which dateutil would discard."""
    if (zone_name and offset_s is None) or abs(offset_s or 0) >= 86_400:
        raise ValueError(f"invalid time zone: zone_name={zone_name!r}, offset_s={offset_s}")
    return offset_s
