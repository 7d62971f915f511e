"""Pools files into observations. An observation is one animal at one time point."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from pydantic import BaseModel

from wince.schemas.record import normalize_tag
from wince.schemas.result import Verdict
from wince_training.evaluation.cross_validation import CrossValidator
from wince_training.evaluation.metrics import Metrics, Runs, compute_metrics
from wince_training.pain.dataset import Example
from wince_training.pain.provenance import Outcome


class Observation(BaseModel):
    farm: str
    animal: str
    timepoint: str
    pain: bool
    files: int
    score: float | None
    verdict: Verdict


class ObservationReport(BaseModel):
    """In these metrics, `files` and `pain_files` count observations."""

    overall: Metrics
    controls: dict[str, Metrics]
    observations: list[Observation]  # from the first seed


def evaluate_observations(
    examples: Sequence[Example],
    validator: CrossValidator,
    runs: Runs,
    control_runs: Mapping[str, Runs],
    pain_ratio: float,
) -> ObservationReport | None:
    """Pool `runs` and `control_runs` by observation, or return None if no example has a time point.

    Examples without a time point are excluded. A time point at which an animal has both labels gives two observations.
    """
    indices_by_key = defaultdict(list)
    for index, example in enumerate(examples):
        if example.timepoint:
            indices_by_key[example.animal, normalize_tag(example.timepoint), example.is_pain].append(index)
    if not (members := [indices_by_key[key] for key in sorted(indices_by_key)]):
        return None
    first_indices = [indices[0] for indices in members]

    def pool_run(run: Sequence[Outcome]) -> list[Outcome]:
        return [pool_outcomes([run[index] for index in indices], pain_ratio) for indices in members]

    def compute_pooled_metrics(runs: Runs) -> Metrics:
        labels, groups = validator.labels[first_indices], validator.groups[first_indices]
        return compute_metrics([pool_run(run) for run in runs], labels, groups)

    return ObservationReport(
        overall=compute_pooled_metrics(runs),
        controls={name: compute_pooled_metrics(control) for name, control in control_runs.items()},
        observations=[
            Observation(
                farm=(example := examples[indices[0]]).farm,
                animal=example.tag,
                timepoint=example.timepoint,
                pain=example.is_pain,
                files=len(indices),
                **outcome._asdict(),
            )
            for indices, outcome in zip(members, pool_run(runs[0]), strict=True)
        ],
    )


def pool_outcomes(outcomes: Sequence[Outcome], pain_ratio: float) -> Outcome:
    """Return the mean score of the scored `outcomes`, and a verdict from theirs, as for the frames of a clip.

    It is positive if more than `pain_ratio` of them are positive, and otherwise negative if most are negative.
    """
    if not (scored := [(score, verdict) for score, verdict in outcomes if score is not None]):
        return Outcome(None, "inconclusive")
    scores, verdicts = zip(*scored, strict=True)
    if verdicts.count("pain_signs") > pain_ratio * len(verdicts):
        return Outcome(round(fmean(scores), 4), "pain_signs")
    is_negative = verdicts.count("no_pain_signs") > len(verdicts) / 2
    return Outcome(round(fmean(scores), 4), "no_pain_signs" if is_negative else "inconclusive")
