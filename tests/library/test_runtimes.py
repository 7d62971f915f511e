"""Agreement of the torch and OpenVINO backends, and concurrent use of one model."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from support.commands import run_wince
from support.polling import wait_until
from wince import Assessor, WinceError
from wince.bundles.discovery import load_bundle
from wince.runtime.batching import DynamicBatcher
from wince.runtime.loader import load_sessions

BUNDLE = load_bundle("cattle")


@pytest.fixture(scope="module", params=["torch", "cuda"])
def torch_assessor(request, torch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return Assessor(runtime=request.param)


def test_safetensors_and_onnx_outputs_agree(torch):
    from wince.runtime.torch_backend import build_sessions
    from wince.runtime.torch_device import TorchDevice

    random, exported = np.random.default_rng(0), load_sessions(BUNDLE, "openvino")["all"]
    manifest = BUNDLE.manifest
    window_shape = (manifest.window_length, len(manifest.skeleton.regions), manifest.embedding_size)
    batches = {
        "face": random.integers(0, 256, (1, 256, 448, 3), np.uint8),
        "encoder": random.integers(0, 256, (7, manifest.crop_px, manifest.crop_px, 3), np.uint8),
        "temporal": random.random((3, *window_shape), np.float32),
    }
    sessions = build_sessions(BUNDLE, TorchDevice(torch.device("cpu")), use_float16=False)
    for (name, batch), session in zip(batches.items(), sessions, strict=True):
        np.testing.assert_allclose(
            getattr(exported, name).run_batch(batch), session.run_batch(batch), atol=0.01, err_msg=name
        )


def test_torch_and_openvino_results_agree(torch_assessor, assessor, negative_photo, positive_photo, negative_clip):
    for path in (negative_photo, positive_photo, negative_clip):
        actual, expected = torch_assessor.assess(path).result, assessor.assess(path).result
        assert (actual.verdict, actual.frames_scored) == (expected.verdict, expected.frames_scored)
        assert actual.score == pytest.approx(expected.score, abs=0.03)


def test_float16_preserves_result(torch, assessor, positive_photo, monkeypatch):
    """Uses float16 on the CPU, so that it runs without a GPU."""
    from wince.runtime import torch_backend

    build = torch_backend.build_sessions
    monkeypatch.setattr(
        torch_backend, "build_sessions", lambda bundle, device, use_float16: build(bundle, device, True)
    )
    half, full = Assessor(runtime="torch").assess(positive_photo).result, assessor.assess(positive_photo).result
    assert (half.verdict, half.score) == (full.verdict, pytest.approx(full.score, abs=0.03))
    assert half.face.box == pytest.approx(full.face.box, abs=3)


def test_missing_gpu_is_reported(torch, photo):
    process = run_wince("assess", photo, "--runtime", "cuda", CUDA_VISIBLE_DEVICES="")
    assert (process.returncode, "needs a GPU that is not there" in process.stderr, process.stdout) == (2, True, "")


def test_unknown_runtime_is_rejected():
    with pytest.raises(WinceError, match="Choose openvino"):
        Assessor(runtime="gpu")


def test_queued_inputs_of_equal_shape_are_batched():
    batch_shapes, release = [], threading.Event()

    def run_batch(batch):
        batch_shapes.append(batch.shape)
        release.wait(30)
        return batch * 2

    batcher, batches = (
        DynamicBatcher(SimpleNamespace(run_batch=run_batch)),
        [np.full(shape, n) for n, shape in enumerate([(1, 2), (2, 2), (3, 2), (1, 5)])],
    )
    with ThreadPoolExecutor(4) as threads:
        first = threads.submit(batcher.run_batch, batches[0])
        wait_until(lambda: batch_shapes)
        others = [threads.submit(batcher.run_batch, batch) for batch in batches[1:]]
        wait_until(lambda: len(batcher._queue) == 3)
        release.set()
    assert [call.result().tolist() for call in (first, *others)] == [(batch * 2).tolist() for batch in batches]
    assert sorted(batch_shapes) == [(1, 2), (1, 5), (5, 2)]


def test_concurrent_assessments_match_sequential_ones(assessor, negative_clip, positive_photo, public_data):
    paths = [negative_clip, public_data / "cattle/clips/red-cow-chewing.mp4", positive_photo, negative_clip]
    sequential = [assessor.assess(path).result for path in paths]
    with ThreadPoolExecutor(4) as threads:
        concurrent = [assessment.result for assessment in threads.map(assessor.assess, paths)]
    assert [(result.verdict, result.frames_scored) for result in concurrent] == [
        (result.verdict, result.frames_scored) for result in sequential
    ]
    assert [result.score for result in concurrent] == pytest.approx([result.score for result in sequential], abs=0.01)


CONCURRENT_FIRST_INFERENCE = """
import sys, threading
import numpy as np
from wince.bundles.discovery import load_bundle
from wince.runtime.openvino_backend import compile_graph

bundle = load_bundle("cattle")
manifest, barrier = bundle.manifest, threading.Barrier(4)
windows = np.zeros((1, manifest.window_length, len(manifest.skeleton.regions), manifest.embedding_size), np.float32)
sessions = [compile_graph(bundle.read_file("temporal.onnx")) for _ in range(barrier.parties)]
for session in sessions:
    session._compiled_model
sys.setswitchinterval(1e-6)
threads = [threading.Thread(target=lambda s=s: (barrier.wait(), s.run_batch(windows))) for s in sessions]
for thread in threads:
    thread.start()
"""


def test_concurrent_first_inferences_do_not_deadlock():
    """The race can occur only once in a process, so each attempt starts a new one."""
    for _ in range(4):
        process = subprocess.run([sys.executable, "-c", CONCURRENT_FIRST_INFERENCE], capture_output=True, timeout=60)
        assert (process.returncode, process.stderr) == (0, b"")
