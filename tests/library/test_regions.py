"""Regions by name: skeletons other than the standard one, and data that was stored without region names."""

import csv
import io

import pytest
from PIL import Image

from wince import Assessor, Result
from wince.bundles.discovery import load_bundle
from wince.media.loader import open_media
from wince.overlay.video import render_clip
from wince.runtime.loader import load_sessions
from wince.runtime.session import NetworkSessions
from wince.schemas.manifest import CutOff, Manifest, build_cut_off_key, list_region_subsets
from wince.schemas.messages import convert_to_message, convert_to_model
from wince.schemas.result import LiveScore, Moment, Track
from wince.tabular.writer import RESULT_COLUMNS, build_result_row, write_table
from wince.tasks.facial_pain.live_state import LiveState
from wince.v1 import result_pb2, service_pb2

REGION_PARTS = {
    "brow": [["head_right", "head_top", "head_left"]],
    "lids": [["right_eye_top", "right_eye_bottom"], ["left_eye_top", "left_eye_bottom"]],
    "ears": [["right_ear_top", "right_ear_tip"], ["left_ear_top", "left_ear_tip"]],
    "lip": [["muzzle_top_right"], ["muzzle_top_middle"], ["muzzle_top_left"]],
}


def create_manifest(region_names, recipe):
    """Return a manifest of the cattle keypoints with the regions `region_names`, and other input sizes."""
    fields = load_bundle("cattle").manifest.model_dump()
    fields["skeleton"]["regions"] = {
        name: {
            "parts": {
                f"{name}_{index}": {"keypoints": keypoints, "mirrored": index == 1}
                for index, keypoints in enumerate(REGION_PARTS[name])
            },
            "crop_margin": 1.5,
            "min_crop_size": 0.3,
            "required": name == "lids",
        }
        for name in region_names
    }
    cut_offs = {build_cut_off_key(subset): CutOff(at=9, slope=1) for subset in list_region_subsets(region_names)}
    classifier = recipe and {"recipe": recipe, "kinds": ["photo", "clip"], "calm_below": 0.4, "pain_above": 0.5}
    return Manifest.model_validate(
        fields
        | {"crop_px": 32, "window": 3, "embedding_size": 8, "feature_count": 328, "head": classifier}
        | {"cut_offs": cut_offs, "deciding_regions": region_names, "basis": "facial_signs"}
        | {"sight": {"judgeable": dict.fromkeys(region_names, 0.0)}}
    )


@pytest.fixture
def create_assessor(torch, monkeypatch):
    """Return a factory of assessors with the shipped face network, and untrained networks sized by the manifest."""
    from wince.networks.signs import RegionEncoderNetwork
    from wince.runtime.torch_backend import build_module
    from wince.runtime.torch_device import TorchDevice
    from wince.runtime.torch_session import TorchSession

    def create_untrained_assessor(manifest):
        bundle = load_bundle("cattle")
        torch.manual_seed(0)
        encoder = RegionEncoderNetwork(manifest.crop_px, len(manifest.skeleton.regions), manifest.embedding_size)
        modules = [encoder, *(build_module(manifest, name) for name in manifest.network_names[2:])]
        sessions = NetworkSessions(
            load_sessions(bundle, "openvino")["all"].face,
            *(TorchSession(module.eval(), TorchDevice(torch.device("cpu")), False) for module in modules),
        )
        monkeypatch.setattr("wince.assessor.load_sessions", lambda *_: {"all": sessions, "half": sessions})
        return Assessor(model=bundle.with_manifest(manifest))

    return create_untrained_assessor


@pytest.mark.parametrize("recipe", [None, "default", "paper"])
@pytest.mark.parametrize("region_names", [["lids"], list(REGION_PARTS)])
def test_photo_evidence_follows_skeleton(create_assessor, negative_photo, region_names, recipe):
    assessor = create_assessor(create_manifest(region_names, recipe))
    assessment = assessor.assess(negative_photo)
    result, [moment] = assessment.result, assessment.result.timeline
    assert list(result.regions) == list(moment.regions) == list(assessment.track.region_keypoints) == region_names
    assert (moment.eyes, moment.ears, moment.muzzle) == (None, moment.regions.get("ears"), None)
    assert [len(region.boxes) for region in result.regions.values()] == [len(REGION_PARTS[n]) for n in region_names]
    assert result.score is not None
    assert [reason.code for reason in result.reasons] in ([], ["borderline"])
    assert convert_to_model(convert_to_message(result, result_pb2.Result), Result) == result
    assert Image.open(io.BytesIO(assessment.overlay_jpeg())).width >= 720

    region_jpeg = assessment.region_jpegs()[region_names[-1]]
    heat_jpeg = assessor.heat_jpeg(result, region_names[-1], region_jpeg)
    assert Image.open(io.BytesIO(heat_jpeg)).size == Image.open(io.BytesIO(region_jpeg)).size
    with pytest.raises(ValueError, match="region='eyes'"):
        assessor.heat_jpeg(result, "eyes", region_jpeg)

    live_score = assessor.score_live_frame(open_media(negative_photo).frame, LiveState())
    assert list(live_score.regions) == region_names
    assert convert_to_model(convert_to_message(live_score, service_pb2.LiveScore), LiveScore) == live_score


def test_clip_with_four_regions_has_overlay_and_table_columns(create_assessor, negative_clip, tmp_path):
    assessment = create_assessor(create_manifest(list(REGION_PARTS), None)).assess(negative_clip)
    assert assessment.result.frames_scored == 90
    assert all(list(frame.regions) == list(REGION_PARTS) for frame in assessment.track.frames)
    render_clip(negative_clip, Track.model_validate_json(assessment.track.model_dump_json()), tmp_path / "overlay.mp4")
    assert open_media(tmp_path / "overlay.mp4").frame_count == 90

    write_table(tmp_path / "results.csv", RESULT_COLUMNS, [build_result_row(assessment.result)])
    [row] = csv.DictReader((tmp_path / "results.csv").read_text("utf-8-sig").splitlines())
    assert list(row) == [*RESULT_COLUMNS, "brow", "lids", "lip"]
    assert float(row["lip"]) == assessment.result.regions["lip"].score


def test_scores_stored_without_regions_are_filled_from_standard_fields():
    stored_fields = {"time_s": 1.0, "score": 0.2, "eyes": 0.0, "ears": None, "muzzle": 0.3}
    assert Moment.model_validate(stored_fields).regions == {"eyes": 0.0, "muzzle": 0.3}
    assert convert_to_model(result_pb2.Moment(**stored_fields), Moment).regions == {"eyes": 0.0, "muzzle": 0.3}


def test_track_stored_without_regions_is_filled_from_keypoint_names(assessor, negative_photo):
    track = assessor.assess(negative_photo).track
    stored_json = track.model_dump_json(exclude={"region_keypoints": True, "frames": {"__all__": {"regions"}}})
    assert "region_keypoints" not in stored_json
    assert Track.model_validate_json(stored_json) == track
