"""Builds a bundle from a `SignsRecipe`: trains each fold, calibrates on out-of-fold signs, and measures."""

from functools import partial
from pathlib import Path

import numpy as np

from wince.assessor import Assessor
from wince.bundles.bundle import Bundle
from wince.media.frame import PADDING_VALUE, RgbFrame
from wince.pose.alignment import FaceAligner
from wince.runtime.loader import load_sessions
from wince.schemas.manifest import Manifest
from wince.schemas.result import Verdict
from wince.tasks.facial_pain.pipeline import FacialPainPipeline
from wince_training.common.export import update_bundle, write_bundle
from wince_training.labels.images import LabelledImage
from wince_training.pain.dataset import read_dataset
from wince_training.pain.provenance import TrainingProvenance
from wince_training.recipes.fold_trainer import FINAL_FOLD, FoldTrainer
from wince_training.recipes.metrics.observations import HeldOutObservation, measure_ranking, measure_verdicts
from wince_training.recipes.metrics.photos import measure_photos
from wince_training.recipes.metrics.robustness import collect_changes, map_concurrently, measure_robustness
from wince_training.recipes.metrics.table import MetricTable, build_table, format_table
from wince_training.recipes.schema import SignsRecipe
from wince_training.signs.calibration import ScoredObservation, calibrate_verdict, decide_outcome, predict_frame_signs
from wince_training.signs.samples import draw_head_mask

METRICS_FILE = "FIGURES.md"
CONTROL_FRAME_STEP = 3  # Controls and perturbations use every third frame.


class SignsBundleBuilder:
    def __init__(self, recipe: SignsRecipe, data_directory: Path, work_directory: Path) -> None:
        self._recipe, self._data_directory = recipe, data_directory
        self._trainer = trainer = FoldTrainer(recipe, data_directory, work_directory)
        self._images = {image.name: image for image in trainer.images}
        self._pipelines: dict[str, FacialPainPipeline] = {}  # by held-out animal
        self._work_directory = work_directory

    def build_bundle(self, output_directory: Path) -> Bundle:
        scored = self.score_out_of_fold()
        nested = self._calibrate_out_of_fold(scored)
        credits = (self._recipe.label_directory / "credits.txt").read_text("utf-8").splitlines()
        manifest = calibrate_verdict(self._trainer.manifest, scored).model_copy(update={"credits": credits})
        networks = self._trainer.train_networks(FINAL_FOLD)
        bundle = write_bundle(output_directory, manifest, networks, self._build_provenance(nested).to_files())

        test_images = [image for image in self._trainer.images if image.split == "test"]
        tables = self._measure_observations(scored, nested, manifest)
        tables |= measure_photos(Assessor(manifest.species, bundle), test_images)
        sections = [f"## {title}\n\n{format_table(table)}" for title, table in tables.items()]
        introduction = "`wince train bundle` writes this page. [The model card](MODEL_CARD.md) gives the method."
        page = [f"# Figures for {manifest.name} {manifest.version}", f"{introduction} Intervals are 95%.", *sections]
        (output_directory / METRICS_FILE).write_text("\n\n".join(page) + "\n", "utf-8")
        figures = {
            title: {name: metrics["all"].model_dump() for name, metrics in table.items() if "all" in metrics}
            for title, table in tables.items()
        }
        return update_bundle(output_directory, {"figures": {k: v for k, v in figures.items() if v}}, {})

    def score_out_of_fold(self) -> list[ScoredObservation]:
        """Score each observation with networks that were trained without its animal."""
        for fold, animals in self._trainer.folds.items():
            manifest = self._trainer.manifest
            bundle = write_bundle(self._work_directory / fold, manifest, self._trainer.train_networks(fold))
            pipeline = FacialPainPipeline(manifest, load_sessions(bundle, "openvino")["half"])
            self._pipelines |= dict.fromkeys(animals, pipeline)
        scored = []
        for observation in self._trainer.observations:
            frames = (self._images[name].frame for name in observation.image_names)
            predict = partial(predict_frame_signs, self._pipelines[observation.animal])
            scored.append(ScoredObservation(observation, map_concurrently(predict, frames)))
        return scored

    def _calibrate_out_of_fold(self, scored: list[ScoredObservation]) -> list[HeldOutObservation]:
        held_out = []
        for animals in self._trainer.folds.values():
            others = [item for item in scored if item.observation.animal not in animals]
            manifest = calibrate_verdict(self._trainer.manifest, others)
            own = [item for item in scored if item.observation.animal in animals]
            held_out += [HeldOutObservation(item.observation, item.frames, manifest) for item in own]
        return held_out

    def _build_provenance(self, held_out: list[HeldOutObservation]) -> TrainingProvenance:
        """Record the training animals and their out-of-fold outcomes, which `wince evaluate` reports for them."""
        outcomes = {
            self._images[name].path.resolve(): decide_outcome([frame], item.manifest)
            for item in held_out
            for name, frame in zip(item.observation.image_names, item.frames, strict=True)
        }
        examples = read_dataset(self._data_directory / self._recipe.observations.frames).examples
        by_digest = {example.digest: outcomes[example.path.resolve()] for example in examples}
        return TrainingProvenance.from_examples(examples).model_copy(update={"held_out": by_digest})

    def _measure_observations(
        self, scored: list[ScoredObservation], nested: list[HeldOutObservation], manifest: Manifest
    ) -> dict[str, MetricTable]:
        """Measure with the thresholds of `manifest`, and again with those of `nested`, fitted without each fold."""
        held_out = [HeldOutObservation(item.observation, item.frames, manifest) for item in scored]
        names_with_head = {name for name, image in self._images.items() if image.heads}
        metrics = {
            name: [*measure_ranking(items, manifest), *measure_verdicts(items, names_with_head)]
            for name, items in _group_by_breed(held_out).items()
        }
        nested_metrics = {
            name: measure_verdicts(items, names_with_head) for name, items in _group_by_breed(nested).items()
        }
        blanked, changes, animals = [], [], []
        for item in held_out:
            predict = partial(predict_frame_signs, self._pipelines[item.observation.animal])

            def decide(frame: RgbFrame, item: HeldOutObservation = item) -> Verdict:
                signs = predict_frame_signs(self._pipelines[item.observation.animal], frame)
                return decide_outcome([signs], item.manifest).verdict

            images = [self._images[name] for name in item.observation.image_names[::CONTROL_FRAME_STEP]]
            frames = [_blank_surroundings(image, FaceAligner(manifest.skeleton)) for image in images]
            blanked.append(ScoredObservation(item.observation, map_concurrently(predict, frames)))
            for image, signs in zip(images, item.frames[::CONTROL_FRAME_STEP], strict=True):
                if (verdict := decide_outcome([signs], item.manifest).verdict) != "inconclusive":
                    changes.append(collect_changes(image.frame, verdict, decide))
                    animals.append(item.observation.animal)
        return {
            "Observations, out of fold": build_table(metrics),
            "Observations, with thresholds that were also fitted out of fold": build_table(nested_metrics),
            "Observations with all but the head blanked": build_table({"all": measure_ranking(blanked, manifest)}),
            "Observations: perturbed frames": build_table({"all": measure_robustness(changes, animals)}),
        }


def _group_by_breed(items: list[HeldOutObservation]) -> dict[str, list[HeldOutObservation]]:
    breeds = sorted({item.observation.breed for item in items})
    return {"all": items} | {breed: [item for item in items if item.observation.breed == breed] for breed in breeds}


def _blank_surroundings(image: LabelledImage, aligner: FaceAligner) -> RgbFrame:
    """Paint all but the labelled head grey. An image with no keypoints becomes all grey."""
    pixels = image.frame.pixels
    mask = np.zeros(pixels.shape[:2], np.uint8)
    if image.heads and image.heads[0].has_keypoints(aligner.rigid_keypoints):
        mask = draw_head_mask(image.heads[0].points_xy, aligner, (pixels.shape[0], pixels.shape[1]))
    return RgbFrame.from_pixels(np.where(mask[..., None], pixels, PADDING_VALUE).astype(np.uint8))
