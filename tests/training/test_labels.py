"""The committed labels, and the targets that are derived from them."""

import csv
from collections import defaultdict

import numpy as np
import pytest

from wince_training.labels.images import LABEL_DIRECTORY, load_images

CATTLE_KINDS = ("dairy", "beef", "zebu")


@pytest.fixture(scope="module")
def images(assessor, tmp_path_factory):
    return load_images(tmp_path_factory.mktemp("no_images"), assessor.manifest.skeleton.keypoints, CATTLE_KINDS)


def test_no_group_crosses_splits():
    splits = defaultdict(set)
    with (LABEL_DIRECTORY / "split.csv").open() as table:
        for row in csv.DictReader(table):
            splits[row["group"]].add(row["split"])
    assert {len(names) for names in splits.values()} == {1}


def test_test_split_is_labelled_twice_and_has_signs(images):
    heads = [head for image in images if image.split == "test" for head in image.heads]
    heads = [head for head in heads if head.ratings and not head.is_other_species]
    assert {len(ratings) for head in heads for ratings in head.ratings.values()} == {2}
    assert sum(any(head.get_sign(region) >= 1 for region in head.ratings) for head in heads) >= 60


def test_frame_targets_average_to_the_score_that_people_gave(torch, images, assessor, public_data):
    from wince_training.labels.observations import load_observations
    from wince_training.recipes.schema import load_recipe
    from wince_training.signs.examples import build_examples

    observations = load_observations(public_data, load_recipe("cattle").observations)
    [observation] = [item for item in observations if (item.animal, item.timepoint) == ("22", "M2")]
    assert observation.is_pain
    assert observation.signs == pytest.approx({"eyes": 1.0, "ears": 0.833, "muzzle": 0.667}, abs=0.001)
    examples = build_examples(images, observations, assessor.aligner)
    signs = [item.sign for item in examples if item.image.name in observation.image_names and item.region_index == 0]
    assert np.mean(signs) == pytest.approx(1.0)
    assert np.std(signs) > 0.05
