"""Progress bars, links and safe text for a terminal."""

import math
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

T = TypeVar("T")


def sanitize_text(text: str) -> str:
    """Replace control characters, so that a file or model name cannot inject escape sequences."""
    return "".join(character if character.isprintable() else "?" for character in text)


def print_link(url: str) -> None:
    """Print `url`, and its QR code if stdout is a terminal."""
    import segno

    print(f"\n  {url}\n", flush=True)
    if sys.stdout.isatty():
        segno.make_qr(url).terminal(compact=True)


def create_progress_bar() -> Progress:
    """The bar is written to stderr, and only if that is a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty(), disable=not console.is_terminal
    )


def show_progress(items: Iterable[T], count: int, description: str) -> Iterator[T]:
    """Yield `items`, showing a bar on a terminal, or else one line on stderr for each tenth of `count`."""
    with create_progress_bar() as bar:
        for index, item in enumerate(bar.track(items, count, description=description)):
            if bar.disable and index % math.ceil(count / 10) == 0:
                print(f"{description}: {index} of {count}", file=sys.stderr)
            yield item
