"""Serialisation of a live stream's state."""

from dataclasses import replace

import numpy as np
import pytest

from wince import Assessor
from wince.media.loader import open_media
from wince.tasks.facial_pain.live_state import LiveState


@pytest.mark.parametrize(
    ("species", "photo_name"), [("cattle", "cattle/head-masks/0161.jpg"), ("sheep", "sheep/faces/0001.jpg")]
)
def test_serialised_state_gives_same_scores_and_has_bounded_size(public_data, species, photo_name):
    assessor, photo = Assessor(species), open_media(public_data / photo_name)
    state, content, sizes = LiveState(), None, []
    for index in range(2 * assessor.manifest.window_length):
        frame, restored_state = replace(photo.frame, time_s=index / 30), LiveState.from_bytes(content)
        live_score = assessor.score_live_frame(frame, state)
        assert assessor.score_live_frame(frame, restored_state) == live_score
        assert live_score.regions["eyes"] == live_score.eyes
        sizes.append(len(content := restored_state.to_bytes()))
    assert content == state.to_bytes()
    assert sizes[-1] < 1.05 * sizes[assessor.manifest.window_length]


def test_earlier_timestamp_resets_state(assessor, negative_photo):
    frame, state, new_state = open_media(negative_photo).frame, LiveState(), LiveState()
    assessor.score_live_frame(replace(frame, time_s=9.0), state)
    assert assessor.score_live_frame(frame, state) == assessor.score_live_frame(frame, new_state)
    assert state.to_bytes() == new_state.to_bytes()


def test_bundle_change_resets_state(assessor, negative_photo):
    frame, state, new_state = open_media(negative_photo).frame, LiveState(), LiveState()
    state.begin_frame(0.0, {"encoder.onnx": "hash of another bundle's encoder"})
    state.embedding_history[0] = [(0.0, 0, np.zeros(assessor.manifest.embedding_size + 1, np.float32))]
    assert assessor.score_live_frame(frame, state) == assessor.score_live_frame(frame, new_state)
    assert state.to_bytes() == new_state.to_bytes()


def test_new_state_round_trips():
    assert LiveState.from_bytes(LiveState().to_bytes()) == LiveState.from_bytes(b"") == LiveState()


@pytest.mark.parametrize(
    "content",
    [
        b"\x80\x04not json",
        b'{"unknown": 1}',
        b'{"embedding_history": {"0": [[0, 0, {"dtype": "O", "shape": [1], "data": "AAAAAAAAAAA="}]]}}',
        b'{"embedding_history": {"0": [[0, 0, {"dtype": "<f4", "shape": [9], "data": "AAAAAA=="}]]}}',
    ],
)
def test_invalid_bytes_raise_value_error(content):
    with pytest.raises(ValueError, match="LiveState"):
        LiveState.from_bytes(content)
