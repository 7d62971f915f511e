"""A failed operation stops its decoding and tracking threads, even while the caller holds the exception."""

import threading

import numpy as np
import pytest

from support.media import write_clip
from wince.overlay.video import render_clip
from wince.pose.detector import FaceDetector
from wince.runtime.session import DeviceError


@pytest.fixture(scope="module")
def blank_clip(tmp_path_factory):
    """It has more frames than the prefetch queues hold."""
    return write_clip(tmp_path_factory.mktemp("clips") / "blank.mp4", [np.full((64, 64, 3), 128, np.uint8)] * 60)


def raise_device_error(*arguments, **keywords):
    raise DeviceError("Injected failure")


def assert_threads_stop(operation):
    initial_threads = set(threading.enumerate())
    with pytest.raises(DeviceError) as error_info:
        operation()
    assert set(threading.enumerate()) <= initial_threads
    assert error_info.match("Injected failure")


def test_progress_error_stops_assessment_threads(assessor, blank_clip):
    assert_threads_stop(lambda: assessor.assess(blank_clip, raise_device_error))


def test_tracker_error_stops_decoder_thread(assessor, blank_clip, monkeypatch):
    monkeypatch.setattr(FaceDetector, "detect_faces", raise_device_error)
    assert_threads_stop(lambda: assessor.assess(blank_clip))


def test_progress_error_stops_overlay_decoder_thread(assessor, blank_clip, tmp_path):
    track = assessor.assess(blank_clip).track
    assert_threads_stop(lambda: render_clip(blank_clip, track, tmp_path / "overlay.mp4", raise_device_error))
