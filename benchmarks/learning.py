"""Training a classifier, analysing scores, and drawing a heat map."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from support.media import write_jittered_clip
from support.paths import PUBLIC_DATA, REPOSITORY_ROOT, WINCE_EXECUTABLE
from timing import print_row, run_command, time_interleaved
from wince import Assessor
from wince.bundles.discovery import load_bundle
from wince_training.pain.classifiers.default import fit_classifier
from wince_training.pain.dataset import Example
from wince_training.pain.features import extract_features

CATTLE_PHOTO = PUBLIC_DATA / "cattle/head-masks/0161.jpg"


def benchmark_training():
    """Use 100 noisy copies of one clip's features, because training time does not depend on their content."""
    with tempfile.TemporaryDirectory() as directory:
        example = Example(
            write_jittered_clip(Path(directory, "a.mp4"), [(CATTLE_PHOTO, 60)]), "", "a", "", "", True, False, False
        )
        samples = []
        bundle = load_bundle("cattle", None)
        [extraction_s] = time_interleaved(
            1,
            lambda: samples.extend(
                extract_features([example], bundle, "default", Path(directory), lambda items, *_: items)
            ),
        )
    features, generator = samples[0].features, np.random.default_rng(0)
    files = [
        replace(
            features,
            appearance=features.appearance + generator.normal(0, 0.1, features.appearance.shape),
            frame_features=features.frame_features.copy(),
        )
        for _ in range(100)
    ]
    [training_s] = time_interleaved(1, lambda: fit_classifier(files, np.arange(100) % 2 == 1, np.arange(100), 0))
    print_row(
        "a classifier for 100 one-minute clips",
        f"{training_s:.0f} s, after {extraction_s:.0f} s a clip to cache its features",
    )


def benchmark_analysis():
    """It needs R, with `ordinal` and `jsonlite`."""
    table = PUBLIC_DATA / "scores/mice.csv"
    with tempfile.TemporaryDirectory() as directory:
        wince_s, r_s = time_interleaved(
            3,
            lambda: run_command(WINCE_EXECUTABLE, "scales", "analyse", table, "--out", directory),
            lambda: run_command("Rscript", REPOSITORY_ROOT / "tests/reference/mice.R", table, "clmm"),
        )
    print_row(
        "the whole analysis of the mice, against R's mixed models alone", f"{wince_s / r_s:.2f}x, or {wince_s:.1f} s"
    )


def benchmark_classifier():
    cattle, sheep = Assessor(), Assessor("sheep")
    with tempfile.TemporaryDirectory() as directory:
        cattle_clip, sheep_clip = (
            write_jittered_clip(Path(directory, f"{index}.mp4"), [(image, 10)], size=(1280, 720))
            for index, image in enumerate((CATTLE_PHOTO, PUBLIC_DATA / "sheep/faces/0010.jpg"))
        )
        cattle_s, sheep_s = time_interleaved(5, lambda: cattle.assess(cattle_clip), lambda: sheep.assess(sheep_clip))
    print_row("a 720p clip of a sheep, against one of a cow", f"{sheep_s / cattle_s:.2f}x the time")
    assessment = cattle.assess(CATTLE_PHOTO)
    crop = assessment.region_jpegs()["eyes"]
    photo_s, heat_map_s = time_interleaved(
        9, lambda: cattle.assess(CATTLE_PHOTO), lambda: cattle.heat_jpeg(assessment.result, "eyes", crop)
    )
    print_row(
        "a heat map of both eyes, against assessing the photo",
        f"{heat_map_s / photo_s:.1f}x, or {heat_map_s * 1000:.0f} ms",
    )
