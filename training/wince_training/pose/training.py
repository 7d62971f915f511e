"""Trains the pose model."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import torch

from wince.errors import WinceError
from wince.media.frame import Frame, RgbFrame
from wince.media.loader import open_media
from wince.networks.face import FaceNetwork
from wince.pose.alignment import FaceAligner
from wince.schemas.manifest import Manifest
from wince_training.common.backbone import load_imagenet_weights
from wince_training.common.optimization import DEVICE, Schedule, enable_autocast, fit_network
from wince_training.labels.images import LabelledImage
from wince_training.pose.loss import PoseLoss
from wince_training.pose.samples import PoseBatch, PoseSampler

FROZEN_LAYER_COUNT = 4  # These detect only edges and colours, and take 40% of a step's time on a CPU.
BACKBONE_RATE_FACTOR = 0.4


def load_empty_frames(directory: Path) -> list[Frame]:
    """Return up to four frames, 640 pixels long, of each photo or clip in `directory`, which shows no animal."""
    frames: list[Frame] = []
    for path in sorted(directory.iterdir()):
        with suppress(WinceError):
            media = open_media(path)
            for frame in islice(media.iter_frames(), 0, None, media.frame_count // 4 + 1):
                scale = 640 / max(frame.width, frame.height)
                pixels = frame.resize_pixels(round(frame.width * scale), round(frame.height * scale))
                frames.append(RgbFrame.from_pixels(pixels))
    return frames


def create_pose_network(manifest: Manifest, seed: int) -> FaceNetwork:
    """Return a network with ImageNet weights in its backbone, and random weights elsewhere."""
    torch.manual_seed(seed)
    network = FaceNetwork(len(manifest.skeleton.keypoints))
    load_imagenet_weights(network.backbone)
    return network


def fit_pose_network(
    network: FaceNetwork,
    manifest: Manifest,
    images: Sequence[LabelledImage],
    schedule: Schedule,
    checkpoint: Path,
    empty_frames: Sequence[Frame] = (),
) -> FaceNetwork:
    """Train `network` in place, and return it.

    If `images` show no other species, only the box and keypoint outputs are trained, so that species are not forgotten.
    """
    network.train().to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.backbone[:FROZEN_LAYER_COUNT].requires_grad_(False).eval()
    if not any(head.is_other_species for image in images for head in image.heads):
        for layers in (network.yolo.model[:-1], network.yolo.model[-1].cv3):
            layers.requires_grad_(False).eval()
    frames = [image.frame for image in images]  # Decoded here, so that worker processes share them.
    empty_frames = [*empty_frames, *(frame for frame, im in zip(frames, images, strict=True) if im.kind == "none")]
    aligner = FaceAligner(manifest.skeleton)
    sampler, criterion = PoseSampler(images, empty_frames, aligner, manifest.face_px), PoseLoss(network, aligner)

    def compute_loss(batch: PoseBatch) -> torch.Tensor:
        with enable_autocast():
            predictions = network.predict_raw(batch[0].to(DEVICE))
        predictions |= {name: predictions[name].float() for name in ("boxes", "scores", "kpts")}
        loss: torch.Tensor = criterion(predictions, batch[1])[0].sum() / schedule.batch_size
        return loss

    create_batch = partial(sampler.create_batch, batch_size=schedule.batch_size)
    rate_factors: dict[torch.nn.Module, float] = {network.backbone: BACKBONE_RATE_FACTOR}
    fit_network(network, create_batch, compute_loss, schedule, checkpoint, rate_factors, parallel=True)
    return network.cpu()
