"""Runs the pipeline once on each file, and caches the features that a pain classifier is fitted on."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wince.bundles.bundle import Bundle
from wince.errors import WinceError
from wince.geometry import BoolArray, FloatArray, RotatedCrop, UInt8Image
from wince.media.frame import Media
from wince.media.loader import open_media
from wince.runtime.loader import load_sessions
from wince.schemas.manifest import Recipe
from wince.schemas.result import MediaKind, Verdict
from wince.schemas.skeleton import FaceClass
from wince.tasks.facial_pain.classifiers.learned import build_classifier_inputs
from wince.tasks.facial_pain.classifiers.zhang2025 import encode_faces
from wince.tasks.facial_pain.frame_buffer import FrameBuffer
from wince.tasks.facial_pain.pipeline import FacialPainPipeline
from wince.tasks.facial_pain.subject import Subject, SubjectSelector
from wince.tasks.facial_pain.verdict import collect_evidence, decide_with_override
from wince_training.pain.control_features import compute_colour_statistics, encode_background, encode_sham_crop
from wince_training.pain.dataset import Example
from wince_training.pain.head_pose import UNKNOWN_POSE, estimate_head_pose

FACE_CROP_PX = 128
LEGACY_CACHE_GLOB = "[0-9a-f]" * 16 + "/*"  # the entries of 0.2.0, which held a picture of each face
THREAD_COUNT = 2
# The manifest's fields that do not affect features.
METADATA_FIELDS = {"name", "version", "basis", "sha256", "figures", "credits", "evaluation"}
ProgressWrapper = Callable[[Iterable[Any], int, str], Iterable[Any]]  # (items, count, description) -> the same items


def _create_missing_array() -> Any:
    return np.full((1, 1, 1), np.nan)


@dataclass(frozen=True)
class Features:
    """The features of one file's subject. NaN marks a region that was not scored. The defaults mean "no face".

    The published recipe treats the whole face as one region. In the default recipe, the last feature is the sign.
    """

    kind: MediaKind
    reason_codes: str  # that rule out a negative verdict whatever the score, separated by spaces
    allows_positive: bool = False  # whether enough of the face was visible for a positive verdict
    appearance: FloatArray = field(default_factory=_create_missing_array)  # (regions, features): the mean over frames
    frame_features: FloatArray = field(default_factory=_create_missing_array)  # (frames, regions, features)
    sequence_indices: NDArray[np.int32] = field(default_factory=_create_missing_array)  # (frames, regions, time)
    head_pose: FloatArray = field(default_factory=UNKNOWN_POSE.copy)
    # The clearest frame's time_s, then the face crop's x, y, side and angle. No pixels are cached, because the cache
    # outlives a purged file.
    face_location: FloatArray = field(default_factory=_create_missing_array)
    # For the controls, from the clearest frame. Each has shape (features,).
    sham_crop: FloatArray = field(default_factory=_create_missing_array)
    face_blanked: FloatArray = field(default_factory=_create_missing_array)
    mean_colour: FloatArray = field(default_factory=_create_missing_array)

    @property
    def valid_mask(self) -> BoolArray:
        """Whether each region was scored in any frame, shape (regions,)."""
        return np.asarray(~np.isnan(self.appearance[:, -1]))

    @property
    def is_usable(self) -> bool:
        return self.allows_positive and not np.isnan(self.appearance).all()

    def get_sequences(self, region: int, selection: slice = slice(None)) -> FloatArray:
        """Return the sequence that ends at each frame in which `region` was scored, shape (frames, time, features)."""
        indices = self.sequence_indices[~np.isnan(self.frame_features[:, region, -1]), region][selection]
        return np.asarray(self.frame_features[indices, region], np.float32)

    def gate_verdict(self, verdict: Verdict) -> Verdict:
        """Apply the pipeline's visibility rules to a classifier's `verdict`."""
        is_allowed = {"pain_signs": self.allows_positive, "no_pain_signs": not self.reason_codes}
        return verdict if is_allowed.get(verdict) else "inconclusive"


@dataclass(frozen=True)
class Sample:
    example: Example
    features: Features

    def load_face_crop(self) -> UInt8Image:
        """Decode the file and return its clearest face, upright. Without a face, return one black pixel."""
        if np.isnan(self.features.face_location).any():
            return np.zeros((1, 1, 3), np.uint8)
        time_s, *crop = self.features.face_location.tolist()
        frame = next(frame for frame in open_media(self.example.path).iter_frames() if frame.time_s >= time_s)
        return frame.extract_crop(RotatedCrop(*crop), FACE_CROP_PX)


def extract_features(
    examples: Sequence[Example], bundle: Bundle, recipe: Recipe, cache_directory: Path, show_progress: ProgressWrapper
) -> list[Sample]:
    """Return a sample for each of `examples`, in order. Any pain classifier in `bundle` is ignored.

    Features are cached under `cache_directory`, keyed by the file's content, the recipe and the bundle's networks.
    """
    extractor = _FeatureExtractor(bundle, recipe)
    for legacy_path in cache_directory.glob(LEGACY_CACHE_GLOB):
        if legacy_path.suffix in (".npz", ".partial"):
            legacy_path.unlink(missing_ok=True)
    (directory := cache_directory / "features" / extractor.cache_key).mkdir(mode=0o700, parents=True, exist_ok=True)

    def load_or_extract(example: Example) -> Features:
        if not (path := directory / f"{example.digest}.npz").exists():
            with path.with_suffix(".partial").open("wb") as file:
                np.savez(file, **vars(extractor.extract_file(example.path)))
            path.with_suffix(".partial").replace(path)
        with np.load(path) as arrays:
            return Features(**{name: array if array.ndim else array.item() for name, array in arrays.items()})

    distinct = {example.digest: example for example in examples}
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        results = show_progress(executor.map(load_or_extract, distinct.values()), len(distinct), "Extracting features")
        features = dict(zip(distinct, results, strict=True))
    return [Sample(example, features[example.digest]) for example in examples]


class _FeatureExtractor:
    """Runs the stages of the pipeline up to the classifier's inputs. Threads may share it."""

    def __init__(self, bundle: Bundle, recipe: Recipe) -> None:
        changes = {"classifier": None, "deciding_regions": bundle.manifest.skeleton.region_names}
        self._manifest = manifest = bundle.manifest.model_copy(update=changes)
        self._sessions = load_sessions(bundle.with_manifest(manifest), "openvino")["half"]
        self._pipeline, self._paper_encoder = FacialPainPipeline(manifest, self._sessions), None
        if recipe == "paper":
            from wince_training.pain.imagenet_encoder import ImagenetSession  # It needs torch.

            self._paper_encoder = ImagenetSession()
        hashes = [manifest.sha256[f"{name}.onnx"] for name in manifest.network_names]
        settings, layout = manifest.model_dump_json(exclude=METADATA_FIELDS), [item.name for item in fields(Features)]
        self.cache_key = hashlib.sha256(f"{version('wince')}{recipe}{hashes}{settings}{layout}".encode()).hexdigest()[
            :16
        ]

    def extract_file(self, path: Path) -> Features:
        pipeline, manifest, aligner = self._pipeline, self._manifest, self._pipeline.aligner
        try:
            subject, rows = self._encode_subject(media := open_media(path))
        except WinceError as error:
            return Features("photo", error.code)
        scores = pipeline.classifier.score_media(subject.predictions)
        evidence = collect_evidence(media, subject, scores, manifest.skeleton)
        # `borderline` depends on the base bundle's scores, not on visibility.
        reasons = decide_with_override(evidence, manifest.verdict, "no_pain_signs").reasons
        reason_codes = " ".join(code for code in reasons if code != "borderline")
        evidence_frame = subject.evidence_frames["clearest"]
        if (face := evidence_frame.prediction.face) is None or face.face_class != FaceClass.FACE:
            return Features(media.kind, reason_codes)

        frame, encoder = evidence_frame.frame, self._sessions.encoder
        faces = [prediction.face for prediction in subject.predictions if prediction.face]
        valid_mask, crop = ~np.isnan(rows[..., -1]), aligner.get_face_crop(face.points_xy, face.visible_mask)
        return Features(
            media.kind,
            reason_codes,
            allows_positive=decide_with_override(evidence, manifest.verdict, "pain_signs").verdict == "pain_signs",
            appearance=np.array([_average_rows(rows[mask, region]) for region, mask in enumerate(valid_mask.T)]),
            frame_features=rows if self._paper_encoder else rows[..., [*range(manifest.embedding_size), -1]],
            sequence_indices=self._index_sequences(subject, valid_mask, media.slowdown),
            head_pose=estimate_head_pose([item for item in faces if item.face_class == FaceClass.FACE], aligner),
            face_location=np.array([frame.time_s, crop.x, crop.y, crop.side, crop.angle], np.float64),
            sham_crop=encode_sham_crop(frame, face, aligner, encoder, manifest),
            face_blanked=encode_background(frame, face, aligner, encoder, manifest),
            mean_colour=compute_colour_statistics(frame),
        )

    def _encode_subject(self, media: Media) -> tuple[Subject, FloatArray]:
        """Return the subject and its classifier inputs, shape (frames, regions, features)."""
        pipeline, batches = self._pipeline, []
        selector = SubjectSelector(self._manifest.verdict.frame_threshold)
        buffers = pipeline.create_buffers(media.slowdown)
        for detections in pipeline.track_faces(media):
            encodings = pipeline.region_encoder.encode_frames(detections, media.kind, buffers.embeddings)
            predictions = pipeline.classifier.predict_frames(detections, encodings, buffers.classifier_inputs)
            selector.add_frames(detections, predictions)
            if self._paper_encoder:
                batches.append(encode_faces(self._paper_encoder, pipeline.aligner, detections).astype(np.float16))
            else:
                batches.append(build_classifier_inputs(encodings).astype(np.float16))
        subject, rows = selector.select_subject(), np.concatenate(batches)
        rows[[prediction.face is None for prediction in subject.predictions]] = np.nan  # Another animal was tracked.
        return subject, rows

    def _index_sequences(self, subject: Subject, valid_mask: BoolArray, slowdown: float) -> NDArray[np.int32]:
        """Return the frame indices of the sequence that the pipeline builds for each frame and region."""
        buffer = FrameBuffer(self._manifest.window_length, slowdown)
        indices = np.zeros((*valid_mask.shape, self._manifest.window_length), np.int32)
        for frame, region in zip(*np.nonzero(valid_mask), strict=True):
            indices[frame, region] = buffer.add_frame(region, subject.predictions[frame].time_s, 0, frame)
        return indices


def _average_rows(rows: FloatArray) -> FloatArray:
    return rows.mean(0, np.float32) if len(rows) else np.full(rows.shape[1], np.nan, np.float32)
