"""A thread-safe LRU cache of loaded models."""

import threading
from pathlib import Path

from cachetools import LRUCache

from wince.assessor import Assessor
from wince.bundles.bundle import Bundle
from wince_handlers.protocol import BundleReference
from wince_handlers.transfer import download_source

MAX_CACHED_MODELS = 4


class ModelCache:
    def __init__(self, model_path: Path | None, runtime: str) -> None:
        self._model_path, self._runtime = model_path, runtime
        self._assessors: LRUCache[str, Assessor] = LRUCache(MAX_CACHED_MODELS)
        self._lock = threading.Lock()

    def load_assessor(self, species: str, reference: BundleReference | None = None) -> Assessor:
        """Return the assessor for the bundle `reference`, or else for the handler's own bundle of `species`."""
        key = reference.digest if reference else species
        with self._lock:
            if key not in self._assessors:
                model = _download_bundle(reference) if reference else self._model_path
                self._assessors[key] = Assessor(species, model, self._runtime)
            return self._assessors[key]


def _download_bundle(reference: BundleReference) -> Bundle:
    with download_source(reference.source, lambda _: None) as path:
        return Bundle.from_zip(path.read_bytes())
