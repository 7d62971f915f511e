"""Write the files of `--overlay-dir`."""

import re
from itertools import chain, count
from pathlib import Path

from wince.schemas.skeleton import REGION_NAME_PATTERN
from wince_handlers.protocol import AssessResponse, Handler

STILL_SUFFIX, CLIP_SUFFIX = ".overlay.jpg", ".overlay.mp4"


def is_overlay_output(path: Path) -> bool:
    """Whether `path` is an overlay or a region crop, such as `cow.jpg.eyes.jpg`, next to its overlay still."""
    source_name, _, label = path.stem.rpartition(".")
    is_crop = path.suffix == ".jpg" and re.match(REGION_NAME_PATTERN, label)  # of any bundle's regions
    has_output_name = is_crop or path.name.endswith((STILL_SUFFIX, CLIP_SUFFIX))
    return bool(has_output_name) and path.with_name(source_name + STILL_SUFFIX).exists()


class OverlayWriter:
    def __init__(self, output_directory: Path, handler: Handler) -> None:
        output_directory.mkdir(parents=True, exist_ok=True)
        self._output_directory, self._handler = output_directory, handler
        self._used_names: set[str] = set()

    def write_overlays(self, source: Path, response: AssessResponse) -> None:
        """Name the files after `source`. A name that this run has already used gets a numeric suffix."""
        names = chain([source.name], (f"{source.stem}-{number}{source.suffix}" for number in count(2)))
        name = next(name for name in names if name.casefold() not in self._used_names)
        self._used_names.add(name.casefold())

        (self._output_directory / (name + STILL_SUFFIX)).write_bytes(response.overlay_jpeg)
        for region in response.result.regions:
            crop_path = self._output_directory / f"{name}.{region}.jpg"
            crop_path.unlink(missing_ok=True)
            if region in response.region_jpegs:
                crop_path.write_bytes(response.region_jpegs[region])
        if response.result.media.kind == "clip":
            self._handler.render_overlay(source, response.track_json, self._output_directory / (name + CLIP_SUFFIX))
