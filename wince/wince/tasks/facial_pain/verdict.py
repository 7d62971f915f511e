"""Every rule that decides the verdict. A false negative does the most harm, so uncertain cases are inconclusive."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from wince.geometry import BoolArray
from wince.media.frame import Media
from wince.schemas.manifest import ClassifierConfig, VerdictThresholds
from wince.schemas.result import MediaKind, ReasonCode, Verdict
from wince.schemas.skeleton import Skeleton
from wince.tasks.facial_pain.classifiers.protocol import MediaScores
from wince.tasks.facial_pain.series import SignSeries
from wince.tasks.facial_pain.subject import Subject

# Fractions of the frames with a face.
MIN_REASON_FRACTION = 0.2
MAX_OTHER_SPECIES_FRACTION = 0.4
# Of all frames. With fewer faces, `no_face` is the first reason.
MIN_FACE_FRACTION = 0.1


@dataclass(frozen=True)
class VerdictEvidence:
    """Everything that the verdict depends on, besides the manifest's thresholds."""

    kind: MediaKind
    series: SignSeries
    frame_reasons: list[ReasonCode | None]  # why a required region was not scored in each frame
    required_mask: BoolArray  # (region_count,)
    score: float | None = None
    is_subject_ambiguous: bool = False
    has_uncleared_other: bool = False

    @property
    def complete_mask(self) -> BoolArray:
        """The frames in which every required region was scored."""
        return np.asarray(~np.isnan(self.series.signs[:, self.required_mask]).any(1))

    @property
    def face_frame_count(self) -> int:
        return len(self.frame_reasons) - self.frame_reasons.count("no_face")


@dataclass(frozen=True)
class Decision:
    """`reasons` is non-empty exactly when `verdict` is inconclusive."""

    verdict: Verdict
    reasons: list[ReasonCode] = field(default_factory=list)


def collect_evidence(media: Media, subject: Subject, scores: MediaScores, skeleton: Skeleton) -> VerdictEvidence:
    """Combine the outputs of the earlier stages."""
    times_s = np.array([prediction.time_s for prediction in subject.predictions])
    frame_scores = np.array([prediction.score for prediction in subject.predictions])
    return VerdictEvidence(
        kind=media.kind,
        series=SignSeries(times_s, scores.deciding_signs, frame_scores, media.slowdown),
        frame_reasons=[prediction.reason for prediction in subject.predictions],
        required_mask=np.array(skeleton.required_mask),
        score=scores.score,
        is_subject_ambiguous=subject.is_ambiguous,
        has_uncleared_other=subject.has_uncleared_other,
    )


def decide_verdict(
    evidence: VerdictEvidence, thresholds: VerdictThresholds, config: ClassifierConfig | None
) -> Decision:
    """Return the verdict: by the trained classifier's `config`, or by the rules on signs if that is None."""
    override = classify_score(evidence.score, config, evidence.kind) if config else None
    decision = decide_with_override(evidence, thresholds, override)
    if decision.verdict == "no_pain_signs" and evidence.has_uncleared_other:
        return Decision("inconclusive", ["several_animals"])
    return decision


def classify_score(score: float | None, config: ClassifierConfig, kind: MediaKind) -> Verdict:
    """Apply the thresholds of `config` to `score`. A classifier trained only on clips gives a photo no negative."""
    if score is None:
        return "inconclusive"
    if score > config.positive_threshold:
        return "pain_signs"
    allows_negative = kind == "clip" or "photo" in config.kinds
    return "no_pain_signs" if score <= config.negative_threshold and allows_negative else "inconclusive"


def decide_with_override(
    evidence: VerdictEvidence, thresholds: VerdictThresholds, override: Verdict | None
) -> Decision:
    """Return the verdict on the subject's own frames. `override` replaces the rules on signs, not those on quality."""
    series = evidence.series

    def is_sufficient(mask: BoolArray) -> bool:
        if evidence.kind == "photo":
            return bool(mask.any())
        min_frame_count = thresholds.min_scored_fraction * evidence.face_frame_count
        return series.compute_duration(mask) >= thresholds.min_scored_s - 1e-6 and int(mask.sum()) >= min_frame_count

    if evidence.frame_reasons.count("other_species") > MAX_OTHER_SPECIES_FRACTION * evidence.face_frame_count:
        return Decision("inconclusive", ["other_species"])
    quality_reasons = [] if is_sufficient(evidence.complete_mask) else _list_quality_reasons(evidence, thresholds)
    if evidence.is_subject_ambiguous:
        return Decision("inconclusive", ["several_animals", *quality_reasons])
    is_over_ratio = exceeds_pain_ratio(series, thresholds)
    if quality_reasons:
        # Signs in the regions that were scored are reported too.
        has_signs = is_over_ratio and is_sufficient(series.scored_mask)
        return Decision("inconclusive", [*quality_reasons, "borderline"] if has_signs else quality_reasons)
    if override == "pain_signs" if override else _is_positive(evidence, thresholds):
        return Decision("pain_signs")
    is_negative = override == "no_pain_signs" and not is_over_ratio if override else _is_negative(evidence, thresholds)
    return Decision("no_pain_signs") if is_negative else Decision("inconclusive", ["borderline"])


def compute_pain_ratio(series: SignSeries, thresholds: VerdictThresholds) -> float:
    """Return the fraction of the scored frames whose score exceeds `thresholds.frame_threshold`."""
    return series.compute_fraction(series.scores > thresholds.frame_threshold)


def exceeds_pain_ratio(series: SignSeries, thresholds: VerdictThresholds) -> bool:
    """Apply the rule of Zhang et al. (2025): the fraction of positive frames exceeds `thresholds.pain_ratio`."""
    return compute_pain_ratio(series, thresholds) > thresholds.pain_ratio


def _is_positive(evidence: VerdictEvidence, thresholds: VerdictThresholds) -> bool:
    series = evidence.series
    if evidence.kind == "photo":
        sign_count = int((series.signs >= thresholds.faint_sign).sum())
        return exceeds_pain_ratio(series, thresholds) and sign_count >= series.min_agreeing_regions
    return exceeds_pain_ratio(series, thresholds) or (
        len(series.find_bursts(thresholds)) >= thresholds.min_burst_count
        and series.compute_fraction(series.compute_burst_mask(thresholds)) >= thresholds.min_burst_fraction
    )


def _is_negative(evidence: VerdictEvidence, thresholds: VerdictThresholds) -> bool:
    series, complete_mask = evidence.series, evidence.complete_mask
    marked_mask = (series.signs >= thresholds.marked_sign).sum(1) > 0
    if evidence.kind == "photo":
        return not ((series.scores > thresholds.max_negative_score) | marked_mask).any()

    def compute_max_fraction(mask: BoolArray) -> float:
        """Take the higher of the fractions of scored and of complete frames, so that partial ones cannot dilute it."""
        return max(series.compute_fraction(mask), float(mask[complete_mask].mean()))

    is_long = series.compute_duration(complete_mask) >= thresholds.min_long_clip_s
    max_score = (thresholds.max_negative_clip_score if is_long else None) or thresholds.max_negative_score
    uncertain_mask = series.scores > max_score
    sustained_uncertain_mask = series.drop_short_runs(uncertain_mask, thresholds.min_run_s)
    sustained_marked_mask = series.drop_short_runs(marked_mask, thresholds.min_run_s)
    return (
        len(series.find_bursts(thresholds)) < 2
        and compute_max_fraction(series.scores > thresholds.frame_threshold) <= thresholds.max_negative_ratio
        and compute_max_fraction(sustained_uncertain_mask) <= thresholds.pain_ratio
        and compute_max_fraction(sustained_marked_mask) <= thresholds.max_marked_fraction
        and not series.find_runs(marked_mask | series.compute_burst_mask(thresholds), thresholds.max_transient_s)
    )


def _list_quality_reasons(evidence: VerdictEvidence, thresholds: VerdictThresholds) -> list[ReasonCode]:
    """Return the frequent frame reasons, most frequent first. The list is never empty."""
    counts = Counter(reason for reason in evidence.frame_reasons if reason and reason != "no_face")
    min_count = MIN_REASON_FRACTION * evidence.face_frame_count
    reasons: list[ReasonCode] = [reason for reason, count in counts.most_common() if count >= min_count]
    if evidence.face_frame_count < MIN_FACE_FRACTION * len(evidence.frame_reasons):
        reasons.insert(0, "no_face")
    if evidence.kind == "clip" and (not reasons or evidence.series.frame_durations_s.sum() < thresholds.min_scored_s):
        reasons.append("too_short")
    return reasons or ["region_hidden"]
