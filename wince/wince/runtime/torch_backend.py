"""The GPU backend, which runs a bundle's safetensors files. It also runs on a CPU, slowly."""

from collections.abc import Callable
from functools import partial

import safetensors.torch
import torch

from wince.bundles.bundle import Bundle
from wince.networks.classifiers import DefaultClassifierNetwork, PaperClassifierNetwork, PaperEncoderNetwork
from wince.networks.face import FaceNetwork
from wince.networks.signs import RegionEncoderNetwork, TemporalNetwork
from wince.runtime.batching import DynamicBatcher
from wince.runtime.nvdec import reserve_decoder, verify_decoder
from wince.runtime.session import NetworkSessions, Session
from wince.runtime.torch_cropper import TorchCropper
from wince.runtime.torch_device import GPU_BATCH_FRAMES, GPU_BATCH_PIXELS, TorchDevice
from wince.runtime.torch_session import CudaGraphSession, TorchSession
from wince.schemas.manifest import Manifest

FLOAT32_NETWORKS = ("temporal", "head")  # The LSTMs are cheap, and their outputs are the scores.
# Safetensors keys in bundles of formats 1 and 2, and the attributes that they load into.
RENAMED_KEYS = {
    "judge.weight": "clarity_head.weight",
    "judge.bias": "clarity_head.bias",
    "look": "appearance_weights",
    "motion.spread": "motion.feature_std",
}


def create_sessions(bundle: Bundle, device: TorchDevice) -> NetworkSessions:
    """Return the networks of `bundle` on `device`. On a GPU, frames are decoded and cropped there too."""
    sessions = [
        DynamicBatcher(session, device.concatenate) for session in build_sessions(bundle, device, device.is_cuda)
    ]
    if not device.is_cuda:
        return NetworkSessions(*sessions)
    cropper, hwaccel_factory = TorchCropper(device), partial(reserve_decoder, device.device)
    return NetworkSessions(
        *sessions,
        cropper=cropper,
        hwaccel_factory=hwaccel_factory if verify_decoder(hwaccel_factory, cropper) else None,
        max_batch_frames=GPU_BATCH_FRAMES,
        max_batch_pixels=GPU_BATCH_PIXELS,
    )


def build_sessions(bundle: Bundle, device: TorchDevice, use_float16: bool) -> list[Session]:
    """Return a session on `device` for each of the manifest's `network_names`."""
    session_type = CudaGraphSession if device.is_cuda else TorchSession
    return [
        session_type(load_module(bundle, name), device, use_float16 and name not in FLOAT32_NETWORKS)
        for name in bundle.manifest.network_names
    ]


def build_module(manifest: Manifest, name: str) -> torch.nn.Module:
    """Return the untrained network `name`, sized by `manifest`."""
    region_count, embedding_size = len(manifest.skeleton.regions), manifest.embedding_size
    factories: dict[str, Callable[[], torch.nn.Module]] = {
        "face": lambda: FaceNetwork(len(manifest.skeleton.keypoints)),
        "encoder": lambda: RegionEncoderNetwork(manifest.crop_px, region_count, embedding_size, manifest.grey_crops),
        "temporal": lambda: TemporalNetwork(region_count, manifest.window_length, embedding_size),
        "head": lambda: DefaultClassifierNetwork(region_count, embedding_size, manifest.feature_count),
        "paper_encoder": PaperEncoderNetwork,
    }
    if "paper_encoder" in manifest.network_names:
        factories["head"] = lambda: PaperClassifierNetwork(region_count)
    return factories[name]()


def load_module(bundle: Bundle, name: str) -> torch.nn.Module:
    """Return the network `name` of `bundle` with its weights, on the CPU and in eval mode."""
    module = build_module(bundle.manifest, name)
    tensors = safetensors.torch.load(bundle.read_file(f"{name}.safetensors"))
    module.load_state_dict({RENAMED_KEYS.get(key, key): tensor for key, tensor in tensors.items()})
    return module.eval()
