"""Reading keypoint exports, and `wince train face`."""

import json
import shutil

import numpy as np
import pytest

from support.datasets import run_checked
from wince import Assessor, WinceError
from wince.bundles.discovery import load_bundle
from wince_training.pose.annotations import read_annotations

CATTLE = load_bundle("cattle")
SKELETON = CATTLE.manifest.skeleton


@pytest.fixture(scope="module")
def images(training_images, assessor):
    rigid = assessor.aligner.rigid_keypoints
    return [image for image in training_images if "web-dairy" in image.name and image.heads[0].has_keypoints(rigid)][:4]


def add_visibility_flags(head):
    return np.column_stack([np.nan_to_num(head.points_xy), 2 * head.visible_mask])


def write_yolo_export(images, directory, image_pattern, label_pattern):
    (directory / "data.yaml").write_text("names: {0: cow}\nkpt_shape: [30, 3]\ntrain: /somewhere/else\n")
    for image, subset in zip(images, ["train"] * 3 + ["valid"], strict=True):
        (head,), size = image.heads, np.array([image.frame.width, image.frame.height])
        low, high = head.box_xyxy.reshape(2, 2) / size
        values = [0, *(low + high) / 2, *(high - low), *(add_visibility_flags(head) / [*size, 1]).ravel()]
        image_directory, label_directory = (directory / name.format(subset) for name in (image_pattern, label_pattern))
        image_directory.mkdir(parents=True, exist_ok=True)
        label_directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(image.path, image_directory)
        (label_directory / f"{image.path.stem}.txt").write_text(" ".join(map(str, values)) + "\r\n")


def write_coco_export(images, directory, image_pattern, label_pattern, names=SKELETON.keypoints[::-1]):
    for subset, members in (("train", images[:3]), ("valid", images[3:])):
        content = {"categories": [{"id": 1, "name": "cow", "keypoints": names}], "images": [], "annotations": []}
        (image_directory := directory / image_pattern.format(subset)).mkdir(parents=True, exist_ok=True)
        for image_id, image in enumerate(members):
            shutil.copy(image.path, image_directory)
            (head,), frame = image.heads, image.frame
            box = [*head.box_xyxy[:2], *(head.box_xyxy[2:] - head.box_xyxy[:2])]
            keypoints = list(add_visibility_flags(head)[::-1].ravel())
            content["images"].append(
                {"id": image_id, "file_name": image.path.name, "width": frame.width, "height": frame.height}
            )
            content["annotations"].append({"image_id": image_id, "category_id": 1, "bbox": box, "keypoints": keypoints})
        (label_path := directory / label_pattern.format(subset)).parent.mkdir(exist_ok=True)
        label_path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("write_export", "layout"),
    [
        (write_yolo_export, ("images/{}", "labels/{}")),  # CVAT
        (write_yolo_export, ("{}/images", "{}/labels")),  # Roboflow
        (write_coco_export, ("images/{}", "annotations/person_keypoints_{}.json")),  # CVAT
        (write_coco_export, ("{}", "{}/_annotations.coco.json")),  # Roboflow
    ],
)
def test_every_export_layout_gives_the_same_labels(images, tmp_path, write_export, layout):
    write_export(images, tmp_path, *layout)
    parsed = read_annotations(tmp_path, SKELETON)
    assert [image.split for image in parsed] == ["train"] * 3 + ["validation"]
    for expected, actual in zip(images, parsed, strict=True):
        np.testing.assert_allclose(actual.heads[0].points_xy, expected.heads[0].points_xy)
        np.testing.assert_allclose(actual.heads[0].box_xyxy, expected.heads[0].box_xyxy, atol=1e-6)


def test_error_names_an_unknown_keypoint(images, tmp_path):
    write_coco_export(images, tmp_path, "{}", "{}/a.json", names=["nose", *SKELETON.keypoints[1:]])
    with pytest.raises(WinceError, match="no keypoint `nose`"):
        read_annotations(tmp_path, SKELETON)


def test_fine_tuning_on_cattle_only_still_rejects_other_species(torch, images, public_data, negative_photo, tmp_path):
    from safetensors.torch import load_file

    (export := tmp_path / "export").mkdir()
    write_yolo_export(images, export, "images/{}", "labels/{}")
    process = run_checked("train", "face", export, "--steps", 3, "--out", tmp_path / "tuned", "--data-dir", tmp_path)
    assert "Held-out keypoints" in process.stderr, process.stderr
    before, after = (load_file(directory / "face.safetensors") for directory in (CATTLE.directory, tmp_path / "tuned"))
    assert {name.split(".")[3] for name in before if not torch.equal(before[name], after[name])} == {"cv2", "cv4"}
    tuned = Assessor(model=tmp_path / "tuned")
    assert tuned.assess(negative_photo).result.verdict == "no_pain_signs"
    assert tuned.assess(public_data / "sheep/faces/0000.jpg").result.reasons[0].code == "other_species"
