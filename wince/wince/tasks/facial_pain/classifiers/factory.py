"""Selection of a bundle's pain classifier."""

from wince.pose.alignment import FaceAligner
from wince.runtime.session import NetworkSessions
from wince.schemas.manifest import Manifest
from wince.tasks.facial_pain.classifiers.cut_offs import CutOffClassifier
from wince.tasks.facial_pain.classifiers.learned import LearnedClassifier
from wince.tasks.facial_pain.classifiers.protocol import PainClassifier
from wince.tasks.facial_pain.classifiers.zhang2025 import Zhang2025Classifier


def create_classifier(manifest: Manifest, sessions: NetworkSessions, aligner: FaceAligner) -> PainClassifier:
    """Return the classifier that `manifest.classifier` configures, or the cut-offs if that is None."""
    if manifest.classifier is None:
        return CutOffClassifier(manifest)
    assert sessions.classifier
    if manifest.classifier.recipe == "default":
        return LearnedClassifier(sessions.classifier, manifest.classifier, manifest.verdict.pain_ratio)
    assert sessions.paper_encoder
    return Zhang2025Classifier(sessions.classifier, sessions.paper_encoder, aligner, manifest.verdict.pain_ratio)
