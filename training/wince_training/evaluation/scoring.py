"""Assesses labelled files with a bundle, and caches the outcomes."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path

from wince.assessor import Assessor
from wince.bundles.bundle import Bundle
from wince.errors import WinceError
from wince_training.pain.dataset import Example
from wince_training.pain.provenance import Outcome


class CachedScorer:
    """Caches under `cache_directory`, keyed by the file's content and the bundle, which is compared many times."""

    def __init__(self, bundle: Bundle, cache_directory: Path) -> None:
        self._assessor = Assessor(bundle.manifest.species, bundle)
        cache_key = hashlib.sha256(f"{version('wince')}{bundle.manifest.model_dump_json()}".encode()).hexdigest()[:16]
        self._directory = cache_directory / "outcomes" / cache_key
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def score_example(self, example: Example) -> Outcome:
        """An unreadable file is inconclusive, and is tried again the next time."""
        if (path := self._directory / f"{example.digest}.json").exists():
            return Outcome(*json.loads(path.read_text()))
        try:
            result = self._assessor.assess(example.path).result
        except WinceError:
            return Outcome(None, "inconclusive")
        path.with_suffix(".partial").write_text(json.dumps(outcome := Outcome(result.score, result.verdict)))
        path.with_suffix(".partial").replace(path)
        return outcome
