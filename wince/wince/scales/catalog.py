"""Reading and writing of scale files. Custom scales are in the data directory's `scales/`."""

import logging
from pathlib import Path

from pydantic import ValidationError

from wince.errors import WinceError
from wince.scales.schema import Scale

log = logging.getLogger(__name__)

SHIPPED_DIRECTORY = Path(__file__).parent
CUSTOM_SUBDIRECTORY = "scales"


def read_scale(path: Path) -> Scale:
    """Parse the JSON file `path`. Raises `WinceError` with the code `bad_scale` if it is invalid."""
    try:
        return Scale.model_validate_json(path.read_text("utf-8-sig"))
    except (ValidationError, UnicodeDecodeError) as error:
        raise WinceError("bad_scale", f"{path} is not a scale: {error}") from error


def write_scale(scale: Scale, data_directory: Path) -> Path:
    """Atomically write `scale` as a custom scale, and return its path."""
    (path := data_directory / CUSTOM_SUBDIRECTORY / f"{scale.name}.json").parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".partial").write_text(scale.model_dump_json(indent=2, exclude_none=True) + "\n", "utf-8")
    return path.with_suffix(".partial").replace(path)


def list_scales(data_directory: Path) -> dict[str, Scale]:
    """Return all scales by name. A custom scale overrides a shipped one. An invalid file is logged and skipped."""
    scales = {}
    for directory in (SHIPPED_DIRECTORY, data_directory / CUSTOM_SUBDIRECTORY):
        for path in sorted(directory.glob("*.json")):
            try:
                scale = read_scale(path)
                scales[scale.name] = scale
            except WinceError as error:
                log.error("%s", error)
                scales.pop(path.stem, None)  # Do not fall back to the shipped scale that it was to override.
    return scales


def get_scale(data_directory: Path, name: str) -> Scale:
    """Return the scale `name`. Raises `WinceError` with the code `unknown_scale` if there is none."""
    if (scale := (scales := list_scales(data_directory)).get(name)) is None:
        raise WinceError("unknown_scale", f"There is no scale {name!r}, only: {', '.join(scales)}.")
    return scale
