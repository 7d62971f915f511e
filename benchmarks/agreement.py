"""Agreement of OpenVINO with the same weights in eager torch, on the test split."""

import numpy as np

from support.paths import PUBLIC_DATA
from timing import print_row
from wince import Assessor


def list_test_photos():
    from wince_training.recipes.schema import load_recipe

    recipe = load_recipe("cattle")
    return [image.path for image in recipe.load_images(PUBLIC_DATA, recipe.skeleton) if image.split == "test"]


def print_agreement(name, results, expected_results):
    pairs = list(zip(results, expected_results, strict=True))
    equal_count = sum(a.verdict == b.verdict for a, b in pairs)
    opposite_count = sum({a.verdict, b.verdict} == {"pain_signs", "no_pain_signs"} for a, b in pairs)
    median_difference = np.median([abs(a.score - b.score) for a, b in pairs if None not in (a.score, b.score)])
    print_row(
        name,
        f"{equal_count} of {len(pairs)} the same, {opposite_count} opposite, median difference {median_difference:.3f}",
    )


def compare_runtimes():
    paths, assessors = list_test_photos(), [Assessor(runtime=name) for name in ("openvino", "torch")]
    print_agreement("OpenVINO against torch", *([each.assess(path).result for path in paths] for each in assessors))
