"""Bundle identity, manifest validation and format migration."""

import hashlib
import json
import shutil
import subprocess
import sys

import pytest

from support.releases import extract_released_bundle
from wince import Assessor, WinceError
from wince.bundles.bundle import MANIFEST_FILE, Bundle
from wince.bundles.discovery import load_bundle
from wince.runtime.loader import run_smoke_test


@pytest.fixture
def bundle_directory(tmp_path):
    return shutil.copytree(load_bundle("cattle").directory, tmp_path / "bundle")


def load_edited_bundle(directory, edit_fields):
    """Rewrite the manifest in format 3, after `edit_fields` has changed its JSON in place, and load it."""
    fields = Bundle.from_directory(directory).manifest.model_dump(mode="json")
    edit_fields(fields)
    (directory / MANIFEST_FILE).write_text(json.dumps(fields))
    return Bundle.from_directory(directory)


def test_modified_weights_are_rejected(bundle_directory):
    assert sum(file.stat().st_size for file in bundle_directory.iterdir()) < 40e6
    (bundle_directory / "temporal.onnx").write_bytes(b"other")
    with pytest.raises(WinceError, match=r"temporal\.onnx"):
        Assessor(model=bundle_directory)


def test_digest_hashes_stored_bytes_and_survives_zip(bundle_directory):
    stored_bytes = (bundle_directory / MANIFEST_FILE).read_bytes()
    bundle = Bundle.from_directory(bundle_directory)
    unzipped = Bundle.from_zip(bundle.to_zip())
    assert bundle.digest == unzipped.digest == hashlib.sha256(stored_bytes).hexdigest()
    assert (unzipped.directory / MANIFEST_FILE).read_bytes() == stored_bytes
    assert bundle.with_manifest(bundle.manifest.model_copy(update={"version": "other"})).digest != bundle.digest


@pytest.mark.parametrize(
    ("release", "species", "stored_format"), [("0.1.0", "cattle", 1), ("0.2.0", "cattle", 1), ("0.2.0", "sheep", 2)]
)
def test_released_manifests_migrate_without_loss(tmp_path, release, species, stored_format):
    bundle = Bundle.from_directory(extract_released_bundle(release, species, tmp_path))
    stored, migrated = json.loads(bundle.manifest_bytes), bundle.manifest.model_dump(mode="json")
    assert (stored.pop("format"), migrated["format"]) == (stored_format, 3)
    assert stored.pop("keypoints") == bundle.manifest.skeleton.keypoints
    for key, value in stored.items():
        assert value.items() <= migrated[key].items() if isinstance(value, dict) else value == migrated[key]
    assert bundle.manifest.skeleton.required_regions == ["eyes", "ears"]
    assert load_edited_bundle(tmp_path, lambda fields: None).manifest == bundle.manifest
    run_smoke_test(bundle)


@pytest.mark.parametrize(
    ("edit_skeleton", "expected_message"),
    [
        (lambda skeleton: skeleton["keypoints"].append("head_top"), "keypoints lists keypoint 'head_top' more than"),
        (lambda skeleton: skeleton["keypoints"].remove("left_ear_tip"), "flip_pairs refers to keypoint 'left_ear_tip'"),
        (lambda skeleton: skeleton["flip_pairs"].append(["head_top", "head_left"]), "keypoint 'head_left' more than"),
        (lambda skeleton: skeleton["axis"][0].append("horn"), "axis refers to keypoint 'horn'"),
        (lambda skeleton: skeleton["axis"][0].clear(), r"skeleton\.axis\.0"),
        (lambda skeleton: skeleton["midline"].append("horn"), "midline refers to keypoint 'horn'"),
        (
            lambda skeleton: skeleton["regions"]["eyes"]["parts"]["left_eye"]["keypoints"].append("brow"),
            "regions.eyes refers to keypoint 'brow'",
        ),
        (lambda skeleton: skeleton["regions"]["eyes"]["parts"].clear(), r"regions\.eyes\.parts"),
        (lambda skeleton: skeleton["regions"]["eyes"].update(crop_margin=0), r"regions\.eyes\.crop_margin"),
        (lambda skeleton: skeleton["regions"].update({"a/b": skeleton["regions"]["eyes"]}), "a/b"),
        (lambda skeleton: skeleton["regions"].update(overlay=skeleton["regions"]["eyes"]), "reserved name 'overlay'"),
        (lambda skeleton: skeleton["regions"].update(pain_ratio=skeleton["regions"]["eyes"]), "name 'pain_ratio'"),
        (lambda skeleton: [region.update(required=False) for region in skeleton["regions"].values()], "required=true"),
    ],
)
def test_invalid_skeleton_error_names_the_cause(bundle_directory, edit_skeleton, expected_message):
    with pytest.raises(WinceError, match=expected_message) as error_info:
        load_edited_bundle(bundle_directory, lambda fields: edit_skeleton(fields["skeleton"]))
    assert error_info.value.code == "bad_bundle"


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"deciding_regions": ["tail"]}, "deciding_regions refers to region 'tail'"),
        ({"sight": {"judgeable": {"tail": 0.5}}}, "judgeable refers to region 'tail'"),
        ({"deciding_regions": ["eyes"], "cut_offs": {}, "head": None}, "cut_offs has no entry 'eyes'"),
        ({"format": 4}, "format"),
        ({"format": 2}, "keypoints must be a list of names"),
        ({"format": 1, "keypoints": ["nose"]}, "at least 1 item"),
    ],
)
def test_invalid_manifest_error_names_the_cause(bundle_directory, changes, expected_message):
    with pytest.raises(WinceError, match=expected_message):
        load_edited_bundle(bundle_directory, lambda fields: fields.update(changes))


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b"{}"])
def test_malformed_manifest_raises_bad_bundle(tmp_path, content):
    (tmp_path / MANIFEST_FILE).write_bytes(content)
    with pytest.raises(WinceError, match="is not a model bundle"):
        Bundle.from_directory(tmp_path)


def test_smoke_test_rejects_skeleton_that_does_not_match_network(bundle_directory):
    bundle = load_edited_bundle(bundle_directory, lambda fields: fields["skeleton"]["keypoints"].append("horn"))
    with pytest.raises(WinceError, match="predicts 30 keypoints, but the skeleton has 31"):
        run_smoke_test(bundle)


@pytest.mark.parametrize(
    ("modules", "forbidden_modules"),
    [
        ("wince.bundles.discovery, wince.schemas.record, wince.schemas.messages", {"numpy", "av", "cv2"}),
        ("wince.tasks.facial_pain.pipeline, wince.runtime.loader", {"av", "pillow_heif", "torch"}),
    ],
)
def test_import_does_not_load_heavy_dependencies(modules, forbidden_modules):
    script = f"import sys, {modules}; print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not forbidden_modules & set(process.stdout.split())
