"""The stages of a facial pain assessment, in order."""

from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice

from wince.media.frame import Frame, Media
from wince.media.prefetch import prefetch_items
from wince.pose.alignment import FaceAligner
from wince.pose.detector import FaceDetector
from wince.pose.tracker import TrackedDetection, Tracker
from wince.runtime.session import NetworkSessions
from wince.schemas.manifest import Manifest
from wince.schemas.result import LiveScore
from wince.tasks.facial_pain.classifiers.factory import create_classifier
from wince.tasks.facial_pain.frame_buffer import FrameBuffer, FrameBuffers
from wince.tasks.facial_pain.live_state import LiveState
from wince.tasks.facial_pain.region_encoder import RegionEncoder
from wince.tasks.facial_pain.result_builder import PipelineOutput, ResultBuilder
from wince.tasks.facial_pain.subject import SubjectSelector
from wince.tasks.facial_pain.verdict import collect_evidence, decide_verdict

ProgressCallback = Callable[[float], None]


class FacialPainPipeline:
    """The stages for one bundle. They keep no state between calls, so threads may share them."""

    def __init__(self, manifest: Manifest, sessions: NetworkSessions) -> None:
        self.manifest, self._sessions = manifest, sessions
        self.aligner = FaceAligner(manifest.skeleton)
        self.detector = FaceDetector(sessions, self.aligner, manifest.face_px, manifest.quality.face_confidence)
        self.region_encoder = RegionEncoder(manifest, sessions, self.aligner)
        self.classifier = create_classifier(manifest, sessions, self.aligner)
        self.result_builder = ResultBuilder(manifest, self.aligner)

    def assess_media(self, media: Media, on_progress: ProgressCallback | None = None) -> PipelineOutput:
        """Run every stage on `media`. `on_progress` gets the fraction of a clip completed after each batch."""
        manifest = self.manifest
        buffers, selector = self.create_buffers(media.slowdown), SubjectSelector(manifest.verdict.frame_threshold)

        with closing(self.track_faces(media)) as batches:
            for detections in batches:
                encodings = self.region_encoder.encode_frames(detections, media.kind, buffers.embeddings)
                predictions = self.classifier.predict_frames(detections, encodings, buffers.classifier_inputs)
                selector.add_frames(detections, predictions)
                if on_progress and media.duration_s:
                    on_progress(min(detections[-1].frame.time_s / media.duration_s, 1.0))

        subject = selector.select_subject()
        scores = self.classifier.score_media(subject.predictions)
        evidence = collect_evidence(media, subject, scores, manifest.skeleton)
        decision = decide_verdict(evidence, manifest.verdict, manifest.classifier)
        return self.result_builder.build_output(media, subject, scores, evidence.series, decision)

    def score_live_frame(self, frame: Frame, state: LiveState) -> LiveScore:
        """Run the per-frame stages on `frame`, and update `state` in place."""
        state.begin_frame(frame.time_s, self.manifest.sha256)
        buffers = self.create_buffers(1.0, state)
        detections = list(Tracker(self.detector, 1.0, state.tracker).track_frames([frame]))
        state.tracker.drop_inactive_tracks()
        encodings = self.region_encoder.encode_frames(detections, "clip", buffers.embeddings)
        [prediction] = self.classifier.predict_frames(detections, encodings, buffers.classifier_inputs)
        return self.result_builder.build_live_score(prediction)

    def track_faces(self, media: Media) -> Generator[list[TrackedDetection]]:
        """Decode `media` and yield a detection for each frame, in batches whose size the runtime chooses."""
        batches = self._generate_batches(media)
        # In its own thread, tracking overlaps with the later stages.
        return prefetch_items(batches, 1) if media.kind == "clip" else batches

    def _generate_batches(self, media: Media) -> Generator[list[TrackedDetection]]:
        sessions = self._sessions
        # Without `closing`, an exception's traceback would keep the decoder and its thread alive.
        with closing(media.iter_frames(sessions.hwaccel_factory)) as frames:
            detections = Tracker(self.detector, media.slowdown).track_frames(frames)
            for first in detections:
                batch_size = sessions.max_batch_pixels // (first.frame.width * first.frame.height)
                yield [first, *islice(detections, min(max(batch_size, 1), sessions.max_batch_frames) - 1)]

    def create_buffers(self, slowdown: float, state: LiveState | None = None) -> FrameBuffers:
        """Return the frame buffers for one photo or clip, or those that read and write a live stream's `state`."""
        state, window_length = state or LiveState(), self.manifest.window_length
        return FrameBuffers(
            FrameBuffer(window_length, slowdown, state.embedding_history),
            FrameBuffer(window_length, slowdown, state.classifier_history),
        )
