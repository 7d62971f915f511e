"""The seeded training loop of every network, with checkpoints."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import cv2
import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

log = logging.getLogger(__name__)
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
CHECKPOINT_INTERVAL = 250
WARM_UP_STEPS = 100

Batch = TypeVar("Batch")
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Schedule:
    step_count: int
    batch_size: int
    learning_rate: float  # the peak
    seed: int = 0


class _SeededBatches(Dataset[Batch], Generic[Batch]):
    def __init__(self, create_batch: Callable[[Generator], Batch], seed: int) -> None:
        self._create_batch, self._seed = create_batch, seed

    def __getitem__(self, index: int) -> Batch:
        return self._create_batch(np.random.default_rng([self._seed, index]))


def generate_batches(
    create_batch: Callable[[Generator], Batch], indices: range, seed: int, parallel: bool
) -> Iterable[Batch]:
    """Create one batch for each of `indices`. A batch depends only on `seed` and its index.

    With `parallel`, worker processes use the cores that a GPU leaves idle.
    """
    worker_count = (os.cpu_count() or 1) - 1 if parallel and DEVICE.type == "cuda" else 0
    return DataLoader(
        _SeededBatches(create_batch, seed),
        batch_size=None,
        sampler=indices,
        num_workers=worker_count,
        worker_init_fn=lambda _: cv2.setNumThreads(0),
    )


def fit_network(
    network: nn.Module,
    create_batch: Callable[[Generator], Batch],
    compute_loss: Callable[[Batch], Tensor],
    schedule: Schedule,
    checkpoint: Path,
    rate_factors: dict[nn.Module, float] | None = None,
    parallel: bool = False,
) -> None:
    """Minimise `compute_loss` with AdamW and cosine decay, and leave `network` in evaluation mode.

    `rate_factors` scales the learning rate of submodules. If `checkpoint` exists, training resumes from its step. The
    optimiser's moments are not stored, so it warms up again.
    """
    first_step = load_checkpoint(network, checkpoint) if checkpoint.exists() else 0
    groups = _group_parameters({**(rate_factors or {}), network: 1.0}, schedule.learning_rate)
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, betas=(0.9, 0.98), fused=True)

    def compute_rate_factor(step_index: int) -> float:
        decay = 0.505 + 0.495 * math.cos(math.pi * (first_step + step_index) / schedule.step_count)
        return min((step_index + 1) / WARM_UP_STEPS, 1) * decay

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, compute_rate_factor)
    steps, losses, start_s = range(first_step + 1, schedule.step_count + 1), [], time.monotonic()
    for step, batch in zip(steps, generate_batches(create_batch, steps, schedule.seed, parallel), strict=True):
        loss = compute_loss(batch)
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 10.0)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        losses.append(loss.detach())
        if step % CHECKPOINT_INTERVAL == 0 or step in (first_step + 10, schedule.step_count):
            mean_loss, elapsed_s = torch.stack(losses).mean().item(), time.monotonic() - start_s
            log.info("%s: step %d of %d, loss %.3f, %.0f s", checkpoint.stem, step, steps[-1], mean_loss, elapsed_s)
            losses.clear()
            _save_checkpoint(network, step, checkpoint)
    network.eval()


def is_trained(checkpoint: Path, schedule: Schedule) -> bool:
    """Return whether `checkpoint` exists and has completed `schedule`."""
    return checkpoint.exists() and int(load_file(checkpoint)["step"]) >= schedule.step_count


def load_checkpoint(network: nn.Module, checkpoint: Path) -> int:
    """Load the weights into `network`, and return the number of steps that they were trained for."""
    tensors = load_file(checkpoint)
    step = int(tensors.pop("step"))
    network.load_state_dict(tensors)
    return step


def average_networks(networks: Sequence[Network]) -> Network:
    """Set the first of `networks` to the mean of their weights, and return it. They must share a starting point."""
    states = [network.cpu().state_dict() for network in networks]
    networks[0].load_state_dict({name: sum(state[name] for state in states) / len(states) for name in states[0]})
    return networks[0]


def enable_autocast() -> torch.autocast:
    """Use bfloat16 where the hardware has it. Emulated, it is seven times slower than float32."""
    is_native = torch.cuda.is_bf16_supported(False) if DEVICE.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=is_native)


def _group_parameters(rate_factors: dict[nn.Module, float], learning_rate: float) -> list[dict[str, Any]]:
    """Assign each parameter to the first module that holds it. Biases and scales get no weight decay."""
    groups: list[dict[str, Any]] = []
    assigned: set[Tensor] = set()
    for module, factor in rate_factors.items():
        weights = [weight for weight in module.parameters() if weight.requires_grad and weight not in assigned]
        assigned.update(weights)
        rate = learning_rate * factor
        groups.append({"params": [weight for weight in weights if weight.ndim > 1], "lr": rate})
        groups.append({"params": [weight for weight in weights if weight.ndim <= 1], "lr": rate, "weight_decay": 0.0})
    return groups


def _save_checkpoint(network: nn.Module, step: int, checkpoint: Path) -> None:
    tensors = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    temporary_path = checkpoint.with_suffix(".partial")
    save_file({**tensors, "step": torch.tensor(step)}, temporary_path)
    temporary_path.replace(checkpoint)
