"""Selects the reviews that serve as labels."""

from itertools import groupby
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from wince_api.clinical.verdicts import find_deciding_review
from wince_api.database.tables import Review


def find_label_reviews(session: Session, assessment_ids: Select[Any]) -> dict[str, Review]:
    """Map each of `assessment_ids` that has a conclusive review to the one that decides its effective verdict."""
    statement = select(Review).where(Review.assessment_id.in_(assessment_ids)).order_by(Review.assessment_id)
    groups = groupby(session.scalars(statement), lambda review: review.assessment_id)
    return {assessment_id: review for assessment_id, reviews in groups if (review := find_deciding_review(reviews))}
