"""Read the table of `wince batch --manifest`, which gives each file its animal, species, capture time and concern."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from wince.errors import WinceError
from wince.tabular import cells
from wince.tabular.dates import parse_times
from wince.tabular.file_index import FILE_HEADINGS, FileIndex
from wince.tabular.header import TableSchema, UnclearHeaderError
from wince.tabular.reader import DEFAULT_OPTIONS, ReadOptions, SkippedRow, read_table_file

ALTERNATIVE_ID_COLUMNS = ["eid", "national_id", "id"]
MANIFEST_SCHEMA = TableSchema(
    {
        "file": FILE_HEADINGS,
        "animal": cells.TAG_HEADINGS,
        "eid": cells.EID_HEADINGS,
        "national_id": cells.NATIONAL_ID_HEADINGS,
        "id": ["id"],
        "species": cells.SPECIES_HEADINGS,
        "captured_at": ["capturedat", "captured", "capturetime", "datetime", "date"],
        "concern": ["concern"],
    },
    ["file"],
)


@dataclass(frozen=True)
class ManifestEntry:
    animal: str | None = None
    species: str | None = None
    captured_at: datetime | None = None
    concern: str | None = None
    extra_cells: dict[str, str] = field(default_factory=dict)  # by heading


@dataclass(frozen=True)
class BatchManifest:
    entries: dict[Path, ManifestEntry] = field(default_factory=dict)
    extra_headings: list[str] = field(default_factory=list)  # of the columns that are copied to the results
    skipped_rows: list[SkippedRow] = field(default_factory=list)


def read_manifest(
    path: Path, directory: Path, media_paths: list[Path], options: ReadOptions = DEFAULT_OPTIONS
) -> BatchManifest:
    """Read the manifest `path`, whose rows name files of `media_paths`, relative to `directory`."""
    table = read_table_file(path, MANIFEST_SCHEMA, options)
    id_headings = {column: heading for column, heading in table.headings.items() if column in ALTERNATIVE_ID_COLUMNS}
    if table.other_headings and not (id_headings or "animal" in table.headings or "animal" in options.column_map):
        # A misspelt heading would otherwise upload the whole batch without animal tags.
        cause = "The manifest has no `animal` column. If the files have no tags, pass `--column animal=`."
        raise UnclearHeaderError(cause, [*table.headings.values(), *table.other_headings], MANIFEST_SCHEMA, "animal")
    # Beside an `animal` column, a bare `id` is a row number.
    id_columns = [
        "animal",
        *(name for name in ALTERNATIVE_ID_COLUMNS if name != "id" or "animal" not in table.headings),
    ]
    file_index, times = (
        FileIndex(directory, media_paths),
        parse_times(table.get_column("captured_at"), options.date_order),
    )
    entries: dict[Path, ManifestEntry] = {}
    for line_number, row, other_cells in table.rows:
        entry = ManifestEntry(
            cells.find_first_identifier(row, id_columns, line_number),
            cells.parse_species(row.get("species", "")),
            times.get(line_number),
            None if cells.is_missing(concern := row.get("concern", "")) else concern,
            {heading: row[column] for column, heading in id_headings.items() if column in row} | other_cells,
        )
        name = row.get("file", "")
        if entries.setdefault(file_index.find_file(name, line_number), entry) != entry:
            raise WinceError("bad_table", f"Line {line_number}: `{name}` is listed twice, with other details.")
    return BatchManifest(entries, [*id_headings.values(), *table.other_headings], table.skipped_rows)
