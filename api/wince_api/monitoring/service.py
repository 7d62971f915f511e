"""Readiness checks."""

import logging
from collections.abc import Callable, Mapping

from wince_api.common.errors import OUTAGE_ERRORS

logger = logging.getLogger(__name__)


class ReadinessService:
    """`checks` maps a dependency's name to a function that raises one of `OUTAGE_ERRORS` while it is unavailable."""

    def __init__(self, checks: Mapping[str, Callable[[], None]]) -> None:
        self.checks = checks

    def list_unavailable_dependencies(self) -> list[str]:
        names = []
        for name, check in self.checks.items():
            try:
                check()
            except OUTAGE_ERRORS as error:
                logger.warning("Not ready: %s", error)
                names.append(name)
        return names
