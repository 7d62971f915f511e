"""Data directories written by each release must open without loss. test_result_contract.py runs their bundles."""

import json
import shutil
import tarfile
from importlib.metadata import version

import pytest

from support.commands import run_wince
from support.paths import REPOSITORY_ROOT
from support.polling import wait_until
from support.server import Server
from support.snapshots import find_differences, summarise_response
from wince.bundles.discovery import MODEL_STORE, list_bundles
from wince.bundles.migration import migrate_manifest
from wince.schemas.manifest import Manifest
from wince_api.registry.policy import BundleMetrics
from wince_api.registry.service import ModelRegistry

FIXTURE_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures"
ARCHIVE_PATHS = sorted(FIXTURE_DIRECTORY.glob("*.tar.xz"))
ARCHIVES_WITHOUT_PROMOTIONS = {"data-0.1.0.tar.xz", "data-0.2.0.tar.xz"}


def extract_fixture(archive_path, output_directory):
    """Return the data directory, and the responses that the release gave."""
    with tarfile.open(archive_path) as archive:
        archive.extractall(output_directory, filter="data")
    return output_directory / "data", json.loads((output_directory / "data/expected.json").read_text())


@pytest.fixture(scope="module")
def fast_model_directory(tmp_path_factory):
    """The shipped bundles with a smaller detector input, because the archives' waiting clips were made to be slow."""
    directory = shutil.copytree(MODEL_STORE, tmp_path_factory.mktemp("models"), dirs_exist_ok=True)
    for path in directory.glob("*/manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"face_px": 64}))
    return directory


def assert_promotions_survive(server, expected, photo):
    def get_model_name(species):
        return server.upload(photo, expected["key"], species=species).json()["result"]["model"]["name"]

    def get_rescore():
        return server.list_items(f"{expected['rescoring']}/results", expected["key"])[1]

    assert [get_model_name("cattle"), get_model_name("sheep")] == ["farm-cattle", "farm-sheep"]
    wait_until(lambda: get_rescore()["status"] != "queued")
    assert (get_rescore()["status"], get_rescore()["model_name"]) == ("done", "farm-cattle")
    assert run_wince("bundle", "rollback", "--species", "sheep", "--data-dir", server.data_dir).returncode == 0
    assert get_model_name("sheep") == "sheep"

    # The stored digest of the active bundle was computed from the release's serialisation of its manifest.
    registry = ModelRegistry(server.sessions, server.store, list_bundles())
    active = registry.load_active_bundle("cattle")
    assert active.digest in [promotion.digest for promotion in registry.list_promotions()]
    successor = active.with_manifest(active.manifest.model_copy(update={"name": "successor"}))
    registry.promote_bundle(successor, lambda *_: [BundleMetrics(0.9, 0.9, 0)] * 2)
    assert get_model_name("cattle") == "successor"


@pytest.mark.parametrize("archive_path", ARCHIVE_PATHS, ids=lambda path: path.name)
def test_released_data_directory_opens_without_loss(archive_path, fast_model_directory, tmp_path, photo):
    data_directory, expected = extract_fixture(archive_path, tmp_path)
    with Server(data_directory, WINCE_MODEL=str(fast_model_directory)) as server:
        responses = {url: summarise_response(server.get(url, expected["key"])) for url in expected["answers"]}
        assert find_differences(responses, expected["answers"]) == []
        statuses = [server.get(url, expected["key"], wait=100).json()["status"] for url in expected["waiting"]]
        assert statuses == ["done", "done"]
        assert server.upload(photo, expected["key"], animal="0042").status_code == 201
        if archive_path.name not in ARCHIVES_WITHOUT_PROMOTIONS:
            assert_promotions_survive(server, expected, photo)


@pytest.mark.parametrize("archive_path", ARCHIVE_PATHS, ids=lambda path: path.name)
def test_released_manifests_migrate_without_loss(archive_path, tmp_path):
    data_directory, _ = extract_fixture(archive_path, tmp_path)
    for path in data_directory.glob("manifest-*.json"):
        stored = json.loads(path.read_text())
        migrated = Manifest.model_validate(migrate_manifest(stored)).model_dump(mode="json")
        moved_fields = {"format": stored["format"], "keypoints": migrated["skeleton"]["keypoints"]}
        assert find_differences(migrated | moved_fields, stored) == []


def test_current_version_has_a_fixture():
    assert (FIXTURE_DIRECTORY / f"data-{version('wince')}.tar.xz").exists()
