"""Seeded property tests of the geometry and the verdict rules."""

import math
from dataclasses import replace

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wince.bundles.discovery import load_bundle
from wince.geometry import RotatedCrop, build_rotation_matrix, transform_points
from wince.media.frame import PADDING_VALUE, RgbFrame
from wince.pose.alignment import FaceAligner
from wince.tasks.facial_pain.classifiers.cut_offs import CutOffClassifier
from wince.tasks.facial_pain.classifiers.pooling import pool_with_attention
from wince.tasks.facial_pain.series import SignSeries
from wince.tasks.facial_pain.verdict import VerdictEvidence, classify_score, decide_with_override

MANIFEST, SHEEP_MANIFEST = load_bundle("cattle").manifest, load_bundle("sheep").manifest
ALIGNER, CLASSIFIER = FaceAligner(MANIFEST.skeleton), CutOffClassifier(MANIFEST)
RANK = {"no_pain_signs": 0, "inconclusive": 1, "pain_signs": 2}

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
angles, coordinates = st.floats(-math.pi, math.pi), st.floats(-40, 140)
faces = st.integers(0, 10**6).map(lambda seed: np.random.default_rng(seed).uniform(0, 500, (30, 2)))
crops = st.builds(RotatedCrop, coordinates, coordinates, st.floats(4, 400), angles, st.booleans())
sign = st.one_of(st.just(0.0), st.just(math.nan), st.floats(0, 2))
segments = st.lists(st.tuples(st.integers(1, 60), st.tuples(sign, sign, sign)), min_size=1, max_size=8)
clips = segments.map(lambda items: np.concatenate([np.tile(signs, (frames, 1)) for frames, signs in items]))
CORNERS = np.array([[0, 0], [1, 0], [0, 1.0]])


def compute_corners(crops):
    return np.array([transform_points(crop.get_transform(1), CORNERS) for crop in crops])


@seeded
@given(faces, angles, st.floats(0.5, 8), coordinates)
def test_part_crops_are_equivariant_to_similarity_transforms(points, angle, scale, shift):
    def apply_similarity(xy):
        return xy @ build_rotation_matrix(angle).T * scale + shift

    assert np.allclose(
        compute_corners(ALIGNER.get_part_crops(apply_similarity(points))),
        apply_similarity(compute_corners(ALIGNER.get_part_crops(points))),
    )


@seeded
@given(faces)
def test_mirrored_face_swaps_left_and_right_crops(points):
    unmirrored, mirrored = (
        compute_corners(ALIGNER.get_part_crops(face)) for face in (points, points[ALIGNER.flip_indices] * [-1, 1])
    )
    assert np.allclose(mirrored[[1, 0, 3, 2]] * [-1, 1], unmirrored[:4])


@seeded
@given(crops, st.integers(1, 100), st.integers(1, 100))
def test_crop_has_image_pixels_inside_and_padding_outside(crop, width, height):
    pixels = RgbFrame.from_pixels(np.full((height, width, 3), 250, np.uint8)).extract_crop(crop, 16)[..., 0].ravel()
    centres = transform_points(crop.get_transform(16), np.indices((16, 16))[::-1].reshape(2, -1).T + 0.5)
    depth, blur = np.minimum(centres, [width, height] - centres).min(1), 1 + 2 * crop.side / 16
    assert (pixels[depth > blur] == 250).all()
    assert (pixels[depth < -blur] == PADDING_VALUE).all()


@seeded
@given(crops, st.integers(0, 99))
def test_mirrored_crop_is_horizontal_flip(crop, seed):
    frame = RgbFrame.from_pixels(np.random.default_rng(seed).integers(100, 130, (90, 120, 3), np.uint8))
    unmirrored, mirrored = (frame.extract_crop(replace(crop, mirrored=flag), 16).astype(int) for flag in (False, True))
    assert np.abs(unmirrored[:, ::-1] - mirrored).max() <= 2


def get_verdict(signs, override=None, kind="clip"):
    series = SignSeries(np.arange(len(signs)) / 30, CLASSIFIER.mask_signs(signs), CLASSIFIER.score_signs(signs))
    reasons = ["region_hidden" if np.isnan(row[:2]).any() else None for row in signs]
    decision = decide_with_override(
        VerdictEvidence(kind, series, reasons, np.array([True, True, False])), MANIFEST.verdict, override
    )
    assert bool(decision.reasons) == (decision.verdict == "inconclusive")
    return decision.verdict


@seeded
@given(clips, st.integers(0, 1), st.floats(0, 2), st.sampled_from(["photo", "clip"]))
def test_stronger_signs_never_turn_verdict_negative(signs, region, increase, kind):
    signs = signs[:1] if kind == "photo" else signs
    stronger = signs.copy()
    stronger[:, region] = np.minimum(signs[:, region] + increase, 2)
    assert RANK[get_verdict(stronger, kind=kind)] >= min(RANK[get_verdict(signs, kind=kind)], 1)


@seeded
@given(clips, st.sampled_from([None, *RANK]))
def test_negative_verdict_needs_required_regions_and_low_pain_ratio(signs, override):
    if get_verdict(signs, override) == "no_pain_signs":
        scores = CLASSIFIER.score_signs(signs)
        assert (~np.isnan(signs[:, :2]).any(1)).sum() >= 45
        assert override == "no_pain_signs" or (
            override is None and (scores > 0.5).sum() <= 0.2 * (~np.isnan(scores)).sum()
        )


@seeded
@given(clips, sign)
def test_non_deciding_region_does_not_affect_verdict(signs, muzzle):
    assert get_verdict(np.column_stack([signs[:, :2], np.full(len(signs), muzzle)])) == get_verdict(signs)


@seeded
@given(st.lists(st.floats(-500, 500), min_size=1, max_size=50), st.floats(0.1, 50))
def test_attention_pooling_is_between_mean_and_maximum(logits, inverse_temperature):
    assert np.mean(logits) - 1e-6 <= pool_with_attention(np.array(logits), inverse_temperature) <= max(logits) + 1e-6


@seeded
@given(st.floats(0, 1), st.floats(0, 1))
def test_classification_is_monotonic_in_score(first_score, second_score):
    low, high = (
        RANK[classify_score(score, SHEEP_MANIFEST.classifier, "photo")] for score in sorted([first_score, second_score])
    )
    assert low <= high
