"""The sheep recipe and the published HOG and SVM method (Lu, Mahmoud and Robinson 2017), on the same folds."""

import csv
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit
from skimage.feature import hog
from sklearn.svm import LinearSVC

from support.paths import PUBLIC_DATA
from wince import Assessor
from wince.bundles.discovery import load_bundle
from wince.media.loader import open_media
from wince.schemas.manifest import ClassifierConfig
from wince.tasks.facial_pain.verdict import classify_score
from wince_training.evaluation.cross_validation import CrossValidator, EvaluationOptions
from wince_training.labels.images import LABEL_DIRECTORY
from wince_training.pain.classifiers.default import fit_classifier
from wince_training.pain.dataset import read_dataset
from wince_training.pain.features import extract_features
from wince_training.pain.head_pose import VIEWS, classify_view
from wince_training.pain.provenance import Outcome

HOG_CROP_PX = 64
REPORTED_METRICS = ("inconclusive", "sensitivity", "specificity", "pain_cleared")


def compute_hog_descriptors(assessor, path):
    """Return a (region index, HOG descriptor) pair for each visible part."""
    face, aligner, frame = assessor.assess(path).result.face, assessor.aligner, open_media(path).frame
    points = np.array([(point.x, point.y, point.confidence) for point in face.keypoints])
    crops, visible_mask = aligner.get_part_crops(points[:, :2]), aligner.get_visible_parts(points[:, 2])
    return [
        (region, hog(cv2.cvtColor(frame.extract_crop(crop, HOG_CROP_PX), cv2.COLOR_RGB2GRAY), cells_per_block=(2, 2)))
        for region, crop, is_visible in zip(aligner.part_regions, crops, visible_mask, strict=True)
        if is_visible
    ]


class HogClassifier:
    """One linear SVM per region. The dataset has no region labels, so each is fitted to the face's label."""

    config = ClassifierConfig(recipe="default", kinds=["photo"], negative_threshold=0.5, positive_threshold=0.5)

    def __init__(self, descriptors, files, pain_labels):
        """`descriptors` maps `id(features)` to the output of `compute_hog_descriptors`."""
        self._descriptors, rows = descriptors, defaultdict(list)
        for features, label in zip(files, pain_labels, strict=True):
            for region, descriptor in descriptors[id(features)]:
                rows[region].append((descriptor, label))
        self._svms = {
            region: LinearSVC(C=0.01, class_weight="balanced").fit(*map(np.array, zip(*pairs, strict=True)))
            for region, pairs in rows.items()
        }

    def predict_score(self, features):
        """Average the margins within each region, then across regions."""
        margins = defaultdict(list)
        for region, descriptor in self._descriptors[id(features)]:
            margins[region].append(self._svms[region].decision_function([descriptor])[0])
        return float(expit(np.mean([np.mean(values) for values in margins.values()])))


def hide_progress(items, count, description):
    return items


def predict_outcome(classifier, features):
    score = classifier.predict_score(features) if features.is_usable else None
    return Outcome(score, features.gate_verdict(classify_score(score, classifier.config, "photo")))


def compare_with_hog_baseline():
    def print_metrics(label, runs, mask):
        for view in ("all", *VIEWS):
            metrics = validator.compute_metrics(runs, mask & ((views == view) | (view == "all")))
            values = {name: getattr(metrics, name).value for name in REPORTED_METRICS}
            counts = f"{metrics.pain_files} of {metrics.files} in pain"
            print(f"{label}, {view}: {counts}, AUC {metrics.auc}, {values}", flush=True)

    bundle, assessor, dataset = load_bundle("sheep"), Assessor("sheep"), read_dataset(PUBLIC_DATA / "sheep")
    with tempfile.TemporaryDirectory() as cache_directory:
        samples = extract_features(dataset.examples, bundle, "default", Path(cache_directory), hide_progress)
    validator = CrossValidator(samples, EvaluationOptions(5, 3, Path(), hide_progress))
    files = [sample.features for sample in samples]
    views = np.array([classify_view(features.head_pose) for features in files])
    descriptors = {
        id(sample.features): compute_hog_descriptors(assessor, sample.example.path)
        for sample in samples
        if sample.features.is_usable
    }
    with (LABEL_DIRECTORY / "split.csv").open() as table:
        splits = {row["image"]: row["split"] for row in csv.DictReader(table)}
    train_groups = validator.groups[[splits[f"sheep/{sample.example.name}"] == "train" for sample in samples]]
    train_mask = np.isin(validator.groups, train_groups)
    fitters = {
        "default": fit_classifier,
        "HOG and SVM": lambda files, pain_labels, *_: HogClassifier(descriptors, files, pain_labels),
    }
    for name, fitter in fitters.items():
        print_metrics(f"{name}, cross-validated", validator.cross_validate(name, fitter), np.ones_like(train_mask))
        indices = np.flatnonzero(train_mask & validator.usable_mask)
        classifier = fitter(
            [files[index] for index in indices], validator.labels[indices], validator.groups[indices], 0
        )
        outcomes = [predict_outcome(classifier, features) for features in files]
        print_metrics(f"{name}, on faces that no network has seen", [outcomes], ~train_mask)
