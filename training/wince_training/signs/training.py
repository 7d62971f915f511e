"""Trains the signs model: the encoder by distillation from the teacher, then the LSTM on its embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from wince.networks.signs import RegionEncoderNetwork, TemporalNetwork
from wince.schemas.manifest import Manifest
from wince_training.common.backbone import load_imagenet_weights
from wince_training.common.optimization import DEVICE, Schedule, enable_autocast, fit_network, generate_batches
from wince_training.signs.examples import SignExample
from wince_training.signs.samples import SignSampler

SIGN_LOSS_WEIGHT, CLARITY_LOSS_WEIGHT, TOKEN_LOSS_WEIGHT = 2.0, 0.7, 3.0
FROZEN_LAYER_COUNT = 7  # up to stride 8, which saves a third of a step on a CPU
STILL_PROBABILITY = 0.5  # of a window that repeats one frame, as a photo's does
SAMPLES_PER_TEMPORAL_STEP = 4  # The LSTM trains on a fixed set of embeddings, of this many for each step.


class SignBatch(NamedTuple):
    crops: Tensor  # (crop_count, size, size, 3): the parts of all samples
    teacher_tokens: Tensor  # (crop_count, token_count, channels), of the unaugmented crops
    ownership: Tensor  # (sample_count, crop_count): which crops belong to each sample
    region_indices: Tensor  # This and the rest have shape (sample_count,).
    signs: Tensor
    clarities: Tensor
    altered_mask: Tensor


@dataclass(frozen=True)
class TrainingSet:
    examples: Sequence[SignExample]
    teacher_tokens: Sequence[Tensor]  # for each example, of its parts
    sampler: SignSampler

    def create_batch(self, random: Generator, batch_size: int) -> SignBatch:
        crops, indices, *targets = zip(*(self.sampler.create_sample(random) for _ in range(batch_size)), strict=True)
        owners = np.arange(batch_size).repeat([len(parts) for parts in crops])
        return SignBatch(
            torch.from_numpy(np.concatenate(crops)),
            torch.cat([self.teacher_tokens[index] for index in indices]).float(),
            torch.from_numpy(np.arange(batch_size)[:, None] == owners),
            torch.tensor([self.examples[index].region_index for index in indices]),
            *(torch.tensor(values, dtype=torch.float32) for values in targets),
        )


class Student(nn.Module):
    """The encoder, with the heads that only training needs."""

    def __init__(self, manifest: Manifest, token_size: int, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        region_count, embedding_size = len(manifest.skeleton.regions), manifest.embedding_size
        self.encoder = RegionEncoderNetwork(manifest.crop_px, region_count, embedding_size, is_grey=True)
        load_imagenet_weights(self.encoder.backbone)
        self.sign_head = nn.Linear(embedding_size, 2 * region_count)
        self.token_head = nn.Linear(320, 2 * token_size)

    def forward(self, batch: SignBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Return the best clarity logit and the pooled embedding of each sample, and the tokens of each crop."""
        images = self.encoder.normalize(batch.crops).contiguous(memory_format=torch.channels_last)
        with enable_autocast():
            feature_map = self.encoder.backbone(images).float()
        class_tokens, cells = self.token_head(feature_map.flatten(2).transpose(1, 2)).chunk(2, -1)
        clarity_logits, embeddings = self.encoder.apply_heads(feature_map)
        clarity_logits = clarity_logits.T[batch.region_indices].masked_fill(~batch.ownership, -torch.inf)
        weights = nn.functional.logsigmoid(clarity_logits.detach()).softmax(1)
        return clarity_logits.amax(1), weights @ embeddings, torch.cat([class_tokens.mean(1, keepdim=True), cells], 1)

    def predict_sign_logits(self, embeddings: Tensor, region_indices: Tensor) -> Tensor:
        return _select_regions(self.sign_head(embeddings).unflatten(1, (-1, 2)), region_indices)


def fit_student(student: Student, data: TrainingSet, schedule: Schedule, checkpoint: Path) -> None:
    """The student sees augmented crops, and predicts the teacher's tokens and signs of the unaugmented ones."""
    torch.manual_seed(schedule.seed)
    student.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    student.encoder.backbone[:FROZEN_LAYER_COUNT].requires_grad_(False).eval()
    token_std, token_mean = torch.std_mean(torch.cat(list(data.teacher_tokens)).float().to(DEVICE), 0)

    def compute_loss(batch: SignBatch) -> Tensor:
        batch = _move_to_device(batch)
        clarity_logits, embeddings, tokens = student(batch)
        token_errors = (tokens - (batch.teacher_tokens - token_mean) / token_std).square().mean(2)
        # The class token and the central cell, which the teacher's regression reads, weigh as much as all cells.
        token_errors = (token_errors[:, [0, tokens.shape[1] // 2]].mean(1) + token_errors.mean(1)) / 2
        token_loss = (token_errors * ((1 - batch.altered_mask) @ batch.ownership.float())).mean()
        sign_loss = _compute_ordinal_loss(student.predict_sign_logits(embeddings, batch.region_indices), batch.signs)
        clarity_loss = nn.functional.binary_cross_entropy_with_logits(clarity_logits, batch.clarities)
        loss: Tensor = SIGN_LOSS_WEIGHT * sign_loss + CLARITY_LOSS_WEIGHT * clarity_loss
        loss += TOKEN_LOSS_WEIGHT * token_loss
        return loss

    create_batch = partial(data.create_batch, batch_size=schedule.batch_size)
    fit_network(
        student, create_batch, compute_loss, schedule, checkpoint, {student.encoder.project: 0.3}, parallel=True
    )


def fit_temporal_network(
    network: TemporalNetwork, student: Student, data: TrainingSet, schedule: Schedule, checkpoint: Path
) -> None:
    """Train the LSTM to average the student's signs over a window. It does not learn how signs move."""
    torch.manual_seed(schedule.seed)
    network.to(DEVICE).train()
    student.to(DEVICE).eval()
    batch_indices = range(0, SAMPLES_PER_TEMPORAL_STEP * schedule.step_count, 32)
    batches = generate_batches(partial(data.create_batch, batch_size=32), batch_indices, schedule.seed, parallel=True)
    with torch.no_grad():
        outputs = [(student(batch)[1], batch.region_indices) for batch in map(_move_to_device, batches)]
        embeddings, region_indices = map(torch.cat, zip(*outputs, strict=True))
    order = region_indices.argsort(stable=True)  # Neighbours, which form a window, now show the same region.

    def create_batch(random: Generator) -> Tensor:
        starts = torch.from_numpy(random.integers(len(order), size=(schedule.batch_size, 1)))
        is_moving = torch.from_numpy(random.random(starts.shape) >= STILL_PROBABILITY)
        return (starts + is_moving * torch.arange(network.window_length)) % len(order)

    def compute_loss(positions: Tensor) -> Tensor:
        windows, regions = embeddings[indices := order[positions.to(DEVICE)]], region_indices[indices[:, 0]]
        logits = network.predict_logits(windows[:, :, None].expand(-1, -1, network.region_count, -1))
        targets = student.predict_sign_logits(windows.mean(1), regions).detach().sigmoid()
        return nn.functional.binary_cross_entropy_with_logits(_select_regions(logits, regions), targets)

    fit_network(network, create_batch, compute_loss, schedule, checkpoint)


def _move_to_device(batch: SignBatch) -> SignBatch:
    return SignBatch(*(tensor.to(DEVICE, non_blocking=True) for tensor in batch))


def _select_regions(outputs: Tensor, region_indices: Tensor) -> Tensor:
    """From `outputs`, shape (sample_count, region_count, ...), select each sample's own region."""
    return outputs[torch.arange(len(outputs), device=outputs.device), region_indices]


def _compute_ordinal_loss(logits: Tensor, signs: Tensor) -> Tensor:
    """`logits`, shape (n, 2), are for "at least moderate" and "marked". `signs` may lie between levels, or be NaN."""
    targets = (signs.nan_to_num()[:, None] - torch.arange(2, device=signs.device)).clamp(0, 1) * 0.98 + 0.01
    losses = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (losses.sum(1) * ~signs.isnan()).mean()
