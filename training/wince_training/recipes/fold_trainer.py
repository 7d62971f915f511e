"""Trains the networks of a `SignsRecipe`, for each fold and for shipping.

The pose network and the encoder are first trained without any animal of the observations, and then tuned for each fold.
Their final weights are the mean of the folds', so they stay close to the networks that were calibrated and measured.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from wince.networks.face import FaceNetwork
from wince.networks.signs import TemporalNetwork
from wince.pose.alignment import FaceAligner
from wince.schemas.manifest import Manifest, VerdictThresholds
from wince_training.common.optimization import average_networks, is_trained, load_checkpoint
from wince_training.labels.observations import load_observations
from wince_training.pose.training import create_pose_network, fit_pose_network
from wince_training.recipes.schema import SignsRecipe
from wince_training.signs.examples import SignExample, build_examples
from wince_training.signs.samples import SignSampler
from wince_training.signs.teacher import encode_examples, relabel_examples
from wince_training.signs.training import Student, TrainingSet, fit_student, fit_temporal_network

EMBEDDING_SIZE, WINDOW_LENGTH = 96, 5
BASE_FOLD, FINAL_FOLD = "base", "all"  # These hold out every animal of the observations, and none.


class FoldTrainer:
    """Each network is checkpointed in `work_directory`, and resumes from there."""

    def __init__(self, recipe: SignsRecipe, data_directory: Path, work_directory: Path) -> None:
        self._recipe, self._data_directory, self._work_directory = recipe, data_directory, work_directory
        work_directory.mkdir(parents=True, exist_ok=True)
        self.images = recipe.load_images(data_directory, recipe.skeleton)
        self.observations = load_observations(data_directory, recipe.observations)
        self.folds = {f"fold-{index}": animals for index, animals in enumerate(recipe.observations.folds)}
        all_animals = [observation.animal for observation in self.observations]
        self._held_out_animals = self.folds | {BASE_FOLD: all_animals, FINAL_FOLD: []}
        self._grid_size = math.ceil(recipe.crop_px / 32)
        self.manifest = Manifest(
            name=recipe.species,
            version=recipe.version,
            species=recipe.species,
            basis="facial_signs",
            skeleton=recipe.skeleton,
            face_px=recipe.face_px,
            crop_px=recipe.crop_px,
            grey_crops=True,
            window_length=WINDOW_LENGTH,
            embedding_size=EMBEDDING_SIZE,
            feature_count=EMBEDDING_SIZE + 320 * self._grid_size**2,
            deciding_regions=[],
            cut_offs={},
            quality=recipe.quality,
            verdict=VerdictThresholds(),
            sha256={},
        )

    def train_networks(self, fold: str) -> dict[str, nn.Module]:
        """Return a bundle's networks, none of which has seen an animal that `fold` holds out."""
        student = self.train_student(fold)
        temporal = self.train_temporal_network(fold, student)
        return {"face": self.train_pose_network(fold), "encoder": student.encoder, "temporal": temporal}

    def train_pose_network(self, fold: str) -> FaceNetwork:
        if fold == FINAL_FOLD:
            return average_networks([self.train_pose_network(name) for name in self.folds])
        schedules, checkpoint = self._recipe.schedules, self._get_checkpoint("face", fold)
        schedule = schedules.pose if fold == BASE_FOLD else schedules.pose_tuning
        network = create_pose_network(self.manifest, self._recipe.pose_weights)
        if schedule is None:
            return network
        if is_trained(checkpoint, schedule):
            load_checkpoint(network, checkpoint)
            return network
        if fold != BASE_FOLD:
            network = self.train_pose_network(BASE_FOLD)
        held_out = [item for item in self.observations if item.animal in self._held_out_animals[fold]]
        held_out_names = {name for observation in held_out for name in observation.image_names}
        images = [image for image in self.images if image.split == "train" and image.name not in held_out_names]
        empty_frames = self._recipe.load_empty_frames(self._data_directory)
        return fit_pose_network(network, self.manifest, images, schedule, checkpoint, empty_frames)

    def train_student(self, fold: str) -> Student:
        if fold == FINAL_FOLD:
            return average_networks([self.train_student(name) for name in self.folds])
        schedules, checkpoint = self._recipe.schedules, self._get_checkpoint("encoder", fold)
        schedule = schedules.encoder if fold == BASE_FOLD else schedules.encoder_tuning
        student = Student(self.manifest, self._teacher_tokens[0].shape[-1], schedules.encoder.seed)
        if is_trained(checkpoint, schedule):
            load_checkpoint(student, checkpoint)
            return student
        if fold != BASE_FOLD:
            student = self.train_student(BASE_FOLD)
        fit_student(student, self._build_training_set(fold), schedule, checkpoint)
        return student

    def train_temporal_network(self, fold: str, student: Student) -> TemporalNetwork:
        schedule, checkpoint = self._recipe.schedules.temporal, self._get_checkpoint("temporal", fold)
        torch.manual_seed(schedule.seed)
        network = TemporalNetwork(len(self._recipe.skeleton.regions), WINDOW_LENGTH, EMBEDDING_SIZE)
        if is_trained(checkpoint, schedule):
            load_checkpoint(network, checkpoint)
        else:
            fit_temporal_network(network, student, self._build_training_set(fold), schedule, checkpoint)
        return network

    def _get_checkpoint(self, network_name: str, fold: str) -> Path:
        return self._work_directory / f"{network_name}-{fold}.safetensors"

    def _build_training_set(self, fold: str) -> TrainingSet:
        recipe, training_mask = (
            self._recipe,
            [item.animal not in self._held_out_animals[fold] for item in self._examples],
        )
        tokens = list(compress(self._teacher_tokens, training_mask))
        examples = relabel_examples(list(compress(self._examples, training_mask)), tokens)
        sampler = SignSampler(examples, FaceAligner(recipe.skeleton), recipe.crop_px, recipe.synthesizers)
        return TrainingSet(examples, tokens, sampler)

    @cached_property
    def _examples(self) -> list[SignExample]:
        images = [image for image in self.images if image.split == "train"]
        return build_examples(images, self.observations, FaceAligner(self._recipe.skeleton))

    @cached_property
    def _teacher_tokens(self) -> Sequence[Tensor]:
        """For each of `_examples`, the tokens of its parts."""
        recipe, path = self._recipe, self._get_checkpoint("teacher", "tokens")
        if not path.exists():
            aligner = FaceAligner(recipe.skeleton)
            tokens = encode_examples(recipe.teacher_model, self._examples, aligner, recipe.crop_px, self._grid_size)
            save_file({"tokens": tokens}, path)
        return torch.split(load_file(path)["tokens"], [len(example.part_indices) for example in self._examples])
