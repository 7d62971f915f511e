"""The interface between the recipes, training and cross-validation."""

from collections.abc import Callable, Sequence
from typing import Protocol

from torch import nn

from wince.geometry import BoolArray
from wince.schemas.manifest import ClassifierConfig
from wince_training.common.splits import GroupArray
from wince_training.pain.features import Features


class FittedClassifier(Protocol):
    @property
    def config(self) -> ClassifierConfig: ...

    def predict_score(self, features: Features) -> float:
        """Return the score, 0 to 1, that the pipeline would give the file."""


class ExportableClassifier(FittedClassifier, Protocol):
    def build_networks(self) -> dict[str, nn.Module]:
        """Return the modules to export, by network name."""


# Both take (files, labels, groups, seed).
Fitter = Callable[[Sequence[Features], BoolArray, GroupArray, int], FittedClassifier]
RecipeFitter = Callable[[Sequence[Features], BoolArray, GroupArray, int], ExportableClassifier]
