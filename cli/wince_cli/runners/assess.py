"""Assess files in a local worker and print each outcome."""

import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console

from wince.bundles.discovery import list_bundles, select_bundle
from wince.errors import WinceError
from wince.schemas.result import Failure
from wince_cli.formatting import (
    Outcome,
    ResultCsvWriter,
    format_json_line,
    format_outcome,
    format_totals,
    get_category,
)
from wince_cli.media_paths import expand_paths, is_directory
from wince_cli.overlay_writer import OverlayWriter
from wince_cli.terminal import create_progress_bar
from wince_handlers.local.worker import LocalWorker
from wince_handlers.protocol import Unavailable


def assess_files(
    paths: list[Path],
    species: str,
    model_path: Path | None,
    runtime: str,
    as_json: bool,
    csv_path: Path | None,
    overlay_directory: Path | None,
) -> int:
    """Return the number of files that could not be assessed, or whose overlays could not be written."""
    manifest = select_bundle(list_bundles(model_path), species).manifest
    media_paths = list(expand_paths(paths))
    console, counts = Console(highlight=False), Counter[str]()
    with ExitStack() as stack:
        csv_writer = stack.enter_context(ResultCsvWriter(csv_path)) if csv_path else None
        worker = stack.enter_context(LocalWorker(model_path, runtime))
        worker.load_model(manifest.species)
        overlay_writer = OverlayWriter(overlay_directory, worker) if overlay_directory else None
        bar = stack.enter_context(create_progress_bar())
        task = bar.add_task("Assessing", total=len(media_paths))

        def assess_file(path: Path, index: int) -> Outcome:
            if is_directory(path):
                return Failure(code="unreadable_file", message="The directory holds no photos or clips.")
            try:
                response = worker.assess_media(
                    path, manifest.species, lambda fraction: bar.update(task, completed=index + fraction)
                )
            except WinceError as error:
                return Failure(code=error.code, message=error.message)
            try:
                if overlay_writer:
                    overlay_writer.write_overlays(path, response)
            except (WinceError, OSError, Unavailable) as error:
                print(f"wince: no overlay for {str(path)!r}: {error}", file=sys.stderr)
                counts["overlay_error"] += 1
            return response.result

        for index, path in enumerate(media_paths):
            outcome = assess_file(path, index)
            bar.update(task, completed=index + 1)
            counts[get_category(outcome)] += 1
            if as_json:
                print(format_json_line(path, outcome), flush=True)
            else:
                console.print(format_outcome(path, outcome))
            if csv_writer:
                csv_writer.write_outcome(path, outcome)
    if not as_json:
        console.print(format_totals(counts))
    return counts["error"] + counts["overlay_error"]
