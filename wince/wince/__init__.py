"""Finds signs of pain in an animal's face.

>>> from wince import Assessor
>>> result = Assessor().assess("cow.jpg").result
>>> print(result.verdict, result.advice)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from wince.errors import WinceError
from wince.schemas.result import Result

if TYPE_CHECKING:
    from wince.assessor import Assessment, Assessor

__all__ = ["Assessment", "Assessor", "Result", "WinceError"]


def __getattr__(name: str) -> object:
    """Import `wince.assessor` lazily, so that importing `wince.schemas` loads no decoder."""
    if name in ("Assessment", "Assessor"):
        return getattr(import_module("wince.assessor"), name)
    raise AttributeError(f"module 'wince' has no attribute {name!r}")
