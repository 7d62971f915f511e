"""`wince dataset check`: class balance, duplicates and unusable files."""

from pydantic import BaseModel

from wince_training.pain.dataset import Dataset, count_animals
from wince_training.pain.duplicates import find_duplicates
from wince_training.pain.features import Sample
from wince_training.pain.head_pose import VIEWS, classify_view


class ClassCounts(BaseModel):
    files: int
    animals: int
    usable_files: int
    usable_by_pose: dict[str, int]


class DatasetFindings(BaseModel):
    classes: dict[str, ClassCounts]
    unlabelled: int
    ignored_columns: list[str]
    skipped_lines: list[int]
    duplicates_across_animals: list[tuple[str, str]]
    duplicates_across_labels: list[tuple[str, str]]  # identical files of one animal
    no_usable_face: dict[str, str]  # reason codes by file name


def check_dataset(dataset: Dataset, samples: list[Sample]) -> DatasetFindings:
    """Summarise `dataset`. `samples` are its examples with their extracted features."""
    pairs = [(samples[first].example, samples[second].example) for first, second in find_duplicates(samples)]
    unusable = [sample for sample in samples if not sample.features.is_usable]
    return DatasetFindings(
        classes={
            name: _count_class([sample for sample in samples if sample.example.is_pain == is_pain])
            for name, is_pain in (("pain", True), ("no_pain", False))
        },
        unlabelled=dataset.unlabelled_count,
        ignored_columns=dataset.ignored_columns,
        skipped_lines=[row.line_number for row in dataset.skipped_rows],
        duplicates_across_animals=[(a.name, b.name) for a, b in pairs if a.animal != b.animal],
        duplicates_across_labels=[
            (a.name, b.name)
            for a, b in pairs
            if a.animal == b.animal and a.digest == b.digest and a.is_pain != b.is_pain
        ],
        no_usable_face={sample.example.name: sample.features.reason_codes for sample in unusable},
    )


def _count_class(samples: list[Sample]) -> ClassCounts:
    views = [classify_view(sample.features.head_pose) for sample in samples if sample.features.is_usable]
    return ClassCounts(
        files=len(samples),
        animals=count_animals(sample.example for sample in samples),
        usable_files=len(views),
        usable_by_pose={view: views.count(view) for view in VIEWS},
    )
