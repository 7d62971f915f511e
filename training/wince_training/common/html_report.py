"""Renders reports as self-contained HTML files."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#005f96", "#be3700", "#777777"


def write_html(path: Path, template_name: str, **context: object) -> None:
    """Render the file `template_name` of `templates/` with `context`, escaped, into `path`."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["number"] = lambda value, digits=2: "\N{EN DASH}" if value is None else f"{value:.{digits}f}"
    environment.filters["words"] = lambda name: name.replace("_", " ")
    path.write_text(environment.get_template(template_name).render(context), "utf-8")


def encode_data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@contextmanager
def add_plot(plots: dict[str, str], title: str, x_label: str, y_label: str = "") -> Iterator[Axes]:
    """Yield axes to draw on, then store the plot in `plots[title]` as an SVG data URI."""
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure((5.2, 4), layout="constrained")
        yield figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
        figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
    plots[title] = encode_data_uri(content.getvalue(), "image/svg+xml")
