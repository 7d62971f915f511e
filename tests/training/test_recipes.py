"""`wince train bundle`, and the shipped bundles that it built."""

import csv
import json
import shutil
from contextlib import chdir

import pytest

from support.datasets import run_checked
from support.server import Server
from wince.bundles.bundle import Bundle
from wince_training.labels.images import LABEL_DIRECTORY

FOUR_REGION_RECIPE = """
species = "yak"
version = "1"
kinds = ["dairy", "beef", "zebu"]
label_directory = "labels"
face_px = 96
crop_px = 32
teacher_model = "vit_small_patch14_dinov2.lvd142m"

[schedules]
pose = { step_count = 2, batch_size = 4, learning_rate = 1e-3 }
pose_tuning = { step_count = 1, batch_size = 4, learning_rate = 1e-3 }
encoder = { step_count = 2, batch_size = 4, learning_rate = 1e-3 }
encoder_tuning = { step_count = 1, batch_size = 4, learning_rate = 1e-3 }
temporal = { step_count = 2, batch_size = 4, learning_rate = 1e-3 }

[observations]
frames = "cattle/bulls/labels.csv"
scores = "scores/bulls.csv"
action_units = { eyes = ["orbital_tightening"], brow = ["tension_above_eyes"], lip = ["lip_jaw_profile"] }
folds = [["3"], ["22"]]

[skeleton]
keypoints = ["right_eye_top", "left_eye_top", "right_ear_tip", "left_ear_tip", "head_top", "muzzle_top_middle"]
flip_pairs = [["right_eye_top", "left_eye_top"], ["right_ear_tip", "left_ear_tip"]]
axis = [["head_top"], ["muzzle_top_middle"]]
"""
REGION_KEYPOINTS = {
    "eyes": ["right_eye_top", "left_eye_top"],
    "ears": ["right_ear_tip", "left_ear_tip"],
    "brow": ["head_top"],
    "lip": ["muzzle_top_middle"],
}


def write_four_region_recipe(directory, public_data):
    """Write the recipe, with labels and a data directory for four web photos and two frames of four observations."""
    with (public_data / "cattle/bulls/labels.csv").open() as table:
        rows = list(csv.DictReader(table))
    keys = [(animal, timepoint) for animal in ("3", "22") for timepoint in ("M1", "M2")]
    rows = [row for key in keys for row in [r for r in rows if (r["animal"], r["timepoint"]) == key][:2]]
    photos = [f"cattle/head-masks/{number}.jpg" for number in ("0161", "0168", "0000")] + ["sheep/faces/0331.jpg"]
    names = [*photos, *(f"cattle/bulls/{row['file']}" for row in rows)]
    for name in [*names, "scores/bulls.csv"]:
        (directory / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(public_data / name, directory / "data" / name)
    lines = [",".join(rows[0]), *(",".join(row.values()) for row in rows)]
    (directory / "data/cattle/bulls/labels.csv").write_text("\n".join(lines))

    shutil.copytree(LABEL_DIRECTORY, directory / "labels")
    for path in (directory / "labels/boxes").iterdir():
        path.write_text(
            "".join(line for line in path.read_text().splitlines(True) if json.loads(line)["image"] in names)
        )
    recipe = FOUR_REGION_RECIPE
    for region, keypoints in REGION_KEYPOINTS.items():
        parts = ", ".join(f'{keypoint} = {{ keypoints = ["{keypoint}"] }}' for keypoint in keypoints)
        fields = f"crop_margin = 1, min_crop_size = 0.3, required = {str(region == 'eyes').lower()}"
        recipe += f"regions.{region} = {{ {fields}, parts = {{ {parts} }} }}\n"
    (directory / "yak.toml").write_text(recipe)
    return directory / "yak.toml"


def test_bundle_with_another_skeleton_is_trained_and_served(torch, public_data, negative_photo, tmp_path):
    recipe, output_directory = write_four_region_recipe(tmp_path, public_data), tmp_path / "yak"
    with chdir(tmp_path):
        run_checked("train", "bundle", recipe, "data", "--out", output_directory)
    manifest = Bundle.from_directory(output_directory).manifest
    assert (len(manifest.skeleton.keypoints), manifest.crop_px) == (6, 32)
    assert "brow: Spearman" in (output_directory / "FIGURES.md").read_text()

    with Server(tmp_path / "server", WINCE_MODEL=str(output_directory)) as server:
        result = server.upload(negative_photo, species="yak").json()["result"]
    assert (list(result["regions"]), result["verdict"]) == (list(REGION_KEYPOINTS), "inconclusive")


def test_training_is_seeded_and_excludes_held_out_animals(torch, public_data, tmp_path):
    from wince_training.recipes.fold_trainer import FoldTrainer
    from wince_training.recipes.schema import load_recipe

    recipe = load_recipe(str(write_four_region_recipe(tmp_path, public_data)))

    def train_weights(work_name):
        networks = FoldTrainer(recipe, tmp_path / "data", tmp_path / work_name).train_networks("fold-0")
        return torch.cat([weight.flatten() for network in networks.values() for weight in network.parameters()])

    expected = train_weights("first")
    for path in (tmp_path / "data/cattle/bulls/frames").glob("03-*"):
        shutil.copy(public_data / "cattle/bulls/frames/22-M1-2340.jpg", path)
    assert torch.equal(train_weights("second"), expected)


def test_invalid_recipe_names_the_cause(torch, tmp_path):
    (tmp_path / "goat.toml").write_text('species = "goat"')
    for recipe, expected in (("goat", "['cattle', 'sheep']"), (tmp_path / "goat.toml", "skeleton")):
        stderr = run_checked("train", "bundle", recipe, tmp_path, "--out", tmp_path / "bundle", status=2).stderr
        assert (expected in stderr, "Traceback" in stderr) == (True, False)


def test_shipped_cattle_bundle_matches_its_recipe(torch, assessor):
    from wince_training.recipes.schema import load_recipe

    recipe, manifest = load_recipe("cattle"), assessor.manifest
    assert (manifest.version, manifest.skeleton, manifest.quality) == (recipe.version, recipe.skeleton, recipe.quality)
    figures = manifest.figures["Observations, out of fold"]
    for region in manifest.deciding_regions:
        assert figures[f"{region}: Spearman with people's scores"]["low"] > 0


def test_recorded_figures_match_the_pipeline(torch, public_data, assessor):
    from wince_training.recipes.metrics.photos import assess_photos, measure_accuracy
    from wince_training.recipes.schema import load_recipe

    images = load_recipe("cattle").load_images(public_data, assessor.manifest.skeleton)
    photos = assess_photos(assessor, [image for image in images if image.split == "test"])
    for name, measured in measure_accuracy(photos, assessor.aligner):
        recorded = assessor.manifest.figures["Test photos"][name]
        # Another processor may move a face or two across a threshold.
        assert measured.value == pytest.approx(recorded["value"], abs=0.015 + 2 / max(recorded["count"], 1)), name
