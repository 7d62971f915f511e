"""`wince scales`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer, echo

from wince_cli.errors import exit_on_error, exit_on_service_error, require_extra
from wince_cli.options import DEFAULT_DATA_DIRECTORY, AsJson, DataDirectory
from wince_cli.table_input import (
    ColumnAssignments,
    SheetTitle,
    TableEncoding,
    build_read_options,
    print_omissions,
)

app = Typer(help="List grimace scales, and analyse raters' scores.", no_args_is_help=True)

DEFAULT_REPORT_DIRECTORY = Path("wince-analysis")


@app.command("list")
def print_scales(data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY) -> None:
    """List the shipped scales, and those under scales/ in the data directory."""
    from wince.scales import list_scales
    from wince_cli.terminal import sanitize_text

    with exit_on_error():
        for scale in list_scales(data_directory).values():
            rule = scale.rule.source if scale.rule else "No rule."
            echo(sanitize_text(f"{scale.name:8} {scale.title}, {len(scale.units)} units. {rule}"))


@app.command("analyse")
def analyse_ratings(
    table_path: Annotated[Path | None, Argument(exists=True, dir_okay=False, help="A CSV or xlsx file.")] = None,
    farm_names: Annotated[
        list[str] | None, Option("--farm", help="Use this farm's stored scores instead of a table. Repeatable.")
    ] = None,
    scale_name: Annotated[str | None, Option("--scale", help="Analyse only this scale's units.")] = None,
    save_rule: Annotated[bool, Option("--save-rule", help="Save the fitted LDA as the scale's rule.")] = False,
    output_directory: Annotated[
        Path, Option("--out", help="The directory for the report.", file_okay=False)
    ] = DEFAULT_REPORT_DIRECTORY,
    as_json: AsJson = False,
    data_directory: DataDirectory = DEFAULT_DATA_DIRECTORY,
    unit_names: Annotated[list[str] | None, Option("--unit", help="Analyse this column as a unit. Repeatable.")] = None,
    column_assignments: ColumnAssignments = None,
    encoding: TableEncoding = None,
    sheet_title: SheetTitle = None,
) -> None:
    """Report reliability, the effect of pain, and classifiers tested on held-out animals, as JSON and HTML."""
    from wince.scales import get_scale, write_scale

    if bool(table_path) == bool(farm_names):
        raise BadParameter("Give a table, or --farm for stored scores.")
    if (farm_names or save_rule) and not scale_name:
        raise BadParameter("Name the scale with --scale.")
    if scale_name and unit_names:
        raise BadParameter("Give --scale or --unit, not both.")
    with require_extra("stats"):
        from wince_training.scales.analysis import analyse_scores
        from wince_training.scales.report import write_report
        from wince_training.scales.table import ScoreTable

        scale = get_scale(data_directory, scale_name) if scale_name else None
        if table_path:
            read_options = build_read_options(column_assignments, encoding, sheet_title)
            table, title = ScoreTable.from_file(table_path, scale, read_options, unit_names or ()), table_path.name
            print_omissions(table.ignored_columns, table.skipped_rows)
        else:
            assert scale and farm_names
            rows = _load_stored_ratings(data_directory, farm_names, scale.name)
            table, title = ScoreTable.from_rows(rows, scale.unit_names, scale), "stored scores"
        analysis = analyse_scores(table, scale)
        report_path = write_report(analysis, table, title, output_directory)
        if as_json:
            echo(analysis.model_dump_json())
        else:
            echo(f"Units: {', '.join(table.units)}. Pass --scale or --unit to select others.")
            for name, metrics in {"lda": analysis.lda, "svm": analysis.svm, "sum": analysis.sum}.items():
                echo(f"{name}: {f'balanced accuracy {metrics.accuracy:.2f}' if metrics else analysis.skipped[name]}")
        echo(f"The report is {report_path}.", err=True)
        if save_rule and scale:
            scale_path = write_scale(scale.model_copy(update={"rule": analysis.build_rule(title)}), data_directory)
            echo(f"The rule is saved in {scale_path}.", err=True)


def _load_stored_ratings(
    data_directory: Path, farm_names: list[str], scale_name: str
) -> list[tuple[int, dict[str, str]]]:
    """Return (line number, cells) pairs, as if the ratings had been read from a table."""
    from wince_api.ratings.table import list_farm_rating_rows
    from wince_api.settings import load_settings
    from wince_api.storage.installation import open_existing_storage

    with exit_on_service_error():
        storage = open_existing_storage(load_settings(data_dir=data_directory))
        with storage.session_factory() as session:
            rows = list_farm_rating_rows(session, farm_names, scale_name)
    return list(enumerate(({name: str(cell) for name, cell in row.items() if cell is not None} for row in rows), 1))
