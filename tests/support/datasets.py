"""Build labelled data sets, and run the commands that train on them."""

import csv

from typer.testing import CliRunner

from wince_cli.main import app


def hide_progress(items, count, description):
    return items


def run_checked(*arguments, status=0):
    """Run `wince` in this process, which saves importing torch again, and assert that it exits with `status`."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr[-3000:]
    return result


def write_labels(directory, rows, extra_columns=()):
    """Write `labels.csv` with `rows` of (file, animal, label, *extra_columns), and return `directory`."""
    with (directory / "labels.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("file", "animal", "label", *extra_columns), *rows])
    return directory
