"""Exports trained networks and writes bundles."""

import hashlib
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from wince.bundles.bundle import MANIFEST_FILE, Bundle
from wince.errors import WinceError
from wince.runtime.openvino_backend import compile_graph
from wince.schemas.manifest import Manifest
from wince.tasks.facial_pain.classifiers import zhang2025

EXPORT_TOLERANCE = 0.01  # both relative and absolute


@dataclass(frozen=True)
class BundleTarget:
    """The directory, name and version of a bundle that is to be written."""

    directory: Path
    name: str
    version: str

    @classmethod
    def from_options(
        cls, directory: Path | None, data_directory: Path, name: str | None, species: str, version: str | None
    ) -> Self:
        """Fill in the defaults of the options that are None. Raise `WinceError` if the directory is not empty."""
        name = name or (directory.resolve().name if directory else species)
        version = version or f"{datetime.now(UTC):%Y%m%d.%H%M%S}"
        directory = directory or data_directory / "bundles" / re.sub(r"[^\w.-]", "_", f"{name}-{version}")
        if directory.exists() and any(directory.iterdir()):
            raise WinceError("bad_bundle", f"The output directory {directory} is not empty. Give a new one.")
        return cls(directory, name, version)


def derive_bundle(
    base: Bundle,
    target: BundleTarget,
    description: str,
    networks: Mapping[str, nn.Module],
    manifest_changes: Mapping[str, object],
    files: Mapping[str, bytes],
) -> Bundle:
    """Write a copy of `base` with `networks` replaced and `files` added, and without the base's evaluation.

    `description` says what was trained, for the model card.
    """
    identity = {"name": target.name, "version": target.version}
    unevaluated: dict[str, object] = {"basis": "facial_signs", "evaluation": None, "figures": {}, "sha256": {}}
    manifest = base.manifest.model_copy(update={**identity, **unevaluated, **manifest_changes})
    inherited_networks = set(manifest.network_names) - set(networks)
    inherited = {name: base.read_file(name) for name in base.manifest.sha256 if Path(name).stem in inherited_networks}
    bundle = write_bundle(target.directory, manifest, networks, inherited | dict(files))
    (target.directory / "MODEL_CARD.md").write_text(
        f"# Model card: {target.name} {target.version}\n\n"
        f"This is {base.manifest.name} {base.manifest.version} with {description}. "
        "That bundle's limits and credits apply.\n"
        "`wince evaluate` writes this bundle's metrics into `manifest.json`. Until then it is not validated.\n",
        "utf-8",
    )
    return bundle


def update_bundle(directory: Path, manifest_changes: Mapping[str, object], files: Mapping[str, bytes]) -> Bundle:
    """Apply `manifest_changes` to the bundle in `directory`, and add or replace `files`."""
    return write_bundle(
        directory, Bundle.from_directory(directory).manifest.model_copy(update=manifest_changes), {}, files
    )


def write_bundle(
    directory: Path, manifest: Manifest, networks: Mapping[str, nn.Module], files: Mapping[str, bytes] | None = None
) -> Bundle:
    """Write `networks`, `files` and `manifest`, in the current format and with their hashes added, into `directory`."""
    hashes = manifest.sha256 | export_networks(directory, manifest, networks)
    for name, content in (files or {}).items():
        (directory / name).write_bytes(content)
        hashes[name] = hashlib.sha256(content).hexdigest()
    manifest_json = manifest.model_copy(update={"sha256": hashes}).model_dump_json(indent=1, by_alias=True)
    (directory / MANIFEST_FILE).write_text(manifest_json + "\n", "utf-8")
    return Bundle.from_directory(directory)


def export_networks(directory: Path, manifest: Manifest, networks: Mapping[str, nn.Module]) -> dict[str, str]:
    """Write each network as safetensors and ONNX, for the input shapes of `manifest`. Return the SHA-256 by file name.

    The modules are modified: their matrices are rounded to float16, as stored.
    """
    directory.mkdir(parents=True, exist_ok=True)
    paths = [
        path
        for name, network in networks.items()
        for path in _export_network(directory / name, network, _create_example_input(manifest, name))
    ]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def _create_example_input(manifest: Manifest, network_name: str) -> Tensor:
    image_sizes = {"face": manifest.face_px, "encoder": manifest.crop_px, "paper_encoder": zhang2025.CROP_PX}
    if size := image_sizes.get(network_name):
        return torch.zeros(2, size, size, 3, dtype=torch.uint8)
    region_count = len(manifest.skeleton.regions)
    if network_name == "temporal":
        return torch.zeros(2, manifest.window_length, region_count, manifest.embedding_size)
    if manifest.classifier and manifest.classifier.recipe == "paper":
        return torch.zeros(2, manifest.window_length, 1, region_count * zhang2025.FEATURES_PER_REGION)
    return torch.zeros(2, manifest.window_length, region_count, manifest.feature_count + 1)


def _export_network(stem: Path, network: nn.Module, example: Tensor) -> list[Path]:
    """The ONNX graph is traced from the rounded weights, so that both files give the same output."""
    tensors = {
        name: tensor.half() if tensor.ndim > 1 and name != "appearance_weights" else tensor
        for name, tensor in network.cpu().eval().state_dict().items()
    }
    network.load_state_dict(tensors)
    weights_path, onnx_path = stem.with_suffix(".safetensors"), stem.with_suffix(".onnx")
    weights_path.write_bytes(save({name: tensor.contiguous() for name, tensor in tensors.items()}))
    # The dynamo exporter cannot trace YOLO's anchors at a dynamic image size, and writes source paths into the file.
    axes = {"input": {axis: f"axis{axis}" for axis in ([0, 1, 2] if stem.name == "face" else [0])}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (example,), onnx_path, input_names=["input"], dynamic_axes=axes, dynamo=False)
    _verify_export(onnx_path, network, example)
    return [weights_path, onnx_path]


@torch.no_grad()
def _verify_export(onnx_path: Path, network: nn.Module, example: Tensor) -> None:
    """Compare OpenVINO with torch on random input, because a runtime can miscompile a valid graph."""
    noise = torch.rand(example.shape, generator=torch.Generator().manual_seed(0))
    batch = (noise * (255 if example.dtype == torch.uint8 else 1)).to(example.dtype)
    actual, expected = compile_graph(onnx_path.read_bytes()).run_batch(batch.numpy()), network(batch).numpy()
    if not np.allclose(actual, expected, rtol=EXPORT_TOLERANCE, atol=EXPORT_TOLERANCE):
        raise WinceError(
            "bad_bundle",
            f"{onnx_path.name}: OpenVINO output differs from torch: "
            f"max_abs_error={np.abs(actual - expected).max():.4f}, rtol=atol={EXPORT_TOLERANCE}.",
        )
