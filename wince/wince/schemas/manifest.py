"""The schema of a bundle's `manifest.json`. A field's alias is its key in the file."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from wince.schemas.result import Basis, MediaKind, ModelInfo
from wince.schemas.skeleton import Skeleton

MIN_CLINICAL_ANIMALS = 20
DEFAULT_MIN_CLARITY = 0.5

Recipe = Literal["default", "paper"]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class _AliasedModel(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class CutOff(BaseModel):
    """Maps `total`, the sum of some regions' signs (0 to 2 each), to the score sigmoid(slope * (total - at))."""

    at: float
    slope: float


class QualityThresholds(_AliasedModel):
    """When a face is scored, and which reason is given if it is not. Fractions are of the image's longer side."""

    face_confidence: float = 0.5
    min_head_px: float = 36  # along the skeleton's axis
    # A smaller face is rejected unless it has `sufficient_size_px`: phone denoising makes a distant eye look shut.
    min_size_fraction: float = Field(0.2, alias="min_share")
    sufficient_size_px: float = Field(320, alias="ample_px")
    near_size_fraction: float = Field(0.25, alias="near_share")  # A smaller, unscored face is `too_far`.
    min_brightness: float = 30  # 90th percentile of the face's grey levels, 0 to 255
    dim_brightness: float = 60  # A darker, unscored face is `too_dark`.
    min_sharpness: float = Field(0.2, alias="soft_sharpness")  # A less sharp, unscored face is `blurred`.
    min_clarity: dict[str, float] = Field({}, alias="judgeable")  # by region, else `DEFAULT_MIN_CLARITY`


class VerdictThresholds(_AliasedModel):
    """Signs are in [0, 2]. Scores, ratios and fractions are in [0, 1]. Durations are seconds of real time."""

    frame_threshold: float = 0.5  # A frame with a higher score is positive.
    pain_ratio: float = 0.3  # A clip with a higher fraction of positive frames is positive.
    max_negative_score: float = Field(0.25, alias="calm_score")  # A frame with a higher score is uncertain.
    # Replaces `max_negative_score` in a clip, whose many frames support a negative verdict that one photo cannot.
    max_negative_clip_score: float | None = None
    max_negative_ratio: float = Field(0.2, alias="calm_ratio")  # of positive frames in a negative clip
    faint_sign: float = 0.3
    present_sign: float = 0.5
    marked_sign: float = 1.4
    max_marked_fraction: float = Field(0.1, alias="marked_share")  # of frames in a negative clip
    max_transient_s: float = Field(1.5, alias="passing_s")  # A burst or marked sign this long prevents a negative.
    min_run_s: float = Field(0.6, alias="flick_s")  # A shorter run may be a blink or an ear flick.
    min_burst_s: float = Field(0.2, alias="burst_s")
    # A clip that reaches both of these is positive.
    min_burst_count: int = Field(3, alias="deciding_bursts")
    min_burst_fraction: float = Field(0.1, alias="deciding_burst_share")
    # A conclusive verdict needs this duration of scored frames, and this fraction of the frames with a face.
    min_scored_s: float = Field(1.5, alias="min_seen_s")
    min_scored_fraction: float = Field(0.25, alias="min_seen_share")


class ClassifierConfig(_AliasedModel):
    """A trained pain classifier. Scores in (`negative_threshold`, `positive_threshold`] are inconclusive."""

    recipe: Recipe
    kinds: list[MediaKind]  # in its training data
    negative_threshold: float = Field(alias="calm_below")
    positive_threshold: float = Field(alias="pain_above")
    attention: float = 1.0  # inverse temperature of the attention pooling of motion logits


class Evaluation(BaseModel):
    """What `wince evaluate` measured on held-out animals. Counts are of animals that got a score."""

    pain_animals: int
    calm_animals: int
    all_examined: bool  # in person, by a vet
    unflagged_animals: int  # examined although the model in use had found no signs
    auc: float | None
    auc_low: float

    @property
    def unmet_clinical_criteria(self) -> list[str]:
        """The reasons why this evaluation does not support the basis `clinical`."""
        too_few = f"fewer than {MIN_CLINICAL_ANIMALS} animals"
        criteria = {
            "not every label comes from a vet's examination": not self.all_examined,
            f"{too_few} were in pain": self.pain_animals < MIN_CLINICAL_ANIMALS,
            f"{too_few} were not": self.calm_animals < MIN_CLINICAL_ANIMALS,
            f"{too_few} were examined without the model flagging them": self.unflagged_animals < MIN_CLINICAL_ANIMALS,
            "it is not surely better than chance": self.auc_low <= 0.5,
        }
        return [description for description, is_unmet in criteria.items() if is_unmet]


class Manifest(_AliasedModel):
    """The current format. `wince.bundles.migration` converts the earlier ones."""

    format: Literal[3] = 3
    name: str
    version: str
    species: str
    basis: Basis
    skeleton: Skeleton
    face_px: int = Field(gt=0)  # side of the face network's input
    crop_px: int = Field(gt=0)  # side of the encoder's input
    grey_crops: bool = False  # whether the encoder discards colour and normalises each crop's contrast
    window_length: int = Field(gt=0, alias="window")  # frames in the input of an LSTM
    feature_count: int = Field(gt=0)  # features that the encoder gives for each crop
    embedding_size: int = Field(gt=0)  # leading features, from which the temporal network predicts the signs
    deciding_regions: list[str]  # Others are scored and shown, but do not affect the verdict.
    cut_offs: dict[str, CutOff]  # by `build_cut_off_key`
    quality: QualityThresholds = Field(alias="sight")
    verdict: VerdictThresholds
    sha256: dict[FileName, str]
    figures: dict[str, JsonValue] = {}
    credits: list[str] = []
    classifier: ClassifierConfig | None = Field(None, alias="head")
    evaluation: Evaluation | None = None

    @model_validator(mode="after")
    def _validate_regions(self) -> Self:
        region_names = self.skeleton.region_names
        references: dict[str, Iterable[str]] = {
            "deciding_regions": self.deciding_regions,
            "sight.judgeable": self.quality.min_clarity,
            "cut_offs": [name for key in self.cut_offs for name in key.split("+")],
        }
        for field_name, names in references.items():
            if unknown_names := [name for name in names if name not in region_names]:
                raise ValueError(f"{field_name} refers to region {unknown_names[0]!r}, which is not in {region_names}")
        if not self.classifier:
            for subset in list_region_subsets([name for name in region_names if name in self.deciding_regions]):
                if (key := build_cut_off_key(subset)) not in self.cut_offs:
                    raise ValueError(f"cut_offs has no entry {key!r}, which deciding_regions needs")
        return self

    @model_validator(mode="after")
    def _validate_basis(self) -> Self:
        evaluation = self.evaluation if self.classifier else None
        unmet_criteria = evaluation.unmet_clinical_criteria if evaluation else ["it carries no evaluation"]
        if self.basis == "clinical" and unmet_criteria:
            raise ValueError(f"its basis cannot be clinical: {'; '.join(unmet_criteria)}")
        return self

    @property
    def network_names(self) -> list[str]:
        """The stems of the bundle's ONNX and safetensors files, in the order of the `NetworkSessions` fields."""
        by_recipe = {"default": ["head"], "paper": ["head", "paper_encoder"]}
        return ["face", "encoder", "temporal", *(by_recipe[self.classifier.recipe] if self.classifier else [])]

    @property
    def model_info(self) -> ModelInfo:
        return ModelInfo(name=self.name, version=self.version, basis=self.basis)


def build_cut_off_key(region_names: Iterable[str]) -> str:
    """Return the key in `Manifest.cut_offs`, such as "eyes+ears", for `region_names` in skeleton order."""
    return "+".join(region_names)


def list_region_subsets(region_names: Sequence[str]) -> list[tuple[str, ...]]:
    """Return every non-empty subset of `region_names`, each in the given order, the largest first."""
    return [subset for size in range(len(region_names), 0, -1) for subset in combinations(region_names, size)]
