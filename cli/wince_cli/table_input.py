"""The options of the commands that read a table, and the notices about what was not read."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, echo

if TYPE_CHECKING:
    from wince.tabular.reader import ReadOptions, SkippedRow
    from wince_training.pain.dataset import Dataset

ColumnAssignments = Annotated[
    list[str] | None,
    Option("--column", metavar="COLUMN=HEADING", help="Read this heading of the table as that column. Repeatable."),
]
TableEncoding = Annotated[str | None, Option("--encoding", help="For a CSV table that is not Unicode, such as cp1252.")]
SheetTitle = Annotated[str | None, Option("--sheet", help="The sheet to read, if a workbook has several tables.")]
DateOrder = Annotated[Literal["dmy", "mdy"] | None, Option("--date-order", help="For dates such as 01/02/2026.")]


def build_read_options(
    assignments: list[str] | None, encoding: str | None, sheet: str | None, date_order: DateOrder = None
) -> "ReadOptions":
    from wince.tabular.reader import ReadOptions, parse_column_map

    return ReadOptions(parse_column_map(assignments or []), encoding, sheet, date_order)


def load_dataset(path: Path, options: "ReadOptions") -> "Dataset":
    """Read the data set at `path`, and print the columns and rows that were not read."""
    from wince_training.pain.dataset import read_dataset

    dataset = read_dataset(path, options)
    print_omissions(dataset.ignored_columns, dataset.skipped_rows)
    return dataset


def print_omissions(ignored_columns: Sequence[str], skipped_rows: Sequence["SkippedRow"]) -> None:
    from wince_cli.terminal import sanitize_text

    if ignored_columns:
        echo(sanitize_text(f"Ignored columns: {', '.join(ignored_columns)}."), err=True)
    for line_number, text in skipped_rows:
        echo(sanitize_text(f"Skipped line {line_number}, which is not a data row: {text}"), err=True)
