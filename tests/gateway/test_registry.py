"""The promotion policy, and serving a promoted bundle."""

import csv
import io
import json
import re
import tarfile
import zipfile

import pytest

from support.paths import REPOSITORY_ROOT
from support.server import parse_problem_response
from wince.bundles.bundle import MANIFEST_FILE, Bundle
from wince.bundles.discovery import list_bundles, load_bundle
from wince.schemas.manifest import Evaluation, Manifest
from wince_api.common.errors import ApiError
from wince_api.registry.policy import BundleMetrics, RegressionError
from wince_api.registry.service import ModelRegistry
from wince_api.settings import load_settings
from wince_api.storage.installation import open_storage

ACTIVE_METRICS = BundleMetrics(auc=0.8, balanced_accuracy=0.7, false_negative_rate=0.1)


def compare_as_equal(candidate, active):
    return ACTIVE_METRICS, ACTIVE_METRICS


def copy_bundle(bundle, **manifest_fields):
    return bundle.with_manifest(bundle.manifest.model_copy(update=manifest_fields))


def build_evaluation(auc_low):
    return Evaluation(pain_animals=9, calm_animals=9, all_examined=False, unflagged_animals=0, auc=0.8, auc_low=auc_low)


def open_registry(data_directory):
    storage = open_storage(load_settings(data_dir=data_directory))
    return ModelRegistry(storage.session_factory, storage.store, list_bundles())


@pytest.fixture
def registry(tmp_path):
    return open_registry(tmp_path)


@pytest.fixture(scope="module")
def shipped():
    return load_bundle("cattle")


@pytest.mark.parametrize(
    ("metrics", "expected_message"),
    [
        (BundleMetrics(0.79, 0.9, 0.0), "its AUC is lower"),
        (BundleMetrics(0.9, 0.69, 0.0), "its balanced accuracy is lower"),
        (BundleMetrics(0.9, 0.9, 0.16), "its false negative rate is higher"),
    ],
)
def test_regression_is_rejected(registry, shipped, metrics, expected_message):
    with pytest.raises(RegressionError, match=expected_message):
        registry.promote_bundle(copy_bundle(shipped, name="candidate"), lambda *_: (metrics, ACTIVE_METRICS))
    assert registry.list_promotions() == []


def test_false_negative_rate_may_rise_within_the_tolerance(registry, shipped):
    metrics = BundleMetrics(auc=0.8, balanced_accuracy=0.7, false_negative_rate=0.14)
    registry.promote_bundle(copy_bundle(shipped, name="candidate"), lambda *_: (metrics, ACTIVE_METRICS))
    assert registry.get_active_model("cattle").name == "candidate"


@pytest.mark.parametrize(
    ("manifest_fields", "compare_bundles", "expected_message"),
    [
        ({}, compare_as_equal, "already the current bundle"),
        ({"name": "candidate"}, None, "--dataset is required"),
        ({"credits": ["changed"]}, compare_as_equal, "already name another bundle"),
        ({"name": "yak", "species": "yak", "evaluation": None}, None, "must beat chance"),
        ({"name": "yak", "species": "yak", "evaluation": build_evaluation(auc_low=0.5)}, None, "must beat chance"),
    ],
)
def test_invalid_promotion_is_rejected(registry, shipped, manifest_fields, compare_bundles, expected_message):
    with pytest.raises(ApiError, match=expected_message):
        registry.promote_bundle(copy_bundle(shipped, **manifest_fields), compare_bundles)
    assert registry.list_promotions() == []


def test_promotion_fails_if_another_commits_during_the_comparison(registry, shipped):
    def promote_concurrently(candidate, active):
        registry.promote_bundle(copy_bundle(shipped, name="faster"), compare_as_equal)
        return compare_as_equal(candidate, active)

    with pytest.raises(ApiError, match="promoted meanwhile"):
        registry.promote_bundle(copy_bundle(shipped, name="slower"), promote_concurrently)
    assert registry.get_active_model("cattle").name == "faster"


def test_promotion_by_release_0_2_0_can_be_replaced_rolled_back_and_repeated(shipped, tmp_path):
    with tarfile.open(REPOSITORY_ROOT / "tests/fixtures/data-0.2.0-promoted.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    registry = open_registry(tmp_path / "data")
    old_model = registry.get_active_model("cattle")
    # The directory that 0.2.0 promoted had an indented manifest, whose digest now differs from the stored one.
    zipfile.ZipFile(old_model.bundle_reference.source).extractall(source_directory := tmp_path / "source")
    manifest_path = source_directory / MANIFEST_FILE
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()), indent=1))
    source_bundle = Bundle.from_directory(source_directory)
    assert source_bundle.digest != old_model.bundle_reference.digest

    with pytest.raises(ApiError, match="already the current bundle"):
        registry.promote_bundle(source_bundle, compare_as_equal)
    with pytest.raises(ApiError, match="already name another bundle"):
        registry.promote_bundle(copy_bundle(source_bundle, credits=["changed"]), compare_as_equal)
    registry.promote_bundle(copy_bundle(shipped, name="replacement"), compare_as_equal)
    assert registry.get_active_model("cattle").name == "replacement"
    registry.roll_back_promotion("cattle")
    assert registry.get_active_model("cattle") == old_model
    registry.roll_back_promotion("cattle")
    assert registry.load_active_bundle("cattle").digest == shipped.digest
    registry.promote_bundle(source_bundle, compare_as_equal)
    assert registry.get_active_model("cattle").name == old_model.name


def test_bundle_with_other_region_names_is_served_and_exported(server, farm, shipped, negative_photo):
    new_names = {"eyes": "orbits", "ears": "pinnae", "muzzle": "snout"}
    manifest_json = shipped.manifest.model_copy(update={"figures": {}}).model_dump_json()
    manifest_json = re.sub(r'(?<=["+])(eyes|ears|muzzle)(?=["+])', lambda match: new_names[match[0]], manifest_json)
    bundle = shipped.with_manifest(Manifest.model_validate_json(manifest_json))
    registry = ModelRegistry(server.sessions, server.store, list_bundles())
    registry.promote_bundle(copy_bundle(bundle, name="bison", species="bison", evaluation=build_evaluation(0.6)))
    try:
        response = server.upload(negative_photo, farm.farmer, species="bison")
    finally:
        registry.roll_back_promotion("bison")
    path, regions = response.headers["location"], response.json()["result"]["regions"]

    assert list(regions) == list(new_names.values())
    links = server.request("POST", f"{path}/links", farm.farmer).json()["links"]
    for kind in ("regions", "heat"):
        assert server.request_anonymously(links[f"{kind}/orbits.jpg"]).headers["content-type"] == "image/jpeg"
        assert parse_problem_response(server.get(f"{path}/{kind}/eyes.jpg", farm.farmer)) == (422, "invalid_request")
    assert list(server.get(f"{path}/scores", farm.farmer).json()["model"]["regions"]) == list(regions)

    cattle_regions = server.upload(negative_photo, farm.farmer).json()["result"]["regions"]
    csv_text = server.get("/v1/exports/assessments.csv", farm.farmer).content.decode("utf-8-sig")
    cattle_row, bison_row = csv.DictReader(io.StringIO(csv_text))
    assert (cattle_row["eyes"], cattle_row["orbits"]) == (str(cattle_regions["eyes"]["score"]), "")
    assert (bison_row["eyes"], bison_row["orbits"]) == ("", str(regions["orbits"]["score"]))
