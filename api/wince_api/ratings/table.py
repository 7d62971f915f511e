"""Converts stored ratings to the table rows that `wince scales analyse` reads. For the operator: no access check."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from wince.schemas.result import STANDARD_REGIONS, Result
from wince_api.auth.caller import normalize_farm_name
from wince_api.common.errors import require_found
from wince_api.database.tables import Animal, Assessment, Farm, Rating
from wince_api.ratings.service import get_model_scores
from wince_api.reviews.repository import find_label_reviews

# The columns that every table has. A row adds `model_{region}` for any other region, and the scale's units.
RATING_COLUMNS = [
    *("scale", "farm", "animal", "image", "rater", "pain", "saw_verdict_first"),
    *(f"model_{region}" for region in STANDARD_REGIONS),
]


def iter_rating_rows(session: Session, *conditions: ColumnElement[bool]) -> Iterator[dict[str, object]]:
    """Yield a row for each rating of a tagged animal that matches `conditions`, oldest first.

    `pain` is the rater's own value, or else the verdict of an examination. A review of the media alone never sets it.
    """
    statement = (
        select(Rating, Farm.name, Animal.tag, Assessment.result)
        .join(Farm, Farm.id == Rating.farm_id)
        .outerjoin(Assessment, Assessment.id == Rating.assessment_id)
        .join(Animal, Animal.id == func.coalesce(Rating.animal_id, Assessment.animal_id))
        .where(Animal.deleted_at.is_(None), Assessment.deleted_at.is_(None), *conditions)
    )
    reviews = find_label_reviews(session, statement.with_only_columns(Rating.assessment_id))
    for rating, farm_name, tag, result in session.execute(statement.order_by(Rating.created_at)):
        review = reviews.get(rating.assessment_id or "")
        examined_pain = review.verdict == "pain_signs" if review and review.examined else None
        pain = examined_pain if rating.pain is None else rating.pain
        region_scores = get_model_scores(Result.model_validate(result)).regions if result else {}
        yield {
            "scale": rating.scale,
            "farm": farm_name,
            "animal": tag,
            "image": rating.assessment_id or f"{rating.animal_id} {rating.occasion}",
            "rater": rating.person_id,
            "pain": None if pain is None else int(pain),
            "saw_verdict_first": int(rating.saw_verdict_first),
            **{f"model_{region}": score for region, score in region_scores.items()},
            **rating.scores,
        }


def list_farm_rating_rows(session: Session, farm_names: list[str], scale_name: str) -> list[dict[str, object]]:
    """Return the rows of `farm_names` on the scale `scale_name`. Raises `not_found` for an unknown farm."""
    ids_by_name = {normalize_farm_name(farm.name): farm.id for farm in session.scalars(select(Farm))}
    farm_ids = [require_found(ids_by_name.get(normalize_farm_name(name)), "farm", name) for name in farm_names]
    return list(iter_rating_rows(session, Rating.farm_id.in_(farm_ids), Rating.scale == scale_name))
