"""Tracking of the most prominent face through a clip."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from wince.geometry import compute_iou
from wince.media.borders import mark_content_boxes
from wince.media.frame import Frame
from wince.pose.detector import FaceDetector, compute_prominence
from wince.pose.face import AppearanceDescriptor, Face, interpolate_face
from wince.schemas.skeleton import FaceClass

# Intervals are seconds of real time.
POSE_INTERVAL_S = 0.09
SLOW_POSE_INTERVAL_S = 0.16
SCAN_INTERVAL_S = 1.0
SEARCH_INTERVAL_S = 0.29  # between scans while no face is tracked
MIN_LARGE_FACE_FRACTION = 0.4  # of the frame's longer side. While such a face is alone, scans skip small faces.
MIN_TRACKING_CONFIDENCE = 0.3
# Motion is the mean keypoint displacement between two poses, as a fraction of the face's size.
NOISE_MOTION, SLOW_MOTION, FAST_MOTION = 0.03, 0.05, 0.08
# Ratios of another face's prominence to that of the tracked face.
SWITCH_PROMINENCE_RATIO = 1.6
COMPETING_PROMINENCE_RATIO = 0.8
SIMILAR_SIZE_RATIO = 0.6  # of another face's size to that of the tracked face
MIN_APPEARANCE_SIMILARITY = 0.8
MIN_TRACKING_IOU = 0.25


@dataclass(frozen=True)
class Neighbours:
    """The other faces of the bundle's species at the last scan."""

    count: int = 0
    has_similar_size: bool = False  # One is about as large as the tracked face, or larger.
    has_competitor: bool = False  # One is about as prominent, so either may be the subject.


@dataclass(frozen=True)
class TrackedDetection:
    """The tracked face in one frame. `track_id` identifies the animal."""

    frame: Frame
    face: Face | None
    track_id: int
    neighbours: Neighbours


@dataclass
class TrackerState:
    """Everything that a `Tracker` carries between frames."""

    face: Face | None = None
    track_id: int = 0
    appearances: dict[int, AppearanceDescriptor] = field(default_factory=dict)  # by track id
    other_faces: list[Face] = field(default_factory=list)  # at the last scan
    neighbours: Neighbours = field(default_factory=Neighbours)
    last_scan_s: float = -math.inf

    def drop_inactive_tracks(self) -> None:
        self.appearances = {key: value for key, value in self.appearances.items() if key == self.track_id}


class Tracker:
    """Tracks one photo, clip or stream. `slowdown` is that of `Media`, and `state` is updated in place.

    The face network runs 6 to 10 times per second, or on every frame during fast motion.
    """

    def __init__(self, detector: FaceDetector, slowdown: float, state: TrackerState | None = None) -> None:
        self._detector, self._slowdown = detector, slowdown
        self._state = state or TrackerState()

    def track_frames(self, frames: Iterable[Frame]) -> Iterator[TrackedDetection]:
        """Yield one detection for each of `frames`, which must be in time order."""
        pending_frames: list[Frame] = []
        last_pose_s, interval_s = -math.inf, POSE_INTERVAL_S
        for frame in mark_content_boxes(frames):
            pending_frames.append(frame)
            if frame.time_s - last_pose_s >= interval_s * self._slowdown:
                previous, elapsed_s = self._state.face, (frame.time_s - last_pose_s) / self._slowdown
                yield from self._track_segment(pending_frames)
                current = self._state.face
                speed = _compute_motion(previous, current) / elapsed_s if previous and current else math.inf
                interval_s = SLOW_POSE_INTERVAL_S if speed * SLOW_POSE_INTERVAL_S < SLOW_MOTION else POSE_INTERVAL_S
                pending_frames, last_pose_s = [], frame.time_s
        if pending_frames:
            yield from self._track_segment(pending_frames)

    def _track_segment(self, frames: list[Frame]) -> Iterator[TrackedDetection]:
        """Estimate the pose in the last of `frames`. Interpolate the others, or estimate each if the motion is fast."""
        *intermediate_frames, last_frame = frames
        state = self._state
        previous = state.face
        [current] = self._update_faces([last_frame], [previous]) if previous else [None]
        faces: Sequence[Face | None]
        if previous and current:
            faces = priors = [interpolate_face(previous, current, n / len(frames)) for n in range(1, len(frames))]
            if _compute_motion(previous, current) >= FAST_MOTION:
                faces = self._update_faces(intermediate_frames, priors)
        else:
            *faces, current = self._follow_face(frames, previous) if intermediate_frames else [None]
        yield from map(self._build_detection, intermediate_frames, faces)
        state.face = current
        scan_interval_s = (SCAN_INTERVAL_S if current else SEARCH_INTERVAL_S) * self._slowdown
        if (previous and not current) or last_frame.time_s - state.last_scan_s >= scan_interval_s:
            self._scan_frame(last_frame)
        if state.face and state.face.appearance:
            state.appearances[state.track_id] = state.face.appearance
        yield self._build_detection(last_frame, state.face)

    def _follow_face(self, frames: list[Frame], face: Face | None) -> Iterator[Face | None]:
        """Yield `face` in each of `frames`, searching around its position in the frame before, until it is lost."""
        for frame in frames:
            yield (face := face and self._update_faces([frame], [face])[0])

    def _update_faces(self, frames: list[Frame], priors: list[Face]) -> list[Face | None]:
        """Return the face near each of `priors` in its frame, smoothed, or None where it is lost."""
        return list(map(_smooth_face, priors, self._detector.refine_faces(frames, priors)))

    def _scan_frame(self, frame: Frame) -> None:
        """Detect the other faces in `frame`. Recover the tracked face, or switch to a much more prominent one."""
        state = self._state
        state.last_scan_s = frame.time_s
        is_large = state.face is not None and state.face.size >= MIN_LARGE_FACE_FRACTION * frame.content_size.max()
        faces = self._detector.detect_faces(frame, state.face, large_only=is_large and not state.other_faces)
        tracked = state.face or next((face for face in faces if self._matches_current_track(face)), None)
        switch_prominence = SWITCH_PROMINENCE_RATIO * compute_prominence(tracked, frame) if tracked else -math.inf
        if faces and compute_prominence(faces[0], frame) > switch_prominence:
            faces, tracked = [*faces, state.face] if state.face else faces, faces[0]
            state.track_id = self._assign_track_id(tracked)
        state.face = tracked
        if tracked:
            state.other_faces = [face for face in faces if face is not tracked and face.face_class == FaceClass.FACE]
            threshold = COMPETING_PROMINENCE_RATIO * compute_prominence(tracked, frame)
            state.neighbours = Neighbours(
                count=len(state.other_faces),
                has_similar_size=any(face.size >= SIMILAR_SIZE_RATIO * tracked.size for face in state.other_faces),
                has_competitor=any(compute_prominence(face, frame) >= threshold for face in state.other_faces),
            )

    def _matches_current_track(self, face: Face) -> bool:
        state = self._state
        is_other_face = any(compute_iou(face.box_xyxy, other.box_xyxy) > 0.5 for other in state.other_faces)
        return not is_other_face and _is_similar(face, state.appearances.get(state.track_id))

    def _assign_track_id(self, face: Face) -> int:
        """Return the id of an earlier track with a similar appearance, or else a new id."""
        for track_id, appearance in self._state.appearances.items():
            if track_id != self._state.track_id and _is_similar(face, appearance):
                return track_id
        return max(self._state.appearances, default=-1) + 1

    def _build_detection(self, frame: Frame, face: Face | None) -> TrackedDetection:
        return TrackedDetection(frame, face, self._state.track_id, self._state.neighbours)


def _smooth_face(prior: Face, face: Face | None) -> Face | None:
    if face is None or face.confidence < MIN_TRACKING_CONFIDENCE or not _is_similar(face, prior.appearance):
        return None
    if compute_iou(face.box_xyxy, prior.box_xyxy) < MIN_TRACKING_IOU:  # another animal, or a scene cut
        return None
    # Small displacements are mostly noise from the network.
    return interpolate_face(prior, face, min(0.3 + 0.7 * _compute_motion(prior, face) / NOISE_MOTION, 1.0))


def _compute_motion(previous: Face, current: Face) -> float:
    return float(np.linalg.norm(current.points_xy - previous.points_xy, axis=1).mean()) / max(previous.size, 1)


def _is_similar(face: Face, appearance: AppearanceDescriptor | None) -> bool:
    similarity = face.appearance.compute_similarity(appearance) if face.appearance and appearance else 0.0
    return similarity >= MIN_APPEARANCE_SIMILARITY
