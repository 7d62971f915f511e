"""IANA time zone names."""

from functools import cache
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

list_time_zones = cache(available_timezones)


def _require_time_zone(name: str) -> str:
    if name not in list_time_zones():
        raise ValueError(f"expected an IANA name such as Europe/Dublin, got {name!r}")
    return name


TimeZoneName = Annotated[str, Field(max_length=64, examples=["Europe/Dublin"]), AfterValidator(_require_time_zone)]
