"""Reading and checking a labelled data set."""

import json
import shutil

import cv2
import numpy as np
import pytest

from support.datasets import hide_progress, run_checked, write_labels
from wince import WinceError
from wince.bundles.discovery import load_bundle
from wince.tabular.reader import ReadOptions
from wince_training.pain.dataset import Example, read_dataset
from wince_training.pain.duplicates import assign_groups
from wince_training.pain.features import extract_features
from wince_training.pain.head_pose import classify_view


def test_check_reports_duplicates_and_unusable_files(torch, negative_photo, other_negative_photo, photo, tmp_path):
    shutil.copy(negative_photo, tmp_path / "a.jpg")
    shutil.copy(other_negative_photo, tmp_path / "c.jpg")
    cv2.imwrite(tmp_path / "b.jpg", cv2.resize(cv2.imread(negative_photo)[:, ::-1], None, fx=0.8, fy=0.8))
    (tmp_path / "truncated.jpg").write_bytes(photo.read_bytes()[:999])
    table = "Our cows\n\nFile;Ear tag;Label\nA.JPG;1;Pain\nb.jpg;2;no pain\nc.jpg;3;0\n;;\n"
    table += f"{photo.name};4;yes\ntruncated.jpg;5;1\nd.jpg;6;\n"
    (tmp_path / "cows.csv").write_text(table, "utf-16")
    findings = json.loads(run_checked("dataset", "check", tmp_path, "--json", "--data-dir", tmp_path / "data").stdout)
    assert findings["duplicates_across_animals"] == [["a.jpg", "b.jpg"]]
    assert findings["no_usable_face"] == {photo.name: "no_face", "truncated.jpg": "truncated_media"}
    assert [(counts["files"], counts["usable_files"]) for counts in findings["classes"].values()] == [(3, 1), (2, 2)]
    assert findings["unlabelled"] == 1


def test_cache_holds_no_pictures(negative_photo, negative_clip, tmp_path):
    (legacy_path := tmp_path / "0123456789abcdef" / "a.npz").parent.mkdir()
    np.savez(legacy_path, face_crop=np.zeros((128, 128, 3), np.uint8))
    examples = [Example(path, "", path.stem, "", "1", False, False, False) for path in (negative_photo, negative_clip)]
    samples = extract_features(examples, load_bundle("cattle"), "default", tmp_path, hide_progress)
    cached_paths = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert sorted(path.stem for path in cached_paths) == sorted(example.digest for example in examples)
    for path in cached_paths:
        with np.load(path) as arrays:
            assert not [name for name, array in arrays.items() if array.dtype == np.uint8]
    photo_face, clip_face = (sample.load_face_crop() for sample in samples)
    assert np.corrcoef(photo_face[32:96, 32:96].ravel(), clip_face[32:96, 32:96].ravel())[0, 1] > 0.8


def test_similar_bulls_in_one_pen_stay_separate_groups(public_data, tmp_path):
    examples = read_dataset(public_data / "cattle/bulls").examples[::16]
    groups = assign_groups(extract_features(examples, load_bundle("cattle"), "default", tmp_path, hide_progress))
    assert len(set(groups)) == len({example.animal for example in examples}) == 15


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a.jpg", "1", "maybe")], "Line 2: `label` is `maybe`"),
        ([("a.jpg", "", "pain")], "Line 2 has no `animal`"),
        ([("missing.jpg", "1", "pain")], "no files in the .* are named `missing.jpg`"),
        ([("a.jpg", "1", "pain"), ("a.jpg", "1", "no_pain")], "listed twice"),
        ([("a.jpg", "1", "")], "No row"),
    ],
)
def test_invalid_table_raises_an_error_with_the_cause(tmp_path, rows, message):
    (tmp_path / "a.jpg").touch()
    with pytest.raises(WinceError, match=message):
        read_dataset(write_labels(tmp_path, rows))


@pytest.mark.parametrize(("heading", "cell", "expected"), [("Time point", " M1", "M1"), ("timepoint", "N/A", "")])
def test_timepoint_column_is_read(tmp_path, heading, cell, expected):
    (tmp_path / "a.jpg").touch()
    [example] = read_dataset(write_labels(tmp_path, [("a.jpg", "1", "pain", cell)], [heading])).examples
    assert example.timepoint == expected


def test_face_of_another_species_has_no_view(public_data, tmp_path):
    example = Example(public_data / "sheep/faces/0000.jpg", "", "digest", "", "1", False, False, False)
    [sample] = extract_features([example], load_bundle("cattle"), "default", tmp_path, hide_progress)
    assert (sample.features.reason_codes, classify_view(sample.features.head_pose)) == ("other_species", "no face")


def test_unclear_columns_are_listed_and_can_be_mapped(tmp_path):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "a.csv").write_text("file,Beast,EID,Sore,vet\na.jpg,7,0,yes,Ann\nTotal: 1\n")
    with pytest.raises(WinceError, match=r"no `label` column.*`Sore`"):
        read_dataset(tmp_path)
    with pytest.raises(WinceError, match="Line 2 has no `animal`"):
        read_dataset(tmp_path, ReadOptions({"label": "Sore"}))
    dataset = read_dataset(tmp_path, ReadOptions({"label": "Sore", "animal": "beast"}))
    assert [(example.tag, example.is_pain) for example in dataset.examples] == [("7", True)]
    assert (dataset.ignored_columns, dataset.skipped_rows) == (["EID", "vet"], [(3, "Total: 1")])
