"""Register the commands. Names are explicit, so that renaming a function cannot rename a command."""

from typing import Annotated

import typer

from wince_cli.commands import assess, batch, bundle, dataset, evaluate, keys, scales, serve, train, watch

app = typer.Typer(
    help="Finds signs of pain in an animal's face, in photos and clips.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
)
app.command("assess")(assess.assess_paths)
app.command("evaluate")(evaluate.evaluate_model)
app.command("serve")(serve.start_gateway)
app.command("work")(serve.start_worker)
app.command("move")(serve.move_installation)
app.command("batch")(batch.upload_batch)
app.command("watch")(watch.watch_source)
app.add_typer(keys.app, name="keys")
app.add_typer(bundle.app, name="bundle")
app.add_typer(dataset.app, name="dataset")
app.add_typer(train.app, name="train")
app.add_typer(scales.app, name="scales")


def print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"wince {version('wince')}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass
