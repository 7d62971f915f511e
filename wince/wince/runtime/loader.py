"""Selection of an inference backend by name."""

import re

import numpy as np

from wince.bundles.bundle import Bundle
from wince.errors import WinceError
from wince.runtime.session import CoreAllocation, NetworkSessions
from wince.schemas.skeleton import FaceClass


def load_sessions(bundle: Bundle, runtime: str) -> dict[CoreAllocation, NetworkSessions]:
    """Load the networks of `bundle`, or raise `WinceError`.

    `runtime` is `openvino`, `torch` (on a GPU if there is one), or `cuda` or `cuda:N` (torch, and a GPU is required).
    """
    if runtime == "openvino":
        from wince.runtime.openvino_backend import compile_sessions

        return compile_sessions(bundle)
    if not re.fullmatch(r"torch|cuda(:\d+)?", runtime):
        raise WinceError("bad_runtime", f"There is no runtime {runtime!r}. Choose openvino, torch or cuda.")
    try:
        from wince.runtime.torch_backend import create_sessions
        from wince.runtime.torch_device import select_device
    except ModuleNotFoundError as error:
        raise WinceError(
            "bad_runtime", f"The {runtime} runtime needs {error.name}. Install Wince with its `torch` extra."
        ) from error
    sessions = create_sessions(bundle, select_device(runtime))
    return {"all": sessions, "half": sessions}


def run_smoke_test(bundle: Bundle) -> None:
    """Run the networks of `bundle` once with OpenVINO. Raises `WinceError` if they fail or do not fit the manifest."""
    manifest, sessions = bundle.manifest, load_sessions(bundle, "openvino")["all"]
    region_count, keypoint_count = len(manifest.skeleton.regions), len(manifest.skeleton.keypoints)
    try:
        anchors = sessions.face.run_batch(np.zeros((1, manifest.face_px, manifest.face_px, 3), np.uint8))
        if (actual_count := (anchors.shape[-1] - 4 - len(FaceClass)) // 3) != keypoint_count:
            raise RuntimeError(f"face.onnx predicts {actual_count} keypoints, but the skeleton has {keypoint_count}")
        encoded = sessions.encoder.run_batch(np.zeros((1, manifest.crop_px, manifest.crop_px, 3), np.uint8))
        # The classifier takes the features and a sign. One clarity value is kept to make up that width.
        windows = np.tile(encoded[:, None, None, region_count - 1 :], (1, manifest.window_length, region_count, 1))
        sessions.temporal.run_batch(np.ascontiguousarray(windows[..., : manifest.embedding_size]))
        if sessions.classifier and not sessions.paper_encoder:
            sessions.classifier.run_batch(windows)
    except RuntimeError as error:
        raise WinceError("bad_bundle", f"The networks of {manifest.name} do not run: {error}") from error
