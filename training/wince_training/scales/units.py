"""Selects the action units among the columns of a score table, when the caller names none."""

import re
from collections.abc import Iterable

from wince.errors import WinceError

# Each is matched against the words of a column's name. The values cannot decide: a time point may also be 0, 1 or 2.
DESIGN_WORD_PATTERN = re.compile(
    r"group|treat(ment|ed)?|trt|arm|cohort|block|batch|condition|procedure|dose|drug|pen|cage|litter|site|study"
    r"|time(point|stamp)?|moment|period|phase|stage|visit|session|trial|rep(licate|eat)?|order|date"
    r"|(minute|hour|day|week|month|year)s?|age|sex|breed|strain|species|parity|(body)?weight|temp(erature)?"
    r"|id|eid|rfid|tag|no|number|index|row|frame|video|clip|photo|observer|scorer|total|sum|mean|average|count|model"
)
FACIAL_WORD_PATTERN = re.compile(
    r"(eye|orbit|brow|forehead|nose|nostril|nasal|muzzle|snout|cheek|whisker|jaw|mouth|chew|tongue).*"
    r"|(ear|lip|chin|head)s?(pos.*|frontal|lateral|back|jaw.*)?|f?au"
)


def select_units(numeric_columns: Iterable[str]) -> list[str]:
    """Return those of `numeric_columns`, in snake case, that name a part of the face.

    Columns of the study's design are omitted. Raises `WinceError` if a column is neither.
    """
    words_by_column = {column: re.findall(r"[^\W\d_]+", column) for column in numeric_columns}
    columns = [
        column for column, words in words_by_column.items() if not any(map(DESIGN_WORD_PATTERN.fullmatch, words))
    ]
    units = [column for column in columns if any(map(FACIAL_WORD_PATTERN.fullmatch, words_by_column[column]))]
    if unclear_columns := [f"`{column}`" for column in columns if column not in units]:
        raise WinceError(
            "bad_table",
            f"It is unclear whether these columns are action units: {', '.join(unclear_columns)}. "
            f"Pass --scale, or --unit once for each unit. The recognised units are: {', '.join(units) or 'none'}.",
        )
    return units
