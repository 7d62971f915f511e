import re

import numpy as np
import pytest

from wince import advice
from wince.bundles.discovery import load_bundle
from wince.schemas.manifest import ClassifierConfig, CutOff, VerdictThresholds
from wince.tasks.facial_pain.classifiers.cut_offs import CutOffClassifier
from wince.tasks.facial_pain.series import SignSeries
from wince.tasks.facial_pain.verdict import VerdictEvidence, decide_verdict, exceeds_pain_ratio

# Fixed values, so that the expected verdicts do not depend on the calibration of the shipped bundle.
CUT_OFFS = {
    "eyes+ears": CutOff(at=0.75, slope=3.73),
    "eyes": CutOff(at=0.83, slope=4.09),
    "ears": CutOff(at=0.58, slope=7.01),
}
MANIFEST = load_bundle("cattle").manifest.model_copy(
    update={"cut_offs": CUT_OFFS, "deciding_regions": ["eyes", "ears"], "verdict": VerdictThresholds()}
)
REQUIRED_MASK = np.array([True, True, False])
CLASSIFIER = CutOffClassifier(MANIFEST)
NAN = np.nan
# The signs of the eyes, ears and muzzle, then the frame's reason code.
NEGATIVE, POSITIVE = (0.05, 0.05, 0, None), (1, 1, 0, None)
EYES_CLOSED, EAR_FLICK, FAINT = (2, 0, 0, None), (0, 2, 0, None), (0.35, 0.35, 0, None)
NO_EARS, NO_EYES = (0, NAN, 0, "region_hidden"), (NAN, 2, 0, "too_far")
NO_FACE, DARK, OTHER_SPECIES = (NAN, NAN, NAN, "no_face"), (NAN, NAN, NAN, "too_dark"), (NAN, NAN, NAN, "other_species")


def get_outcome(segments, kind="clip", rate=30, slowdown=1, config=None, **evidence_fields):
    """Return the reason codes, or else the verdict, for `segments` of (frame, duration in seconds)."""
    frames = [frame for frame, seconds in segments for _ in range(round(seconds * rate))]
    signs = np.array([frame[:3] for frame in frames], float)
    series = SignSeries(
        np.arange(len(frames)) / rate * slowdown, CLASSIFIER.mask_signs(signs), CLASSIFIER.score_signs(signs), slowdown
    )
    evidence = VerdictEvidence(kind, series, [frame[3] for frame in frames], REQUIRED_MASK, **evidence_fields)
    decision = decide_verdict(evidence, MANIFEST.verdict, config)
    assert bool(decision.reasons) == (decision.verdict == "inconclusive")
    return " ".join(decision.reasons) or decision.verdict


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (NEGATIVE, "no_pain_signs"),
        (POSITIVE, "pain_signs"),
        (EYES_CLOSED, "borderline"),
        (EAR_FLICK, "borderline"),
        (FAINT, "borderline"),
        (NO_EARS, "region_hidden"),
        (NO_EYES, "too_far borderline"),
        (NO_FACE, "no_face"),
        (DARK, "too_dark"),
        (OTHER_SPECIES, "other_species"),
    ],
)
def test_photo_verdicts(frame, expected):
    assert get_outcome([(frame, 1)], "photo", rate=1) == expected


@pytest.mark.parametrize(("rate", "slowdown"), [(10, 1), (30, 1), (30, 8)])
@pytest.mark.parametrize(
    ("segments", "expected"),
    [
        ([(NEGATIVE, 5)], "no_pain_signs"),
        ([(NEGATIVE, 1), (EYES_CLOSED, 0.4), (NEGATIVE, 1)], "no_pain_signs"),
        ([(NEGATIVE, 1), (EAR_FLICK, 0.3), (NEGATIVE, 1), (EYES_CLOSED, 0.3), (NEGATIVE, 1)] * 4, "no_pain_signs"),
        ([(NEGATIVE, 5), (POSITIVE, 1), (NEGATIVE, 4)], "no_pain_signs"),
        ([(NEGATIVE, 6.9), (POSITIVE, 3.1)], "pain_signs"),
        ([(NEGATIVE, 7), (POSITIVE, 3)], "borderline"),
        ([(NEGATIVE, 3), (POSITIVE, 0.5)] * 2, "borderline"),
        ([(NEGATIVE, 3), (POSITIVE, 0.5)] * 3, "pain_signs"),
        ([(NEGATIVE, 60), (EAR_FLICK, 4)], "borderline"),
        ([(NEGATIVE, 96), (POSITIVE, 2)], "borderline"),
        ([(EAR_FLICK, 0.5), (NEGATIVE, 1.3)] * 10, "borderline"),
        ([(POSITIVE, 1.2), (NEGATIVE, 1), (NO_EARS, 5)], "borderline"),
        ([(FAINT, 5)], "borderline"),
        ([(NEGATIVE, 1)], "too_short"),
        ([(POSITIVE, 0.5)], "too_short"),
        ([(NO_FACE, 3), (NEGATIVE, 1)], "too_short"),
        ([(NO_FACE, 8), (NEGATIVE, 3)], "no_pain_signs"),
        ([(NO_EARS, 10)], "region_hidden"),
        ([(DARK, 20), (NEGATIVE, 2)], "too_dark"),
        ([(OTHER_SPECIES, 5), (NEGATIVE, 5)], "other_species"),
        ([(NO_FACE, 5)], "no_face"),
    ],
)
def test_clip_verdicts(segments, expected, rate, slowdown):
    assert get_outcome(segments, rate=rate, slowdown=slowdown) == expected


def test_ambiguous_subject_is_inconclusive():
    assert (
        get_outcome([(POSITIVE, 5)], is_subject_ambiguous=True)
        == get_outcome([(NEGATIVE, 5)], is_subject_ambiguous=True)
        == "several_animals"
    )


def test_pain_ratio_rule_reproduces_published_accuracy():
    """Positive and total frame counts of the 14 unseen clips in Zhang et al. (2025)."""
    in_pain = [(1460, 2677), (1776, 3817), (768, 3252), (344, 3368), (2093, 2958), (1129, 3343), (1959, 3561)]
    in_pain += [(675, 3498), (888, 3613)]
    not_in_pain = [(277, 2982), (937, 2189), (465, 3575), (0, 1908), (5, 2505)]

    def is_positive(positive_count, frame_count):
        scores = np.where(np.arange(frame_count) < positive_count, 0.9, 0.1)
        return exceeds_pain_ratio(
            SignSeries(np.arange(frame_count) / 30, np.zeros((frame_count, 3)), scores), MANIFEST.verdict
        )

    assert sum(is_positive(*clip) for clip in in_pain) == 5
    assert sum(not is_positive(*clip) for clip in not_in_pain) == 4


def test_contribution_is_score_difference_without_region():
    signs = np.array([[0.1, 1.8, 0.0]])
    without_ears = CLASSIFIER.score_signs(np.array([[0.1, NAN, 0.0]]))[0]
    assert CLASSIFIER.compute_contribution(signs, 1) == pytest.approx(CLASSIFIER.score_signs(signs)[0] - without_ears)
    assert CLASSIFIER.compute_contribution(signs, 1) > 0.5 > CLASSIFIER.compute_contribution(signs, 0)


def test_non_deciding_region_does_not_affect_score():
    assert len(set(CLASSIFIER.score_signs(np.array([[0.2, 0.2, 0.0], [0.2, 0.2, 2.0], [0.2, 0.2, NAN]])))) == 1


@pytest.mark.parametrize("verdict", advice.ADVICE)
def test_advice_mentions_vet_and_never_claims_health(verdict):
    text = advice.build_advice(verdict, []) + " ".join([*advice.REMEDIES.values(), *advice.HEADLINES.values()])
    assert "needs a vet" in text
    assert not re.search(r"healthy|\bfine\b|all is well|pain-free", text, re.IGNORECASE)


def test_positive_other_track_prevents_only_a_negative_verdict():
    assert get_outcome([(NEGATIVE, 5)], has_uncleared_other=True) == "several_animals"
    assert get_outcome([(POSITIVE, 5)], has_uncleared_other=True) == "pain_signs"


@pytest.mark.parametrize(
    ("frame", "score", "expected"),
    [
        (NEGATIVE, 0.9, "pain_signs"),
        (NEGATIVE, 0.45, "borderline"),
        (NEGATIVE, 0.1, "no_pain_signs"),
        (POSITIVE, 0.1, "borderline"),
        (NO_EARS, 0.1, "region_hidden"),
    ],
)
def test_trained_classifier_replaces_sign_rules_but_not_quality_rules(frame, score, expected):
    config = ClassifierConfig(recipe="default", kinds=["clip"], negative_threshold=0.4, positive_threshold=0.5)
    assert get_outcome([(frame, 5)], config=config, score=score) == expected


@pytest.mark.parametrize(("sign", "score", "expected"), [(1.5, 0.9, "pain_signs"), (0.0, 0.1, "no_pain_signs")])
def test_skeleton_with_one_region_gets_conclusive_verdicts(sign, score, expected):
    series = SignSeries(np.zeros(1), np.array([[sign]]), np.array([score]))
    evidence = VerdictEvidence("photo", series, [None], np.array([True]))
    assert decide_verdict(evidence, MANIFEST.verdict, None).verdict == expected


@pytest.mark.parametrize("kind", ["photo", "clip"])
def test_positive_verdict_needs_every_required_region(kind):
    """Signs in the eyes and the muzzle do not make up for hidden ears."""
    frame_count = 1 if kind == "photo" else 90
    series = SignSeries(np.arange(frame_count) / 30, np.tile([2, NAN, 2], (frame_count, 1)), np.full(frame_count, 0.9))
    evidence = VerdictEvidence(kind, series, ["region_hidden"] * frame_count, REQUIRED_MASK, score=0.9)
    config = ClassifierConfig(recipe="default", kinds=[kind], negative_threshold=0.4, positive_threshold=0.5)
    for classifier_config in (None, config):
        assert decide_verdict(evidence, MANIFEST.verdict, classifier_config).reasons == ["region_hidden", "borderline"]


@pytest.mark.parametrize(("seconds", "expected"), [(2, "borderline"), (6, "no_pain_signs")])
def test_only_a_long_clip_gets_the_clip_threshold(seconds, expected):
    count, thresholds = 30 * seconds, VerdictThresholds(max_negative_score=0.25, max_negative_clip_score=0.35)
    series = SignSeries(np.arange(count) / 30, np.full((count, 3), 0.3), np.full(count, 0.3))
    decision = decide_verdict(VerdictEvidence("clip", series, [None] * count, REQUIRED_MASK), thresholds, None)
    assert (" ".join(decision.reasons) or decision.verdict) == expected
