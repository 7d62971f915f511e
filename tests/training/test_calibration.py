"""Thresholds that are fitted to out-of-fold signs."""

import numpy as np
import pytest

from wince.pose.tracker import Neighbours
from wince.schemas.manifest import VerdictThresholds
from wince_training.labels.observations import Observation
from wince_training.signs.calibration import FrameSigns, ScoredObservation, calibrate_verdict, decide_outcome


def create_observations(pain_effect, seed):
    """Return 40 observations of 40 frames. Each sign varies by animal and by frame, and rises with pain."""
    random, observations = np.random.default_rng(seed), []
    for index in range(40):
        is_pain = index % 2 == 1
        signs = 0.45 + pain_effect * is_pain + random.normal(0, 0.04, 3) + random.normal(0, 0.12, (40, 3))
        observation = Observation(str(index), "day 1", "any", is_pain, {}, [])
        observations.append(ScoredObservation(observation, [FrameSigns(row, None, Neighbours()) for row in signs]))
    return observations


@pytest.fixture(scope="module")
def uncalibrated(assessor):
    return assessor.manifest.model_copy(update={"deciding_regions": [], "cut_offs": {}, "verdict": VerdictThresholds()})


def list_photo_verdicts(observations, manifest, is_pain):
    frames = [frame for item in observations if item.observation.is_pain == is_pain for frame in item.frames]
    return np.array([decide_outcome([frame], manifest).verdict for frame in frames])


@pytest.mark.parametrize(("pain_effect", "min_flagged", "max_flagged"), [(0.0, 0.0, 0.2), (0.3, 0.8, 1.0)])
def test_error_rates_hold_on_new_animals_however_weak_the_model(uncalibrated, pain_effect, min_flagged, max_flagged):
    manifest = calibrate_verdict(uncalibrated, create_observations(pain_effect, seed=0))
    new_observations = create_observations(pain_effect, seed=1)
    in_pain, not_in_pain = (list_photo_verdicts(new_observations, manifest, is_pain) for is_pain in (True, False))
    assert manifest.deciding_regions == ["eyes", "ears"]
    assert (in_pain == "no_pain_signs").mean() < 0.07
    assert (not_in_pain == "pain_signs").mean() < 0.16
    assert min_flagged <= (in_pain == "pain_signs").mean() <= max_flagged


def test_clip_is_negative_where_its_single_frames_are_inconclusive(uncalibrated):
    observations = create_observations(0.15, seed=0)
    manifest = calibrate_verdict(uncalibrated, observations)
    clip_verdicts = np.array([decide_outcome(item.frames, manifest).verdict for item in observations])
    assert "no_pain_signs" not in clip_verdicts[1::2]
    photo_fraction = (list_photo_verdicts(observations, manifest, False) == "no_pain_signs").mean()
    assert (clip_verdicts[::2] == "no_pain_signs").mean() > photo_fraction + 0.1


def test_no_verdict_is_conclusive_without_scored_frames_of_both_classes(uncalibrated):
    observations = create_observations(0.3, seed=0)[::2]
    manifest = calibrate_verdict(uncalibrated, observations)
    assert set(list_photo_verdicts(observations, manifest, False)) == {"inconclusive"}
