"""`wince train face`."""

import hashlib
from pathlib import Path

import numpy as np

from wince.assessor import Assessor
from wince.bundles.bundle import Bundle
from wince.errors import WinceError
from wince.media.photo import Photo
from wince.networks.face import FaceNetwork
from wince.runtime.torch_backend import load_module
from wince_training.common.export import BundleTarget, derive_bundle
from wince_training.common.optimization import Schedule
from wince_training.labels.images import LabelledImage
from wince_training.pain.provenance import TrainingProvenance
from wince_training.pose.training import fit_pose_network

BATCH_SIZE, LEARNING_RATE = 16, 1e-3
PCK_THRESHOLD = 0.05  # a fraction of the head's size


def train_pose_model(
    images: list[LabelledImage],
    base: Bundle,
    species: str,
    target: BundleTarget,
    cache_directory: Path,
    step_count: int,
) -> Bundle:
    """Fine-tune the pose network of `base` on the `train` split of `images`, and write the new bundle.

    An interrupted run resumes from its checkpoint in `cache_directory`. A new `species` drops the base's classifier.
    """
    training_images = [image for image in images if image.split == "train"]
    is_other_species = [head.is_other_species for image in training_images for head in image.heads]
    if all(is_other_species):
        raise WinceError("bad_dataset", f"The training split of the labels has no face of {species}.")
    changes: dict[str, object] = {}
    if species == base.manifest.species:
        # The other networks stay, but outcomes that were measured with the old keypoints are no longer valid.
        files = TrainingProvenance.from_bundle(base).model_copy(update={"data": "", "held_out": {}}).to_files()
    elif any(is_other_species):
        regions = [name for name in base.manifest.deciding_regions if name in base.manifest.cut_offs]
        changes, files = {"species": species, "classifier": None, "deciding_regions": regions}, {}
    else:
        raise WinceError(
            "bad_dataset",
            f"A model for a new species needs negative examples, or it would score any animal as {species}. "
            "Add boxes around other species' heads, in a class named `other`.",
        )
    labels = [(image.name, [head.points_xy.tolist() for head in image.heads]) for image in training_images]
    run_id = hashlib.sha256(f"{base.digest}{step_count}{labels}".encode()).hexdigest()[:8]
    cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    network, schedule = load_module(base, "face"), Schedule(step_count, BATCH_SIZE, LEARNING_RATE)
    assert isinstance(network, FaceNetwork)
    fit_pose_network(network, base.manifest, training_images, schedule, cache_directory / f"face-{run_id}.safetensors")
    description = f"the pose model, fine-tuned for {step_count} steps on {len(training_images)} images"
    return derive_bundle(base, target, description, {"face": network}, changes, files)


def compute_pck(bundle: Bundle, images: list[LabelledImage]) -> float | None:
    """Return the fraction of keypoints of each image's largest head that are within `PCK_THRESHOLD` of their label."""
    assessor, is_correct = Assessor(bundle.manifest.species, bundle), []
    for image in images:
        if image.heads and not (head := max(image.heads, key=lambda head: head.size)).is_other_species:
            face = assessor.assess_media(Photo(image.frame, None)).result.face
            predicted_xy = np.array([(point.x, point.y) for point in face.keypoints]) if face else np.inf
            distances = np.linalg.norm(predicted_xy - head.points_xy, axis=1)[head.visible_mask]
            is_correct += list(distances < PCK_THRESHOLD * head.size)
    return float(np.mean(is_correct)) if is_correct else None
