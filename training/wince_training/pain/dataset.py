"""Reads a directory of photos and clips, with a table that gives each file's animal and label."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from wince.errors import WinceError
from wince.schemas.record import normalize_tag
from wince.tabular.cells import SPECIES_HEADINGS, parse_species
from wince.tabular.file_index import FILE_HEADINGS, FileIndex
from wince.tabular.header import TableSchema
from wince.tabular.reader import DEFAULT_OPTIONS, ReadOptions, SkippedRow, read_table_file
from wince_training.common.tables import ANIMAL_HEADINGS, check_farms, is_missing, parse_animals, parse_boolean

DATASET_SCHEMA = TableSchema(
    {
        "file": FILE_HEADINGS,
        "animal": ANIMAL_HEADINGS,
        "label": ["label", "pain"],
        "farm": ["farm"],
        "species": SPECIES_HEADINGS,
        "examined": ["examined"],
        "model_verdict": ["modelverdict"],
        "timepoint": ["timepoint"],
    },
    ["file"],
)
UNFLAGGED_VERDICTS = ("no_pain_signs", "inconclusive", "not_run")


@dataclass(frozen=True)
class Example:
    """One labelled file."""

    path: Path
    name: str  # relative to the table
    digest: str  # of the content
    farm: str
    tag: str
    is_pain: bool
    is_examined: bool  # by a vet, in person
    is_unflagged: bool  # The model then in use had not flagged it, so it was not selected by its verdict.
    timepoint: str = ""

    @property
    def animal(self) -> str:
        """A key that identifies the animal across farms."""
        return f"{normalize_tag(self.farm)}\n{normalize_tag(self.tag)}"


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    unlabelled_count: int
    species: set[str]  # the values of the `species` column
    ignored_columns: list[str] = field(default_factory=list)
    skipped_rows: list[SkippedRow] = field(default_factory=list)

    def check_species(self, species: str) -> None:
        """Raise `WinceError` if the table names a species other than `species`."""
        if other_species := self.species - {species}:
            raise WinceError("bad_dataset", f"The table lists {min(other_species)}, and the model is for {species}.")


def read_dataset(path: Path, options: ReadOptions = DEFAULT_OPTIONS) -> Dataset:
    """Read the table at `path`, or the only table in the directory `path`. Rows without a label are skipped.

    Examples are sorted by animal and content, so that file names cannot change a model.
    """
    table_path = _find_table(path) if path.is_dir() else path
    table = read_table_file(table_path, DATASET_SCHEMA, options)
    table.require_columns(DATASET_SCHEMA, "animal", "label")
    directory, animals = table_path.parent, parse_animals(table)
    file_index = FileIndex(directory, (file for file in directory.rglob("*") if file.is_file()))
    examples: dict[Path, Example] = {}
    unlabelled_count = 0
    for line_number, cells, _ in table.rows:
        if (is_pain := parse_boolean(cells, "label", line_number)) is None:
            unlabelled_count += 1
            continue
        if line_number not in animals:
            raise WinceError("bad_table", f"Line {line_number} has no `animal`, which the split by animal needs.")
        file = file_index.find_file(cells.get("file", ""), line_number)
        example = Example(
            file,
            file.relative_to(directory).as_posix(),
            _hash_file(file),
            cells.get("farm", ""),
            animals[line_number],
            is_pain,
            is_examined=bool(parse_boolean(cells, "examined", line_number)),
            is_unflagged=_is_unflagged(cells.get("model_verdict", ""), line_number),
            timepoint="" if is_missing(timepoint := cells.get("timepoint", "")) else timepoint,
        )
        if examples.setdefault(file, example) != example:
            raise WinceError("bad_table", f"Line {line_number}: `{example.name}` is listed twice, with other values.")
    if not examples:
        raise WinceError("bad_table", f"No row of {table_path} has a value in a column headed `label` or `pain`.")
    check_farms(example.farm for example in examples.values())
    species = set(filter(None, map(parse_species, table.get_column("species").values())))
    ordered = sorted(examples.values(), key=lambda example: (example.animal, example.digest))
    return Dataset(ordered, unlabelled_count, species, table.other_headings, table.skipped_rows)


def count_animals(examples: Iterable[Example], is_pain: bool | None = None) -> int:
    """Count the distinct animals, or with `is_pain` those that have an example with that label."""
    return len({example.animal for example in examples if is_pain in (None, example.is_pain)})


def _is_unflagged(cell: str, line_number: int) -> bool:
    if (verdict := cell.casefold().replace(" ", "_")) not in ("", "pain_signs", *UNFLAGGED_VERDICTS):
        expected = ", ".join(["pain_signs", *UNFLAGGED_VERDICTS])
        raise WinceError("bad_table", f"Line {line_number}: `model_verdict` is `{cell}`, not one of: {expected}.")
    return verdict in UNFLAGGED_VERDICTS


def _find_table(directory: Path) -> Path:
    tables = [
        path
        for path in sorted(directory.iterdir())
        if path.suffix.lower() in (".csv", ".tsv", ".xlsx") and not path.name.startswith((".", "~$", "scores-"))
    ]
    if len(tables) != 1:
        names = ", ".join(path.name for path in tables) or "none"
        raise WinceError("bad_dataset", f"{directory} must hold one table, and has {names}. Give the table's path.")
    return tables[0]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
