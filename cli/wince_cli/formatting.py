"""Format a file's outcome as text, JSON or a CSV row."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from wince import advice
from wince.schemas.result import Failure, Result
from wince.tabular.writer import RESULT_COLUMNS, TableWriter, build_result_row
from wince_cli.media_paths import MEDIA_SUFFIXES
from wince_cli.terminal import sanitize_text

Outcome = Result | Failure
VERDICT_STYLES = {"pain_signs": "bold red", "no_pain_signs": "bold blue", "inconclusive": "bold yellow"}


def get_category(outcome: Outcome) -> str:
    return outcome.verdict if isinstance(outcome, Result) else "error"


def format_json_line(path: Path, outcome: Outcome) -> str:
    if isinstance(outcome, Failure):
        return json.dumps({"file": str(path), "error": outcome.model_dump()})
    return json.dumps({"file": str(path), **outcome.model_dump(mode="json")})


def format_outcome(path: Path, outcome: Outcome) -> Text:
    file_name = sanitize_text(str(path))
    if isinstance(outcome, Failure):
        return Text.assemble(file_name, ": ", ("Error", "bold magenta"), f"\n  {outcome.message}")
    region_scores = [(name, region.score) for name, region in outcome.regions.items() if region.deciding]
    scores = [("face", outcome.score), *region_scores]
    lines = [", ".join(f"{name} {score:.2f}" for name, score in scores if score is not None)]
    if outcome.media.kind == "clip" and outcome.pain_ratio is not None:
        lines.append(f"signs in {outcome.pain_ratio:.0%} of {outcome.frames_scored} scored frames")
    lines += [reason.message for reason in outcome.reasons]
    headline = advice.HEADLINES[outcome.verdict], VERDICT_STYLES[outcome.verdict]
    return Text.assemble(file_name, ": ", headline, *(f"\n  {line}" for line in lines if line))


def format_totals(category_counts: Counter[str]) -> Text:
    """Give the count of each category, and the advice of each verdict that occurred."""
    lines = [
        f"{advice.HEADLINES[verdict]}: {category_counts[verdict]}. {text}"
        for verdict, text in advice.ADVICE.items()
        if category_counts[verdict]
    ]
    if lines:
        lines.append(advice.OTHER_SIGNS)
    if category_counts["error"]:
        lines.append(f"Could not be read: {category_counts['error']}.")
    return Text("\n" + "\n".join(lines))


class ResultCsvWriter(TableWriter):
    """Writes a row for each file. A region that has no column yet gains one."""

    def __init__(self, path: Path, extra_columns: Sequence[str] = ()) -> None:
        if path.suffix.lower() in MEDIA_SUFFIXES:  # As in `--csv *.jpg`, where the table's name was omitted.
            raise FileExistsError(f"--csv needs the name of a table, not of a photo or clip: {path}")
        super().__init__(path, ["file", *extra_columns, *RESULT_COLUMNS])

    def write_outcome(self, path: Path, outcome: Outcome) -> None:
        self.write_row({"file": str(path), **build_result_row(outcome)})
