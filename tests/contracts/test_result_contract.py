"""Results on fixed files may gain fields, and their numbers may move only within a tolerance.

After replacing a bundle in model_store, regenerate with:
    pytest tests/contracts/test_result_contract.py -k shipped --update-snapshots
The snapshots of released bundles must never change.
"""

import json

import pytest

from support.media import write_jittered_clip
from support.releases import extract_released_bundle
from support.snapshots import find_differences
from wince import Assessor

# The second photo of each species, which shows signs of pain, is also made into a clip.
PHOTOS = {
    "cattle": [
        "cattle/head-masks/0161.jpg",
        "cattle/web-mixed/0095.jpg",
        "cattle/head-masks/0168.jpg",
        "sheep/faces/0010.jpg",
    ],
    "sheep": ["sheep/faces/0010.jpg", "sheep/faces/0029.jpg", "cattle/head-masks/0161.jpg"],
}
RELEASED_BUNDLES = [("0.1.0", "cattle"), ("0.2.0", "cattle"), ("0.2.0", "sheep")]
SCORE_TOLERANCE = 0.01
PIXEL_TOLERANCE = 1.0
# Advice that has been reworded since those releases.
RELEASED_REMEDY = "If it is, film the whole head again in good light."
CURRENT_REMEDY = (
    "If it is another animal, choose its species and send it again. Otherwise film the whole head again in good light."
)


def get_tolerance(path):
    is_coordinate = "/box" in path or path.endswith(("/x", "/y"))
    return PIXEL_TOLERANCE if is_coordinate else SCORE_TOLERANCE


def assess_files(assessor, paths):
    return {name: assessor.assess(path).result.model_dump(mode="json") for name, path in paths.items()}


@pytest.fixture(scope="module")
def fixed_files(public_data, tmp_path_factory):
    """For each species, the paths by snapshot key. Clips are lossless, so that x264's version has no effect."""
    files = {}
    for species, names in PHOTOS.items():
        scenes = [(public_data / names[1], 2.5)]
        clip_path = tmp_path_factory.mktemp(species) / "clip.mp4"
        write_jittered_clip(clip_path, scenes, rate=10, options={"preset": "ultrafast", "qp": "0"})
        files[species] = {name: public_data / name for name in names} | {"clip": clip_path}
    return files


@pytest.mark.parametrize("species", PHOTOS)
def test_shipped_bundle_matches_snapshot(species, fixed_files, load_snapshot):
    results = assess_files(Assessor(species), fixed_files[species])
    assert find_differences(results, load_snapshot(f"results-{species}", results), get_tolerance) == []


@pytest.mark.parametrize("runtime", ["openvino", "torch"])
@pytest.mark.parametrize(("release", "species"), RELEASED_BUNDLES)
def test_released_bundle_matches_snapshot(release, species, runtime, fixed_files, load_snapshot, request, tmp_path):
    paths = fixed_files[species]
    if runtime == "torch":
        request.getfixturevalue("torch")
        request.getfixturevalue("monkeypatch").setattr("torch.cuda.is_available", lambda: False)
        paths = {name: paths[name] for name in PHOTOS[species][:2]}
    assessor = Assessor(species, model=extract_released_bundle(release, species, tmp_path), runtime=runtime)
    results = assess_files(assessor, paths)
    expected = load_snapshot(f"results-{species}-released", results if runtime == "openvino" else None)
    expected = json.loads(json.dumps(expected).replace(RELEASED_REMEDY, CURRENT_REMEDY))
    assert find_differences(results, {name: expected[name] for name in paths}, get_tolerance) == []
