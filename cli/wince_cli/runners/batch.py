"""Upload a directory. There is no local state: the server reports which files it already has."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from wince.client import Client, File
from wince.errors import WinceError
from wince.schemas.record import Record
from wince.schemas.result import Failure
from wince.tabular.reader import ReadOptions
from wince.tabular.writer import RESULT_COLUMNS, build_result_row
from wince_cli.batch_manifest import BatchManifest, ManifestEntry, read_manifest
from wince_cli.formatting import ResultCsvWriter, format_totals, get_category
from wince_cli.media_paths import iter_media_paths
from wince_cli.table_input import print_omissions
from wince_cli.terminal import create_progress_bar

RECORD_COLUMNS = ["id", "farm", "animal", "captured_at", "species", "concern"]


def upload_directory(
    client: Client, template: File, manifest_path: Path | None, read_options: ReadOptions, csv_path: Path
) -> int:
    """Upload the media under `template.path` with the other fields of `template`. Returns the number of failures."""
    directory = Path(template.path)
    if not (paths := list(iter_media_paths(directory))):
        raise WinceError("unreadable_file", f"The directory {directory} holds no photos or clips.")
    if manifest_path and csv_path.exists() and csv_path.samefile(manifest_path):
        raise FileExistsError(f"--csv would overwrite the manifest {manifest_path}. Give it another name.")
    manifest = read_manifest(manifest_path, directory, paths, read_options) if manifest_path else BatchManifest()
    print_omissions([], manifest.skipped_rows)
    entries = {path: manifest.entries.get(path, ManifestEntry()) for path in paths}
    extra_columns = _name_extra_columns(manifest.extra_headings)
    template = replace(template, farm=client.get_farm_id(template.farm))

    counts = Counter[str]()
    with create_progress_bar() as bar:
        files = [
            _add_idempotency_key(_apply_entry(replace(template, path=path), entries[path]))
            for path in bar.track(paths, description="Reading")
        ]
        existing_ids = client.find_sent([file.idempotency_key for file in files if file.idempotency_key])
        with ResultCsvWriter(csv_path, [*RECORD_COLUMNS, *extra_columns.values()]) as csv_writer:
            path_indices = {path: index for index, path in enumerate(paths)}
            responses = _iter_responses(client, files, existing_ids)
            for file, response in bar.track(responses, len(files), description="Assessing"):
                outcome = (response.result or response.error) if isinstance(response, Record) else response
                assert outcome is not None
                path = Path(file.path)
                row = {"file": str(path.relative_to(directory)), **_build_record_cells(file, response)}
                row |= {extra_columns[heading]: cell for heading, cell in entries[path].extra_cells.items()}
                csv_writer.write_row(row | build_result_row(outcome), sort_key=path_indices[path])
                counts[get_category(outcome)] += 1

    existing_count = sum(file.idempotency_key in existing_ids for file in files)
    sent_count, console = len(files) - existing_count, Console(highlight=False, markup=False)
    console.print(f"{sent_count} sent, {existing_count} already on the server. The results are in {csv_path}.")
    if deleted_count := len(files) - counts.total():
        console.print(f"{deleted_count} of those were deleted there, and are left out.")
    if existing_count and template.raise_alerts:
        console.print("Files that were already on the server raise no alerts now.")
    console.print(format_totals(counts))
    return counts["error"]


def _apply_entry(file: File, entry: ManifestEntry) -> File:
    species = entry.species or file.species
    return replace(file, animal=entry.animal, species=species, captured_at=entry.captured_at, concern=entry.concern)


def _name_extra_columns(headings: list[str]) -> dict[str, str]:
    """Map each of the manifest's `headings` to a column of the results, prefixed if the results have that name."""
    reserved_names = {"file", *RECORD_COLUMNS, *RESULT_COLUMNS}
    used_names, columns = reserved_names | {heading.casefold() for heading in headings}, {}
    for heading in headings:
        name = heading
        while name.casefold() in (reserved_names if name == heading else used_names):
            name = f"manifest_{name}"
        columns[heading] = name
    return columns


def _build_record_cells(file: File, response: Record | Failure) -> dict[str, object]:
    """A file that was not stored has no record, and keeps the values that were sent."""
    if isinstance(response, Record):
        return response.model_dump(mode="json", include=set(RECORD_COLUMNS))
    captured_at = file.captured_at.isoformat() if file.captured_at else None
    return {"animal": file.animal, "captured_at": captured_at, "species": file.species, "concern": file.concern}


def _add_idempotency_key(file: File) -> File:
    """Derive the key from the content and metadata, so that a moved or renamed file is not uploaded again."""
    try:
        with Path(file.path).open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
    except OSError:
        return file  # The upload fails with the same error, and reports it.
    fields = [digest, file.farm, file.species, file.animal, file.captured_at, file.concern]
    key = hashlib.sha256("\n".join(str(field or "") for field in fields).encode()).hexdigest()
    return replace(file, sha256=digest, idempotency_key=f"batch:{key}")


def _iter_responses(
    client: Client, files: list[File], existing_ids: dict[str, str | None]
) -> Iterator[tuple[File, Record | Failure]]:
    """`existing_ids` maps idempotency keys to assessment ids, or to None for deleted ones, which are skipped."""
    for file in files:
        if assessment_id := existing_ids.get(file.idempotency_key or ""):
            yield file, client.wait_for_assessment(assessment_id)
    yield from client.assess_many(file for file in files if file.idempotency_key not in existing_ids)
