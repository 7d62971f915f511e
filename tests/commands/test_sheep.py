"""The sheep bundle, which has a learned classifier, through every interface."""

import json
import shutil
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest

from support.commands import run_wince
from support.media import write_jittered_clip
from support.polling import wait_until
from support.server import Server, parse_problem_response
from wince import Assessor
from wince.bundles.discovery import list_bundles, load_bundle
from wince.client import File
from wince_api.assessments.intake import enqueue_assessment
from wince_api.database import tables
from wince_api.jobs.queues import JobQueue
from wince_api.registry.policy import BundleMetrics
from wince_api.registry.service import ModelRegistry


@pytest.fixture(scope="module")
def negative_sheep_photo(public_data):
    return public_data / "sheep/faces/0010.jpg"


@pytest.fixture(scope="module")
def positive_sheep_photo(public_data):
    return public_data / "sheep/faces/0029.jpg"


def test_all_interfaces_give_the_same_result(server, farm, negative_sheep_photo, positive_sheep_photo):
    lines = run_wince(
        "assess", negative_sheep_photo, positive_sheep_photo, "--species", "sheep", "--json"
    ).stdout.splitlines()
    for path, verdict, line in zip(
        (negative_sheep_photo, positive_sheep_photo), ("no_pain_signs", "pain_signs"), lines, strict=True
    ):
        with server.create_client(farm.farmer) as client:
            grpc_result = client.assess(File(path, species="sheep")).result.model_dump(mode="json")
            [live] = client.score_live_frames([(0, path.read_bytes())], "sheep")
        rest_result = server.upload(path, farm.farmer, species="Sheep").json()["result"]
        for result in (json.loads(line), grpc_result, rest_result):
            assert (result["verdict"], result["model"]["name"]) == (verdict, "sheep")
            assert result["score"] == pytest.approx(rest_result["score"], abs=0.01)
            assert None not in [region["score"] for region in result["regions"].values()]
        assert (live.score > 0.5) == (verdict == "pain_signs")


def test_sheep_clips_get_verdicts_and_a_cow_is_rejected(
    negative_sheep_photo, positive_sheep_photo, negative_photo, tmp_path
):
    sheep = Assessor("sheep")
    assert (
        sheep.assess(write_jittered_clip(tmp_path / "a.mp4", [(negative_sheep_photo, 2)])).result.verdict
        == "no_pain_signs"
    )
    assert (
        sheep.assess(write_jittered_clip(tmp_path / "b.mp4", [(positive_sheep_photo, 2)])).result.verdict
        == "pain_signs"
    )
    assert sheep.assess(negative_photo).result.reasons[0].code == "other_species"


def test_heat_map_peaks_on_the_eye(assessor, positive_photo):
    assessment = assessor.assess(positive_photo)
    heat = assessor.heat_jpeg(assessment.result, "eyes", assessment.region_jpegs()["eyes"])
    blue, _, red = cv2.split(cv2.imdecode(np.frombuffer(heat, np.uint8), cv2.IMREAD_COLOR).astype(int))
    peak = np.unravel_index((red - blue).argmax(), red.shape)
    assert (red - blue).max() > 100
    assert np.abs(np.array(peak) % 224 - 112).max() < 50


def test_promoted_bundle_reaches_handler_without_restart(create_installation, negative_sheep_photo, tmp_path):
    settings, shipped = create_installation(), load_bundle("sheep", None)
    renamed = shipped.with_manifest(shipped.manifest.model_copy(update={"name": "ours"}))
    with Server(tmp_path / "data", **settings) as server:
        first = server.upload(negative_sheep_photo, species="sheep").headers["location"]
        ModelRegistry(server.sessions, server.store, list_bundles()).promote_bundle(
            renamed, lambda *_: [BundleMetrics(0.9, 0.9, 0)] * 2
        )
        second = server.upload(negative_sheep_photo, species="sheep")
        assert second.json()["result"]["model"]["name"] == "ours"
        options = "--species", "sheep", "--data-dir", server.data_dir
        process = run_wince("bundle", "rescore", "--since", f"{datetime.now(UTC).year - 1}-01-01", *options, **settings)
        assert process.stdout.startswith("1 "), process.stderr
        wait_until(lambda: server.list_items(f"{first}/results")[1]["status"] == "done")
        assert run_wince("bundle", "rollback", *options, **settings).stdout == "sheep 2 now scores sheep.\n"
        assert server.upload(negative_sheep_photo, species="sheep").json()["result"]["model"]["name"] == "sheep"
        assert server.get(f"{second.headers['location']}/heat/ears.jpg").headers["content-type"] == "image/jpeg"
        assert parse_problem_response(server.get(f"{first}/heat/tail.jpg")) == (422, "invalid_request")


def test_queued_upload_fails_if_its_species_has_no_model(server, farm, photo):
    assessment_id = server.upload(photo, farm.farmer).json()["id"]
    server.update_row(tables.Assessment, assessment_id, species="goat", status="queued", result=None)
    with server.sessions.begin() as session:
        enqueue_assessment(
            session, JobQueue(server.engine), session.get(tables.Assessment, assessment_id), is_backlog=False
        )
    assert (
        server.get(f"/v1/assessments/{assessment_id}", farm.farmer, wait=60).json()["error"]["code"]
        == "unknown_species"
    )


def test_verify_reports_modified_file(tmp_path):
    assert run_wince("bundle", "verify").stdout.count("is whole") == 2
    (shutil.copytree(load_bundle("sheep", None).directory, tmp_path / "b") / "head.safetensors").write_bytes(b"x")
    process = run_wince("bundle", "verify", tmp_path / "b")
    assert (process.returncode, "head.safetensors is not the file" in process.stderr) == (2, True)
