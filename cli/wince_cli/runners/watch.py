"""Score a live source and print the scores."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
from rich.console import Console
from rich.live import Live
from rich.text import Text

from wince.assessor import Assessor
from wince.client import Client
from wince.media.camera import iter_latest_frames
from wince.media.frame import Frame
from wince.schemas.result import Failure, LiveScore
from wince.tasks.facial_pain.live_state import LiveState

MAX_UPLOAD_SIDE_PX = 960
BAR_WIDTH = 20
SUMMARY_REGIONS = ("eyes", "ears")  # A skeleton without these shows all of its regions.
DISCLAIMER = "Live scores are no verdict. Over 0.50 suggests a sign of pain, but a blink also exceeds it. Ctrl-C stops."


def score_locally(source: str, species: str, model_path: Path | None, runtime: str) -> Iterator[LiveScore]:
    assessor, state = Assessor(species, model_path, runtime), LiveState()
    return (assessor.score_live_frame(frame, state) for frame in iter_latest_frames(source))


def score_remotely(client: Client, source: str, species: str) -> Iterator[LiveScore | Failure]:
    return client.score_live_frames(
        ((frame.time_s, _encode_jpeg(frame)) for frame in iter_latest_frames(source)), species
    )


def print_scores(scores: Iterable[LiveScore | Failure], as_json: bool) -> None:
    """Print JSON lines, or update one line on a terminal, or else print one line per second of video."""
    if as_json:
        for score in scores:
            print(score.model_dump_json(), flush=True)
        return
    console, last_printed_s = Console(highlight=False), -math.inf
    console.print(DISCLAIMER)
    with Live(console=console) as display:
        for score in scores:
            if console.is_terminal:
                display.update(_format_score(score))
            elif isinstance(score, Failure) or score.time_s >= last_printed_s + 1:
                console.print(_format_score(score), soft_wrap=True)
                last_printed_s = score.time_s if isinstance(score, LiveScore) else last_printed_s


def _format_score(live_score: LiveScore | Failure) -> Text:
    if isinstance(live_score, Failure):
        return Text(live_score.message)
    if live_score.reason or live_score.score is None:
        return Text(f"{live_score.time_s:7.1f} s  {live_score.reason.message if live_score.reason else ''}")
    bar = ("#" * round(live_score.score * BAR_WIDTH)).ljust(BAR_WIDTH, "."), "red" if live_score.score > 0.5 else "blue"
    names = SUMMARY_REGIONS if live_score.regions.keys() >= set(SUMMARY_REGIONS) else live_score.regions
    regions = "".join(f"  {name} {live_score.regions[name]:.2f}" for name in names)
    return Text.assemble(f"{live_score.time_s:7.1f} s  ", bar, f" {live_score.score:.2f}", regions)


def _encode_jpeg(frame: Frame) -> bytes:
    scale = min(MAX_UPLOAD_SIDE_PX / max(frame.width, frame.height), 1)
    pixels = frame.resize_pixels(max(round(frame.width * scale), 1), max(round(frame.height * scale), 1))
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
