"""The published recipe (Zhang et al. 2025), with no class balancing, calibration or inconclusive band."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from wince.geometry import BoolArray
from wince.networks.classifiers import PaperClassifierNetwork
from wince.schemas.manifest import ClassifierConfig, VerdictThresholds
from wince.tasks.facial_pain.classifiers.pooling import compute_score_quantile
from wince.tasks.facial_pain.classifiers.zhang2025 import FEATURES_PER_REGION
from wince_training.common.optimization import DEVICE
from wince_training.common.splits import GroupArray
from wince_training.pain.features import Features
from wince_training.pain.imagenet_encoder import load_imagenet_encoder

EPOCH_COUNT, BATCH_SIZE = 30, 32
THRESHOLD = 0.5


@dataclass(frozen=True)
class PaperClassifier:
    config: ClassifierConfig
    _network: PaperClassifierNetwork

    @torch.no_grad()
    def predict_score(self, features: Features) -> float:
        logits = self._network(torch.from_numpy(features.get_sequences(0))[:, :, None]).sum((1, 2))
        return compute_score_quantile(expit(logits.numpy()), VerdictThresholds().pain_ratio) or 0.0

    def build_networks(self) -> dict[str, nn.Module]:
        return {"head": self._network, "paper_encoder": load_imagenet_encoder()}


def fit_classifier(files: Sequence[Features], labels: BoolArray, groups: GroupArray, seed: int) -> PaperClassifier:
    """Train on non-overlapping sequences, each with its file's label. `groups` is unused."""
    torch.manual_seed(seed)
    stride = files[0].sequence_indices.shape[-1]
    file_sequences = [features.get_sequences(0, slice(None, None, -stride)).astype(np.float16) for features in files]
    sequences = torch.from_numpy(np.concatenate(file_sequences))
    targets = torch.from_numpy(labels.repeat(list(map(len, file_sequences))))
    network = PaperClassifierNetwork(sequences.shape[-1] // FEATURES_PER_REGION).to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    for _ in range(EPOCH_COUNT):
        for batch in torch.split(torch.randperm(len(targets)), BATCH_SIZE):
            logits = network(sequences[batch, :, None].to(DEVICE, torch.float32)).sum((1, 2))
            loss = nn.functional.binary_cross_entropy_with_logits(logits, targets[batch].to(DEVICE, torch.float32))
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
    kinds = sorted({features.kind for features in files})
    config = ClassifierConfig(recipe="paper", kinds=kinds, negative_threshold=THRESHOLD, positive_threshold=THRESHOLD)
    return PaperClassifier(config, network.cpu().eval())
