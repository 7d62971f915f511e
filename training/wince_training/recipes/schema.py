"""The schema of a recipe file. Its paths are relative to the data directory, except for `labels`."""

import tomllib
from pathlib import Path

from pydantic import BaseModel

from wince.errors import WinceError
from wince.media.frame import Frame
from wince.schemas.manifest import QualityThresholds
from wince.schemas.skeleton import Skeleton
from wince_training.common.optimization import Schedule
from wince_training.labels.images import LABEL_DIRECTORY, LabelledImage, load_images
from wince_training.labels.observations import ObservationSource
from wince_training.pose.training import load_empty_frames
from wince_training.signs.synthesis import SynthesizerName

RECIPE_DIRECTORY = Path(__file__).parents[1] / "species"


class BaseRecipe(BaseModel, extra="forbid"):
    species: str
    version: str
    kinds: list[str]  # the label kinds that are this species
    labels: Path = LABEL_DIRECTORY  # relative to the recipe file
    empty_scenes: str | None = None  # a directory of photos and clips with no animal
    quality: QualityThresholds = QualityThresholds()

    def load_images(self, data_directory: Path, skeleton: Skeleton) -> list[LabelledImage]:
        return load_images(data_directory, skeleton.keypoints, self.kinds, self.labels)

    def load_empty_frames(self, data_directory: Path) -> list[Frame]:
        return load_empty_frames(data_directory / self.empty_scenes) if self.empty_scenes else []


class Schedules(BaseModel, extra="forbid"):
    """Each network is first trained on the images of no observation, and then tuned on all images of a fold."""

    pose: Schedule
    pose_tuning: Schedule
    encoder: Schedule
    encoder_tuning: Schedule
    temporal: Schedule


class SignsRecipe(BaseRecipe):
    """Trains every network, and calibrates the verdict on observations that people scored."""

    skeleton: Skeleton
    face_px: int
    crop_px: int
    teacher: str  # a DINOv2 model of timm
    synthesizers: dict[str, SynthesizerName] = {}  # by region
    schedules: Schedules
    observations: ObservationSource


class ClassifierRecipe(BaseRecipe):
    """Fine-tunes the pose network of another species' bundle, keeps its encoder, and trains a pain classifier."""

    base_species: str
    pose_tuning: Schedule
    dataset: str  # as for `wince train pain`


def load_recipe(name_or_path: str) -> SignsRecipe | ClassifierRecipe:
    """Load a recipe file, or the shipped recipe of the species with this name."""
    shipped_paths = {path.stem: path for path in RECIPE_DIRECTORY.glob("*.toml")}
    path = shipped_paths.get(name_or_path, Path(name_or_path))
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
        recipe = (ClassifierRecipe if "base_species" in fields else SignsRecipe).model_validate(fields)
    except (OSError, ValueError) as error:
        expected = f"a recipe file or one of {sorted(shipped_paths)}"
        raise WinceError("bad_dataset", f"{name_or_path!r} is not {expected}: {error}") from error
    return recipe.model_copy(update={"labels": path.parent / recipe.labels})
