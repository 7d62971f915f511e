"""Recognition of the rows below a header that hold no data: units, rules, totals and footnotes."""

import re
from collections.abc import Collection

MAX_ANNOTATION_LENGTH = 300
RULE_PATTERN = re.compile(r"[-\u2013\u2014=_*:+`~\s]*")
UNIT_PATTERN = re.compile(r"[(\[].*[)\]]|#|units?|text|string|[dmy]+([./-][dmy]+){2}|y(es)?/no?|kg|lbs?", re.IGNORECASE)
RANGE_PATTERN = re.compile(r"[01] ?(-|\u2013|/|to|\.\.) ?\d+")
SUMMARY_PATTERN = re.compile(
    r"(grand ?|sub-? ?)?totals?([\s:=(].*)?|(sum|mean|average|median|count)( ?[:=].*)?|n ?= ?\d+"
    r"|[\d,.]+ (animals|cows|sheep|head|files|rows|records|items)\b.*",
    re.IGNORECASE,
)
FOOTNOTE_PATTERN = re.compile(
    r"[#*]+ .*|[a-z ]+: .*|page \d.*|(printed|generated|exported|created|end of) .*|([a-z]+,? ){3}.*", re.IGNORECASE
)
FILE_NAME_PATTERN = re.compile(r".*\.(?!\d+$)\w{2,4}")


def is_annotation_row(cells: list[str], key_indices: Collection[int], is_first: bool, is_last: bool) -> bool:
    """Return whether the non-empty row `cells` holds no data. `key_indices` are the columns that identify a row."""
    values = {index: cell for index, cell in enumerate(cells) if cell}
    first_index, first_value = next(iter(values.items()))
    keys = [cell for index, cell in values.items() if index in key_indices]
    if any(len(key) > MAX_ANNOTATION_LENGTH or FILE_NAME_PATTERN.fullmatch(key) for key in keys):
        return False
    if all(map(RULE_PATTERN.fullmatch, values.values())):
        return True
    if is_first and all(_is_unit(cell, index in key_indices) for index, cell in values.items()):
        return True
    # In another column, `Total` could be an animal's name, unless the row is the last or has no key.
    labels = [first_value, *keys] if is_last or not keys else keys[:1]
    if any(SUMMARY_PATTERN.fullmatch(label[:MAX_ANNOTATION_LENGTH]) for label in labels):
        return True
    return (
        len(values) == 1 and first_index == 0 and bool(FOOTNOTE_PATTERN.fullmatch(first_value[:MAX_ANNOTATION_LENGTH]))
    )


def _is_unit(cell: str, is_key: bool) -> bool:
    """In a key column, a range such as `1-23` is a tag."""
    return bool(
        RULE_PATTERN.fullmatch(cell) or UNIT_PATTERN.fullmatch(cell) or (not is_key and RANGE_PATTERN.fullmatch(cell))
    )
