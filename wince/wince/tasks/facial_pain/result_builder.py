"""The last stage: conversion of the pipeline's outputs to the public schemas."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from wince.advice import build_advice, build_reasons
from wince.geometry import FloatArray, RotatedCrop, clip_box
from wince.media.frame import Media
from wince.pose.alignment import FaceAligner
from wince.pose.face import Face
from wince.schemas.manifest import Manifest
from wince.schemas.result import (
    STANDARD_REGIONS,
    Box,
    FaceInfo,
    FrameScores,
    Keypoint,
    LiveScore,
    MediaInfo,
    Moment,
    RegionEvidence,
    Result,
    Track,
    TrackedFrame,
)
from wince.schemas.skeleton import FaceClass
from wince.tasks.facial_pain.classifiers.pooling import MAX_SIGN
from wince.tasks.facial_pain.classifiers.protocol import FramePrediction, MediaScores
from wince.tasks.facial_pain.series import SignSeries
from wince.tasks.facial_pain.subject import EvidenceFrame, Subject
from wince.tasks.facial_pain.verdict import Decision, compute_pain_ratio

MAX_TIMELINE_POINTS = 120
MAX_BURST_COUNT = 20


@dataclass(frozen=True)
class PipelineOutput:
    result: Result
    track: Track
    evidence_frame: EvidenceFrame
    region_crops: dict[str, list[RotatedCrop]]  # of each region's visible parts in `evidence_frame`


class ResultBuilder:
    """Rounds scores and times to 3 decimals, and coordinates to 1."""

    def __init__(self, manifest: Manifest, aligner: FaceAligner) -> None:
        self._manifest, self._aligner = manifest, aligner

    def build_output(
        self, media: Media, subject: Subject, scores: MediaScores, series: SignSeries, decision: Decision
    ) -> PipelineOutput:
        """Return the result and the track of `media`, with the frame that best illustrates `decision`."""
        manifest, evidence_frame = self._manifest, select_evidence_frame(subject, decision)
        frame, face = evidence_frame.frame, _get_reportable_face(evidence_frame.prediction)
        region_crops = self._get_region_crops(face)
        tracked_frames = [self._build_tracked_frame(prediction) for prediction in subject.predictions]
        reasons = build_reasons(decision.reasons, manifest.species)
        bursts = sorted(series.find_bursts(manifest.verdict), key=lambda burst: -burst.peak)[:MAX_BURST_COUNT]
        scored_count = int(series.scored_mask.sum())
        result = Result(
            species=manifest.species,
            verdict=decision.verdict,
            score=_round_score(scores.score),
            reasons=reasons,
            advice=build_advice(decision.verdict, reasons),
            media=MediaInfo(
                kind=media.kind,
                width=frame.width,
                height=frame.height,
                duration_s=round(media.duration_s, 3),
                frames=media.frame_count,
            ),
            frames_scored=scored_count,
            pain_ratio=_round_score(compute_pain_ratio(series, manifest.verdict)) if scored_count else None,
            bursts=sorted(bursts, key=lambda burst: burst.start_s),
            timeline=_build_timeline(tracked_frames) if scored_count else [],
            face=self._build_face_info(face, frame.time_s) if face else None,
            regions={
                name: RegionEvidence(
                    visible=bool(crops),
                    deciding=name in manifest.deciding_regions,
                    score=_round_score(scores.region_scores[index]),
                    contribution=_round_score(scores.contributions[index]),
                    boxes=[_round_box(clip_box(crop.get_bounding_box(), frame.width, frame.height)) for crop in crops],
                )
                for index, (name, crops) in enumerate(region_crops.items())
            },
            other_faces=subject.other_face_count,
            model=manifest.model_info,
        )
        track = Track(
            verdict=decision.verdict,
            deciding_regions=manifest.deciding_regions,
            keypoint_names=manifest.skeleton.keypoints,
            frames=tracked_frames,
            region_keypoints=manifest.skeleton.region_keypoints,
            part_keypoints=manifest.skeleton.part_keypoints,
        )
        return PipelineOutput(result, track, evidence_frame, region_crops)

    def build_live_score(self, prediction: FramePrediction) -> LiveScore:
        tracked_frame = self._build_tracked_frame(prediction)
        code = "several_animals" if prediction.face and prediction.neighbours.has_competitor else prediction.reason
        reason = build_reasons([code], self._manifest.species)[0] if code else None
        return LiveScore(**_get_score_fields(tracked_frame), box=list(tracked_frame.box or ()), reason=reason)

    def _build_tracked_frame(self, prediction: FramePrediction) -> TrackedFrame:
        face = _get_reportable_face(prediction)
        scores = zip(
            self._manifest.skeleton.regions, map(_round_score, (prediction.signs / MAX_SIGN).tolist()), strict=True
        )
        region_scores = {name: score for name, score in scores if score is not None}
        return TrackedFrame(
            time_s=round(prediction.time_s, 3),
            score=_round_score(float(prediction.score)),
            regions=region_scores,
            box=_round_box(face.box_xyxy) if face else None,
            keypoints=_round_keypoints(face) if face else [],
            **{name: region_scores.get(name) for name in STANDARD_REGIONS},
        )

    def _build_face_info(self, face: Face, time_s: float) -> FaceInfo:
        points = zip(self._manifest.skeleton.keypoints, _round_keypoints(face), strict=True)
        return FaceInfo(
            time_s=round(time_s, 3),
            box=_round_box(face.box_xyxy),
            confidence=round(face.confidence, 3),
            keypoints=[Keypoint(name=name, x=x, y=y, confidence=confidence) for name, (x, y, confidence) in points],
        )

    def _get_region_crops(self, face: Face | None) -> dict[str, list[RotatedCrop]]:
        aligner, region_names = self._aligner, self._manifest.skeleton.region_names
        region_crops: dict[str, list[RotatedCrop]] = {name: [] for name in region_names}
        if face:
            part_crops = aligner.get_part_crops(face.points_xy)
            for part_index in np.flatnonzero(aligner.get_visible_parts(face.point_confidence)):
                region_crops[region_names[aligner.part_regions[part_index]]].append(part_crops[part_index])
        return region_crops


def select_evidence_frame(subject: Subject, decision: Decision) -> EvidenceFrame:
    """Return the frame with the strongest signs if `decision` reports any, or else a clear, representative one."""
    if decision.verdict == "pain_signs" or "borderline" in decision.reasons:
        return subject.evidence_frames["positive"]
    return subject.evidence_frames["clearest" if decision.reasons else "negative"]


def _build_timeline(frames: list[TrackedFrame]) -> list[Moment]:
    """Downsample `frames` to `MAX_TIMELINE_POINTS`, keeping the highest score of each segment."""
    scores = np.array([-1 if frame.score is None else frame.score for frame in frames])
    segments = np.array_split(np.arange(len(frames)), min(len(frames), MAX_TIMELINE_POINTS))
    return [Moment(**_get_score_fields(frames[segment[scores[segment].argmax()]])) for segment in segments]


def _get_score_fields(frame: TrackedFrame) -> dict[str, Any]:
    return frame.model_dump(include=set(FrameScores.model_fields))


def _get_reportable_face(prediction: FramePrediction) -> Face | None:
    return prediction.face if prediction.face and prediction.face.face_class == FaceClass.FACE else None


def _round_score(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else round(float(value), 3)


def _round_box(box_xyxy: FloatArray) -> Box:
    left, top, right, bottom = box_xyxy.astype(float).round(1).tolist()
    return left, top, right, bottom


def _round_keypoints(face: Face) -> list[tuple[float, float, float]]:
    xs, ys = face.points_xy.astype(float).round(1).T.tolist()
    return list(zip(xs, ys, face.point_confidence.astype(float).round(2).tolist(), strict=True))
