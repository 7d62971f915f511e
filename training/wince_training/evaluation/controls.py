"""Controls for confounding: linear probes on features that cannot show pain, and warnings when they predict it."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from wince.geometry import BoolArray, FloatArray
from wince.schemas.manifest import ClassifierConfig
from wince_training.common.splits import GroupArray, compute_balanced_weights
from wince_training.evaluation.cross_validation import CrossValidator
from wince_training.evaluation.metrics import Metrics, Runs
from wince_training.pain.features import Features

# By control: the field of `Features` that its probe reads, and its description in a warning.
PROBES = {
    "pose_alone": ("head_pose", "the pose of the head"),
    "sham_crop": ("sham_crop", "a patch of the face that shows no sign"),
    "mean_colour": ("mean_colour", "the image's mean colour and contrast"),
    "face_blanked": ("face_blanked", "the image with the face blanked"),
}
WARNINGS = {
    ("face_blanked", "mean_colour", "sham_crop"): (
        "The setting alone predicts the label: {}. The two classes differ in light, background or coat, so a model can "
        "score well on this data without seeing pain. Film both classes in the same place and light."
    ),
    ("pose_alone",): (
        "Head pose alone predicts the label: {}. The two classes were filmed from different sides, so rely on the "
        "metrics within each pose."
    ),
}
MIN_WARNING_AUC = 0.6  # The AUC's interval must also lie above 0.5.
MAX_Z_SCORE = 4
PROBE_INVERSE_L2 = 10  # divided by the feature count, and at most 1


class LinearProbe:
    """A logistic regression on the field `field_name` of `Features`, with no inconclusive band."""

    config = ClassifierConfig(recipe="default", kinds=["photo", "clip"], negative_threshold=0.5, positive_threshold=0.5)

    def __init__(
        self, field_name: str, files: Sequence[Features], labels: BoolArray, groups: GroupArray, seed: int
    ) -> None:
        inputs = np.array([getattr(features, field_name) for features in files])
        model = LogisticRegression(C=min(PROBE_INVERSE_L2 / inputs.shape[1], 1))
        self._field_name, self._scaler = field_name, StandardScaler().fit(inputs)
        self._model = model.fit(self._standardise(inputs), labels, compute_balanced_weights(labels, groups))

    def predict_score(self, features: Features) -> float:
        inputs = self._standardise(getattr(features, self._field_name)[None])
        return float(self._model.predict_proba(inputs)[0, 1])

    def _standardise(self, inputs: FloatArray) -> FloatArray:
        """Clip the z-scores, because a feature that was almost constant in training would otherwise dominate."""
        return np.asarray(self._scaler.transform(inputs).clip(-MAX_Z_SCORE, MAX_Z_SCORE))


def run_probes(validator: CrossValidator) -> dict[str, Runs]:
    """Cross-validate each of `PROBES` on the folds of `validator`."""
    return {
        name: validator.cross_validate(f"Control: {name.replace('_', ' ')}", partial(LinearProbe, field_name))
        for name, (field_name, _) in PROBES.items()
    }


def build_warnings(controls: Mapping[str, Metrics], observation_controls: Mapping[str, Metrics]) -> list[str]:
    """Return a warning for each kind of confound that a probe predicts significantly, by file or by observation."""
    findings = {
        name: f"{description} gives an AUC of {auc.value:.2f} ({auc.low:.2f} to {auc.high:.2f}){suffix}"
        for metrics, suffix in ((observation_controls, " by observation"), (controls, ""))  # The later one wins.
        for name, (_, description) in PROBES.items()
        if name in metrics and ((auc := metrics[name].auc).value or 0) >= MIN_WARNING_AUC and (auc.low or 0) > 0.5
    }
    return [
        template.format("; ".join(findings[name] for name in names if name in findings))
        for names, template in WARNINGS.items()
        if findings.keys() & set(names)
    ]
