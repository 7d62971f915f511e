"""Grimace scales: the action units that a person scores 0, 1 or 2, and any rule that makes a verdict of them."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from wince.schemas.result import Verdict
from wince.schemas.skeleton import RegionName

MAX_LEVEL = 2
# The other columns of a table of scores.
RESERVED_NAMES = {"animal", "pain", "image", "rater", "farm", "file", "scale", "notes", "saw_verdict_first"}

Identifier = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]


class Unit(BaseModel, extra="forbid"):
    name: Identifier
    title: str
    levels: list[str] = Field(min_length=3, max_length=3, description="What 0, 1 and 2 look like.")
    region: RegionName | None = Field(None, description="The model's region that it is compared with.")


class Rule(BaseModel, extra="forbid", allow_inf_nan=False):
    """Signs of pain when the weighted sum is at least the cut-off."""

    weights: dict[str, float] = Field(min_length=1)
    cut_off: float
    clears_marked: bool = Field(True, description="If false, a unit that is or may be 2 rules out an all-clear.")
    source: str

    def decide_verdict(self, scores: Mapping[str, int | None]) -> Verdict:
        """Return the verdict for `scores` by unit. It is inconclusive if a unit that is None could change it."""
        known_sum = sum(weight * score for unit, weight in self.weights.items() if (score := scores[unit]) is not None)
        unknown_ranges = [weight * MAX_LEVEL for unit, weight in self.weights.items() if scores[unit] is None]
        if known_sum + sum(min(bound, 0) for bound in unknown_ranges) >= self.cut_off:
            return "pain_signs"
        allows_negative = self.clears_marked or not {MAX_LEVEL, None} & set(scores.values())
        is_below_cut_off = known_sum + sum(max(bound, 0) for bound in unknown_ranges) < self.cut_off
        return "no_pain_signs" if allows_negative and is_below_cut_off else "inconclusive"


class Scale(BaseModel, extra="forbid"):
    name: Identifier
    title: str
    species: str
    sources: list[str]
    units: list[Unit] = Field(min_length=1, max_length=12)
    rule: Rule | None = None

    @property
    def unit_names(self) -> list[str]:
        return [unit.name for unit in self.units]

    @model_validator(mode="after")
    def _validate_units(self) -> Self:
        names = set(self.unit_names)
        if len(names) < len(self.units) or names & RESERVED_NAMES:
            raise ValueError(
                f"each unit needs a name of its own, and none of: {', '.join(sorted(RESERVED_NAMES))}; "
                f"got {self.unit_names}"
            )
        if self.rule and (unknown_names := self.rule.weights.keys() - names):
            raise ValueError(f"the rule weighs {', '.join(sorted(unknown_names))}, which is no unit of the scale")
        return self
