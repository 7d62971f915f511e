"""Reads a table of grimace scores: one row per rating of an animal, and one column per action unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from wince.errors import WinceError
from wince.scales import MAX_LEVEL, Scale
from wince.schemas.record import normalize_tag
from wince.schemas.result import STANDARD_REGIONS
from wince.tabular.header import TableSchema, convert_to_snake_case
from wince.tabular.reader import DEFAULT_OPTIONS, ReadOptions, SkippedRow, read_table_file
from wince_training.common.tables import (
    ANIMAL_HEADINGS,
    NUMBER_PATTERN,
    check_farms,
    is_missing,
    parse_animals,
    parse_boolean,
    parse_score,
)
from wince_training.scales.units import select_units

COLUMNS = {
    "animal": ANIMAL_HEADINGS,
    "pain": ["pain"],
    "image": ["image"],
    "rater": ["rater"],
    "farm": ["farm"],
    "saw_verdict_first": ["sawverdictfirst"],
}
NumberedRows = Sequence[tuple[int, Mapping[str, str]]]


@dataclass(frozen=True)
class ScoreTable:
    """`rows` has `COLUMNS` except `farm`, `model_<region>` for each region, and `units`. Missing values are NaN."""

    rows: pd.DataFrame
    units: list[str]
    ignored_columns: list[str]
    skipped_rows: list[SkippedRow] = field(default_factory=list)

    @classmethod
    def from_file(
        cls, path: Path, scale: Scale | None, options: ReadOptions = DEFAULT_OPTIONS, unit_names: Sequence[str] = ()
    ) -> Self:
        """Read the table at `path`. Its other columns are named in snake case."""
        model_columns = {f"model_{region}": ["model" + region.replace("_", "")] for region in list_regions(scale)}
        table = read_table_file(
            path, TableSchema(COLUMNS | model_columns, ["animal"], has_unique_headings=True), options
        )
        names = {heading: convert_to_snake_case(heading) for heading in table.other_headings}
        # A column that the caller unmapped must not be read under its own name.
        names |= {heading: f"unmapped_{name}" for heading, name in names.items() if name in COLUMNS | model_columns}
        animals = parse_animals(table)
        rows = [
            (
                line,
                cells | {names[heading]: cell for heading, cell in others.items()} | {"animal": animals.get(line, "")},
            )
            for line, cells, others in table.rows
        ]
        score_table = cls.from_rows(rows, list(names.values()), scale, list(map(convert_to_snake_case, unit_names)))
        return replace(score_table, skipped_rows=table.skipped_rows)

    @classmethod
    def from_rows(
        cls, rows: NumberedRows, headings: list[str], scale: Scale | None, unit_names: Sequence[str] = ()
    ) -> Self:
        """The units are those of `scale`, or `unit_names`, or else are selected from `headings` by name."""
        units = scale.unit_names if scale else list(dict.fromkeys(unit_names))
        units = units or select_units(name for name in headings if _is_numeric_column(rows, name))
        if missing := [unit for unit in units if unit not in headings]:
            message = (
                f"The table has no column for the unit `{missing[0]}`. Its other columns are: {', '.join(headings)}."
            )
            raise WinceError("bad_table", message)
        if not units or not rows:
            raise WinceError("bad_table", "The table has no scores. It needs a column of numbers for each action unit.")
        max_values = {f"model_{region}": 1.0 for region in list_regions(scale)}
        max_values |= dict.fromkeys(units, MAX_LEVEL if scale else np.inf)
        frame = pd.DataFrame([_parse_row(line_number, cells, max_values) for line_number, cells in rows])
        check_farms(frame.farm)
        frame["animal"] = frame.pop("farm") + "/" + frame.animal
        frame["image"] = frame.animal + "/" + frame.image  # Image numbers may restart for each animal.
        frame = frame.astype(dict.fromkeys(["pain", *max_values], float))
        return cls(frame, units, [name for name in headings if name not in units])


def list_regions(scale: Scale | None) -> list[str]:
    """Return the regions that may have a column of model scores: the standard ones, then any others of `scale`."""
    scale_regions = [unit.region for unit in scale.units if unit.region] if scale else []
    return list(dict.fromkeys([*STANDARD_REGIONS, *scale_regions]))


def _is_numeric_column(rows: NumberedRows, column: str) -> bool:
    values = [cells[column] for _, cells in rows if not is_missing(cells.get(column, ""))]
    return sum(bool(NUMBER_PATTERN.fullmatch(value)) for value in values) > len(values) / 2


def _parse_row(line_number: int, cells: Mapping[str, str], max_values: Mapping[str, float]) -> dict[str, object]:
    if not (animal := normalize_tag(cells.get("animal", ""))):
        raise WinceError("bad_table", f"Line {line_number} has no `animal`. Fill it in, or remove the row.")
    return {
        "animal": animal,
        "farm": normalize_tag(cells.get("farm", "")),
        "pain": parse_boolean(cells, "pain", line_number),
        "saw_verdict_first": bool(parse_boolean(cells, "saw_verdict_first", line_number)),
        **{name: normalize_tag(cells.get(name, "")) or None for name in ("image", "rater")},
        **{name: parse_score(cells, name, line_number, max_value) for name, max_value in max_values.items()},
    }
