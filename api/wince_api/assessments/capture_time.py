"""Decides when a file was captured: the client's time, the file's metadata, its modification time, or the upload."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from wince_api.database.tables import Assessment, get_current_time

MIN_CAPTURE_TIME = datetime(2000, 1, 1, tzinfo=UTC)  # A camera whose clock is not set reports 1904 or 1970.
MAX_CLOCK_SKEW = timedelta(days=1)


def is_plausible_capture_time(captured_at: datetime) -> bool:
    return MIN_CAPTURE_TIME <= captured_at <= get_current_time() + MAX_CLOCK_SKEW


def apply_metadata_time(row: Assessment, metadata_time: datetime | None) -> None:
    """Use `metadata_time` unless the client gave a time. A naive one is in the uploader's zone, or else the farm's."""
    if metadata_time is None or row.captured_at_source == "client":
        return
    zone = metadata_time.tzinfo or (ZoneInfo(row.time_zone) if row.time_zone else row.farm.zone)
    if is_plausible_capture_time(captured_at := metadata_time.replace(tzinfo=zone)):
        row.captured_at, row.captured_at_source = captured_at.astimezone(UTC), "file"
