"""A bundle's record of its training data, which keeps training animals out of its evaluation."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple, Self

from pydantic import BaseModel

from wince.bundles.bundle import Bundle
from wince.schemas.record import normalize_tag
from wince.schemas.result import Verdict
from wince_training.pain.dataset import Example

PROVENANCE_FILE = "memory.json"
ANY_FARM = "\0"


class Outcome(NamedTuple):
    score: float | None
    verdict: Verdict


class TrainingProvenance(BaseModel):
    """Holds only hashes: no farm, tag or label."""

    animals: list[str] = []  # that the pain classifier was trained on
    files: list[str] = []
    data: str = ""  # of the classifier's files, animals and labels; empty once another network has changed
    all_examined: bool = False
    held_out: dict[str, Outcome] = {}  # by file digest, from a model that was trained without that animal
    encoder_animals: list[str] = []  # that the region encoder was trained on. Derived bundles inherit them.
    encoder_files: list[str] = []

    @classmethod
    def from_examples(cls, examples: Sequence[Example]) -> Self:
        return cls(
            animals=sorted({_hash_animal(farm, item.tag) for item in examples for farm in (item.farm, ANY_FARM)}),
            files=sorted({example.digest for example in examples}),
            data=_hash_json(sorted((example.digest, example.animal, example.is_pain) for example in examples)),
            all_examined=all(example.is_examined for example in examples),
        )

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        """In a bundle with no learned classifier, the stored `animals` and `files` are those of the encoder."""
        if PROVENANCE_FILE not in bundle.manifest.sha256:
            return cls()
        stored = cls.model_validate_json(bundle.read_file(PROVENANCE_FILE))
        if bundle.manifest.classifier or not (stored.animals or stored.files):
            return stored
        return cls(held_out=stored.held_out, encoder_animals=stored.animals, encoder_files=stored.files)

    def to_files(self) -> dict[str, bytes]:
        return {PROVENANCE_FILE: self.model_dump_json().encode()}

    def find_seen_animals(self, examples: Sequence[Example]) -> set[str]:
        """Return the animals of `examples` that the classifier or the encoder was trained on.

        An animal matches by any of its files, or by its tag, even if one table lacks the farm or leading zeros.
        """
        return _match_animals(examples, {*self.animals, *self.files}, True) | self.find_encoder_animals(examples)

    def find_encoder_animals(self, examples: Sequence[Example]) -> set[str]:
        """Return the animals of `examples` that the encoder was trained on.

        An encoder is shared by every user, whose tags collide with those of its data. So a tag without a farm matches
        only if `examples` has a file in common with that data.
        """
        hashes = {*self.encoder_animals, *self.encoder_files}
        return _match_animals(examples, hashes, any(example.digest in hashes for example in examples))


def _match_animals(examples: Sequence[Example], hashes: set[str], allow_missing_farm: bool) -> set[str]:
    def is_match(example: Example) -> bool:
        farms = [example.farm or ANY_FARM, ""] if allow_missing_farm else filter(None, [example.farm])
        return example.digest in hashes or any(_hash_animal(farm, example.tag) in hashes for farm in farms)

    return {example.animal for example in examples if is_match(example)}


def _hash_animal(farm: str, tag: str) -> str:
    return _hash_json([normalize_tag(farm), normalize_tag(tag).lstrip("0")])


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
