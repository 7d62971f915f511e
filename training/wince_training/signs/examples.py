"""The training targets of the signs model. An example is one region of one labelled head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wince.pose.alignment import FaceAligner
from wince_training.labels.images import LabelledHead, LabelledImage, compute_group_weights
from wince_training.labels.observations import Observation

OBSERVATION_WEIGHT = 2.5  # of a frame that people scored, against a web photo
OTHER_SPECIES_WEIGHT = 0.5
PRESENT_SIGN = 0.75
FRAME_VARIATION = 0.5  # the fraction of the differences between the ratings of one observation's frames that is kept


@dataclass(frozen=True)
class SignExample:
    """`sign` is 0 to 2, or NaN if it cannot be scored. `clarity` is the fraction of labellings that could score it."""

    image: LabelledImage
    head: LabelledHead
    region_index: int
    part_indices: list[int]  # of the region's visible parts
    sign: float
    clarity: float
    weight: float
    animal: str | None = None  # if it is a frame of an observation


def build_examples(
    images: Sequence[LabelledImage], observations: Sequence[Observation], aligner: FaceAligner
) -> list[SignExample]:
    observation_indices = {name: index for index, one in enumerate(observations) for name in one.image_names}
    examples: list[SignExample] = []
    for region_index, region in enumerate(aligner.skeleton.region_names):
        frames: list[list[SignExample]] = [[] for _ in observations]
        for image, weight in zip(images, compute_group_weights(images), strict=True):
            for head in image.heads:
                parts = np.flatnonzero(aligner.region_part_mask[region_index]).tolist()
                parts = [part for part in parts if head.has_keypoints(aligner.part_keypoints[part])]
                if not parts or not head.has_keypoints(aligner.rigid_keypoints):
                    continue
                sign, clarity = head.get_sign(region), head.get_clarity(region)
                example = SignExample(image, head, region_index, parts, sign, clarity, weight)
                if image.name in observation_indices:
                    frames[observation_indices[image.name]].append(example)
                elif not np.isnan(clarity):
                    examples.append(replace(example, weight=weight * _compute_emphasis(head, sign)))
        for observation, observed in zip(observations, frames, strict=True):
            examples += _align_to_people(observed, observation.signs.get(region, np.nan), observation.animal)
    return examples


def _compute_emphasis(head: LabelledHead, sign: float) -> float:
    """Signs are rare, and commoner in turned heads, so both signs and profiles without signs are drawn more often."""
    emphasis = 1.5 if sign >= PRESENT_SIGN else {"half": 1.2, "profile": 2.0}.get(head.view, 1.0)
    return emphasis * (OTHER_SPECIES_WEIGHT if head.is_other_species else 1.0)


def _align_to_people(frames: list[SignExample], people_sign: float, animal: str) -> list[SignExample]:
    """Shift the signs of one observation's `frames`, so that their mean is `people_sign`.

    People scored minutes of video, in which a single frame may show no sign. A frame with no rating gets `people_sign`.
    """
    signs = [frame.sign for frame in frames if not np.isnan(frame.sign)]
    mean_sign = np.mean(signs) if signs else np.nan
    aligned = []
    for frame in frames:
        sign = people_sign + FRAME_VARIATION * np.nan_to_num(frame.sign - mean_sign)
        clarity = float(np.nan_to_num(frame.clarity, nan=1.0))
        weight = frame.weight * OBSERVATION_WEIGHT
        aligned.append(replace(frame, sign=float(np.clip(sign, 0, 2)), clarity=clarity, weight=weight, animal=animal))
    return aligned
