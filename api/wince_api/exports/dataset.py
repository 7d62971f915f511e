"""Exports the reviewed and rated assessments of consenting farms as a training data set."""

import mimetypes
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import exists, or_, select
from sqlalchemy.orm import defer

from wince.tabular.writer import write_table
from wince_api.common.directories import create_private_directory
from wince_api.common.errors import ApiError
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Assessment, Farm, Rating, Review
from wince_api.ratings.table import RATING_COLUMNS, iter_rating_rows
from wince_api.reviews.repository import find_label_reviews
from wince_api.storage.base import ObjectStore
from wince_api.storage.keys import get_media_key

LABEL_COLUMNS = [
    *("file", "animal", "label", "farm", "species"),
    *("examined", "saw_verdict_first", "model_verdict", "captured_at"),
]
LABEL_BY_VERDICT = {"pain_signs": "pain", "no_pain_signs": "no_pain"}


@dataclass(frozen=True)
class ExportSummary:
    copied_count: int
    skipped_counts: Counter[str]  # by reason


def export_dataset(
    session_factory: SessionFactory, store: ObjectStore, species: str, output_directory: Path
) -> ExportSummary:
    """Write `media/`, `labels.csv`, and a `scores-{scale}.csv` for each scale, to `output_directory`.

    The directory must be empty, because an earlier export could contain files of a farm that has withdrawn consent.
    """
    if output_directory.exists() and any(output_directory.iterdir()):
        raise ApiError("conflict", f"{output_directory} is not empty. Export into a new directory.")
    is_rated = exists().where(Rating.assessment_id == Assessment.id)
    statement = select(Assessment).filter_by(species=species, status="done", deleted_at=None)
    statement = statement.where(or_(Assessment.review_verdict.is_not(None), is_rated))
    with session_factory() as session:
        rows = session.scalars(statement.options(defer(Assessment.result)).order_by(Assessment.captured_at)).all()
        reviews = find_label_reviews(session, statement.with_only_columns(Assessment.id))
        rating_rows = list(iter_rating_rows(session, Farm.training_consent_at.is_not(None)))
    create_private_directory(output_directory)
    labelled_ids = {*reviews, *(rating_row["image"] for rating_row in rating_rows)}
    skipped_counts, label_rows, file_names = Counter[str](), [], {}
    for row in rows:
        if reason := _get_skip_reason(row, row.id in labelled_ids):
            skipped_counts[reason] += 1
            continue
        file_names[row.id] = file_name = f"media/{row.id}{mimetypes.guess_extension(row.media_type) or ''}"
        create_private_directory(output_directory / "media")
        with (output_directory / file_name).open("wb") as file:
            file.writelines(store.read_object(get_media_key(row.id)))
        label_rows.append(_build_label_row(row, file_name, reviews.get(row.id)))
    write_table(output_directory / "labels.csv", LABEL_COLUMNS, label_rows)
    _write_rating_tables(output_directory, rating_rows, file_names)
    return ExportSummary(len(label_rows), skipped_counts)


def _get_skip_reason(row: Assessment, is_labelled: bool) -> str | None:
    conditions = {
        "the farm has not agreed to training": not row.farm.training_consent_at,
        "it has no tag, so it cannot be split by animal": not row.animal,
        "its upload has expired": row.media_expired_at,
        "the vet's review is inconclusive": not is_labelled,
    }
    return next((reason for reason, applies in conditions.items() if applies), None)


def _build_label_row(row: Assessment, file_name: str, review: Review | None) -> dict[str, object]:
    return {
        "file": file_name,
        "animal": row.animal and row.animal.tag,
        "farm": row.farm.name,
        "species": row.species,
        "model_verdict": row.verdict,
        "captured_at": row.captured_at.isoformat(),
        "label": review and review.verdict and LABEL_BY_VERDICT[review.verdict],
        "examined": review and int(review.examined),
        "saw_verdict_first": review and int(review.saw_verdict_first),
    }


def _write_rating_tables(output_directory: Path, rows: list[dict[str, object]], file_names: dict[str, str]) -> None:
    """Write a table for each scale in `rows`. `file_names` maps an assessment's id to its exported file."""
    for scale in {str(row["scale"]) for row in rows}:
        scale_rows = [{"file": file_names.get(str(row["image"])), **row} for row in rows if row["scale"] == scale]
        write_table(output_directory / f"scores-{scale}.csv", ["file", *RATING_COLUMNS], scale_rows)
