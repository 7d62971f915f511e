"""Trains the LSTM on each region's motion. A clip has one label, so its sequences are pooled by attention."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wince.geometry import BoolArray, FloatArray
from wince.networks.classifiers import MotionNetwork
from wince.tasks.facial_pain.classifiers.pooling import pool_with_attention
from wince_training.pain.features import Features

STEP_COUNT, BATCH_SIZE = 120, 12
# Every step sees the sequences with the most motion, so that it cannot miss a brief movement, and a few random ones.
TOP_SEQUENCES, RANDOM_SEQUENCES, RANDOM_SEQUENCES_PER_STEP = 16, 112, 12


class TrainingSequences(NamedTuple):
    """The sequences that were drawn from one file, with replacement."""

    values: Tensor  # (distinct sequences, time, features)
    regions: Tensor  # (distinct sequences,)
    indices: Tensor  # (regions, draws), into `values`. The first `TOP_SEQUENCES` draws have the most motion.
    valid_mask: Tensor  # (regions,)


def select_sequences(features: Features) -> TrainingSequences:
    """Draw the training sequences of each region that was scored. At least one must have been."""
    random, values, regions = np.random.default_rng(0), [], list[int]()
    indices = np.zeros((len(features.valid_mask), TOP_SEQUENCES + RANDOM_SEQUENCES), np.int64)
    for region in np.flatnonzero(features.valid_mask).tolist():
        sequences = features.get_sequences(region)
        motion_energy = np.square(np.diff(sequences, axis=1)).sum((1, 2))
        top_indices = np.resize(np.argsort(-motion_energy)[:TOP_SEQUENCES], TOP_SEQUENCES)
        draws = [*top_indices, *random.integers(len(sequences), size=RANDOM_SEQUENCES)]
        distinct_draws, draw_indices = np.unique(draws, return_inverse=True)
        indices[region] = len(regions) + draw_indices
        values.append(sequences[distinct_draws])
        regions += [region] * len(distinct_draws)
    arrays = np.concatenate(values), np.array(regions), indices, features.valid_mask
    return TrainingSequences(*map(torch.from_numpy, arrays))


def fit_motion_network(
    files: Sequence[TrainingSequences], labels: BoolArray, weights: FloatArray, seed: int
) -> MotionNetwork:
    """Train on `files`, which are sampled in proportion to `weights`."""
    torch.manual_seed(seed)
    offsets = np.cumsum([0, *(len(file.values) for file in files[:-1])]).tolist()
    indices = torch.stack([file.indices + offset for file, offset in zip(files, offsets, strict=True)])
    sequences, valid_mask = torch.cat([file.values for file in files]), torch.stack([file.valid_mask for file in files])
    region_count, embedding_size = indices.shape[1], sequences.shape[-1] - 1
    one_hot = torch.eye(region_count)[torch.cat([file.regions for file in files])]
    network, targets = MotionNetwork(region_count, embedding_size), torch.from_numpy(labels).float()
    std = sequences[indices[valid_mask][:, :TOP_SEQUENCES]][..., :-1].diff(dim=2).square().mean((0, 1, 2)).sqrt()
    network.feature_std.copy_(std + std.mean() + 1e-3)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-2, weight_decay=0.3, fused=True)
    for _ in range(STEP_COUNT):
        file_indices = torch.multinomial(torch.from_numpy(weights), BATCH_SIZE, replacement=True)
        random_draws = TOP_SEQUENCES + torch.randint(RANDOM_SEQUENCES, (RANDOM_SEQUENCES_PER_STEP,))
        batch = indices[file_indices][..., torch.cat([torch.arange(TOP_SEQUENCES), random_draws])]
        # With few files or short clips, most of a batch is repeats. The network runs once on each distinct sequence.
        distinct, inverse = torch.unique(batch, return_inverse=True)
        distinct_logits = network(sequences.index_select(0, distinct), one_hot.index_select(0, distinct))
        logits = distinct_logits.index_select(0, inverse.flatten()).view(batch.shape)
        pooled = ((logits.softmax(-1) * logits).sum(-1) * valid_mask[file_indices]).sum(-1)
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(pooled, targets[file_indices]).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
    return network.eval()


@torch.no_grad()
def predict_motion_logits(network: MotionNetwork, features: Features) -> FloatArray:
    """Return each region's logit, pooled over frames as in the pipeline, shape (regions,). It is 0 if not scored."""
    logits = np.zeros(len(features.valid_mask))
    for region in np.flatnonzero(features.valid_mask):
        sequences = torch.from_numpy(features.get_sequences(int(region)))
        one_hot = torch.eye(len(logits))[region].expand(len(sequences), -1)
        logits[region] = pool_with_attention(network(sequences, one_hot).numpy())
    return logits
