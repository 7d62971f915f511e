"""Fits the verdict's thresholds to the signs that models predict for animals that they were not trained on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from wince.geometry import FloatArray
from wince.media.frame import RgbFrame
from wince.media.photo import Photo
from wince.pose.tracker import Neighbours
from wince.schemas.manifest import CutOff, Manifest, build_cut_off_key, list_region_subsets
from wince.schemas.result import ReasonCode
from wince.tasks.facial_pain.classifiers.cut_offs import CutOffClassifier
from wince.tasks.facial_pain.classifiers.pooling import compute_score_quantile
from wince.tasks.facial_pain.pipeline import FacialPainPipeline
from wince.tasks.facial_pain.series import MAX_FRAME_DURATION_S, SignSeries
from wince.tasks.facial_pain.subject import pool_neighbours
from wince.tasks.facial_pain.verdict import VerdictEvidence, decide_verdict
from wince_training.labels.observations import Observation
from wince_training.pain.provenance import Outcome

# Fractions of the frames in which every required region was scored.
FALSE_POSITIVE_RATE, FALSE_NEGATIVE_RATE, FALSE_BURST_RATE = 0.09, 0.04, 0.02
FALSE_NEGATIVE_CLIP_RATE = 0.02
MAX_NEGATIVE_SCORE, THRESHOLD_STEP = 0.45, 0.01
MIN_SLOPE = 1.0


class FrameSigns(NamedTuple):
    """What the networks found in one image, before any threshold of the verdict."""

    signs: FloatArray  # (region_count,), NaN where not scored
    reason: ReasonCode | None
    neighbours: Neighbours


@dataclass(frozen=True)
class ScoredObservation:
    observation: Observation
    frames: list[FrameSigns]  # in the order of its `image_names`

    @property
    def signs(self) -> FloatArray:
        return np.array([frame.signs for frame in self.frames])


def predict_frame_signs(pipeline: FacialPainPipeline, frame: RgbFrame) -> FrameSigns:
    [[detection]] = pipeline.track_faces(Photo(frame, None))
    [encoding] = pipeline.region_encoder.encode_frames([detection], "photo", pipeline.create_buffers(1.0).embeddings)
    return FrameSigns(encoding.signs, encoding.reason, detection.neighbours)


def decide_outcome(frames: Sequence[FrameSigns], manifest: Manifest) -> Outcome:
    """Apply the verdict's rules to one frame as a photo, or to several as a clip."""
    classifier, signs = CutOffClassifier(manifest), np.array([frame.signs for frame in frames])
    times_s, scores = np.arange(len(frames)) * MAX_FRAME_DURATION_S, classifier.score_signs(signs)
    neighbours = pool_neighbours([frame.neighbours for frame in frames])
    evidence = VerdictEvidence(
        kind="photo" if len(frames) == 1 else "clip",
        series=SignSeries(times_s, classifier.mask_signs(signs), scores),
        frame_reasons=[frame.reason for frame in frames],
        required_mask=np.array(manifest.skeleton.required_mask),
        is_subject_ambiguous=neighbours.has_competitor,
        has_uncleared_other=neighbours.has_similar_size,
    )
    score = compute_score_quantile(scores, manifest.verdict.pain_ratio)
    return Outcome(score and round(score, 4), decide_verdict(evidence, manifest.verdict, None).verdict)


def calibrate_verdict(manifest: Manifest, observations: Sequence[ScoredObservation]) -> Manifest:
    """Return `manifest` with cut-offs and thresholds for its required regions, which become the deciding ones.

    If no frame of one class has all of them scored, no region decides, and every verdict is inconclusive.
    """
    names, required = manifest.skeleton.region_names, manifest.skeleton.required_regions
    signs = np.concatenate([scored.signs for scored in observations])
    labels = np.array([scored.observation.is_pain for scored in observations for _ in scored.frames])

    def select_signs(regions: Sequence[str]) -> FloatArray:
        return signs[:, [names.index(region) for region in regions]]

    complete_mask = ~np.isnan(select_signs(required)).any(1)
    if len(set(labels[complete_mask])) < 2:
        return manifest
    cut_offs = {
        build_cut_off_key(subset): _fit_cut_off(select_signs(subset).sum(1)[complete_mask], labels[complete_mask])
        for subset in list_region_subsets(required)
    }
    manifest = manifest.model_copy(update={"deciding_regions": required, "cut_offs": cut_offs})

    classifier, defaults = CutOffClassifier(manifest), manifest.verdict
    photo_score = np.quantile(classifier.score_signs(signs[complete_mask & labels]), FALSE_NEGATIVE_RATE)
    burst_sign = np.quantile(select_signs(required)[complete_mask & ~labels].min(1), 1 - FALSE_BURST_RATE)
    manifest = _update_thresholds(
        manifest,
        max_negative_score=min(float(photo_score), MAX_NEGATIVE_SCORE),
        present_sign=max(float(burst_sign), defaults.present_sign),
    )
    return _fit_clip_threshold(manifest, [item.frames for item in observations if item.observation.is_pain])


def _fit_clip_threshold(manifest: Manifest, pain_observations: Sequence[Sequence[FrameSigns]]) -> Manifest:
    """Raise the threshold of long clips while it clears no observation, and few of their shortest long excerpts."""
    length = math.ceil(manifest.verdict.min_long_clip_s / MAX_FRAME_DURATION_S) + 1
    excerpts = [frames[start : start + length] for frames in pain_observations for start in range(len(frames) - length)]
    for threshold in np.arange(manifest.verdict.max_negative_score, MAX_NEGATIVE_SCORE, THRESHOLD_STEP):
        candidate = _update_thresholds(manifest, max_negative_clip_score=threshold)
        observation_count, excerpt_count = (
            sum(decide_outcome(frames, candidate).verdict == "no_pain_signs" for frames in clips)
            for clips in (pain_observations, excerpts)
        )
        if observation_count or excerpt_count > FALSE_NEGATIVE_CLIP_RATE * len(excerpts):
            break
        manifest = candidate
    return manifest


def _update_thresholds(manifest: Manifest, **thresholds: float) -> Manifest:
    rounded = {name: round(float(value), 3) for name, value in thresholds.items()}
    return manifest.model_copy(update={"verdict": manifest.verdict.model_copy(update=rounded)})


def _fit_cut_off(totals: FloatArray, labels: FloatArray) -> CutOff:
    slope = LogisticRegression(C=100, class_weight="balanced").fit(totals[:, None], labels).coef_.item()
    at = float(np.quantile(totals[labels == 0], 1 - FALSE_POSITIVE_RATE))
    return CutOff(at=round(at, 3), slope=round(max(slope, MIN_SLOPE), 2))
