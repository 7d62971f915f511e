"""People's grimace scores. An observation is one animal at one time point, and its score covers all of its frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath

import numpy as np
from pydantic import BaseModel

from wince.errors import WinceError
from wince.scales import MAX_LEVEL
from wince.tabular.header import TableSchema, normalize_heading
from wince.tabular.reader import Row, read_table_file
from wince_training.common.tables import parse_boolean, parse_score

FRAME_COLUMNS = ["file", "animal", "timepoint", "label"]


class ObservationSource(BaseModel):
    """Paths are relative to the data directory."""

    frames: str  # a table with the columns file, animal, timepoint, label and breed
    scores: str  # a table with the columns animal and moment, and one for each action unit
    action_units: dict[str, list[str]]  # A region's score is the mean of these columns.
    folds: list[list[str]]  # the animals that each fold holds out


@dataclass(frozen=True)
class Observation:
    """`signs` maps a region to people's mean score, 0 to 2, or to NaN. `image_names` are as in `LabelledImage`."""

    animal: str
    timepoint: str
    breed: str
    is_pain: bool
    signs: Mapping[str, float]
    image_names: list[str]


def load_observations(data_directory: Path, source: ObservationSource) -> list[Observation]:
    unit_names = list(chain(*source.action_units.values()))
    score_rows = _read_rows(data_directory / source.scores, ["animal", "moment"], unit_names)
    score_rows_by_key = {(row.cells["animal"], row.cells["moment"]): row for row in score_rows}
    observations: dict[tuple[str, str], Observation] = {}
    for line_number, cells, _ in _read_rows(data_directory / source.frames, FRAME_COLUMNS, ["breed"]):
        if (key := (cells["animal"], cells["timepoint"])) not in observations:
            if not (scores := score_rows_by_key.get(key)):
                raise WinceError("bad_table", f"{source.scores} has no row for animal={key[0]!r}, moment={key[1]!r}.")
            signs = {region: _average_scores(scores, units) for region, units in source.action_units.items()}
            is_pain = bool(parse_boolean(cells, "label", line_number))
            observations[key] = Observation(*key, cells.get("breed", ""), is_pain, signs, [])
        observations[key].image_names.append(str(PurePosixPath(source.frames).parent / cells["file"]))
    animals, held_out = sorted({animal for animal, _ in observations}), sorted(chain(*source.folds))
    if held_out != animals or len(source.folds) < 2:
        raise WinceError("bad_dataset", f"folds={source.folds} must divide the animals {animals} into two or more.")
    return list(observations.values())


def _read_rows(path: Path, non_empty_columns: list[str], other_columns: list[str]) -> list[Row]:
    """Read a table that must have all the columns, and a value in each row for `non_empty_columns`."""
    columns = [*non_empty_columns, *other_columns]
    schema = TableSchema({column: [normalize_heading(column)] for column in columns}, columns[:1])
    (table := read_table_file(path, schema)).require_columns(schema, *columns)
    for row in table.rows:
        if missing := [column for column in non_empty_columns if column not in row.cells]:
            raise WinceError("bad_table", f"Line {row.line_number} of {path} has no `{missing[0]}`.")
    return table.rows


def _average_scores(row: Row, unit_names: list[str]) -> float:
    """Return NaN if any of the units is missing."""
    return float(
        np.array([parse_score(row.cells, unit, row.line_number, MAX_LEVEL) for unit in unit_names], float).mean()
    )
