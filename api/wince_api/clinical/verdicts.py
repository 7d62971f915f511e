"""The effective verdict: an examination outranks a review of the media, which outranks the model."""

from collections.abc import Iterable, Sequence

from wince_api.database.tables import Assessment, Review

CONCLUSIVE_VERDICTS = ("pain_signs", "no_pain_signs")


def find_deciding_review(reviews: Iterable[Review]) -> Review | None:
    """Return the latest conclusive examination in `reviews`, or else the latest conclusive review of the media."""
    candidates = (review for review in reviews if review.verdict in CONCLUSIVE_VERDICTS and not review.retracted_at)
    return max(candidates, key=lambda review: (review.examined, review.created_at), default=None)


def update_verdict(assessment: Assessment, reviews: Sequence[Review]) -> None:
    """Set the verdict columns of `assessment` from its results and its `reviews`, which are oldest first."""
    reviews = [review for review in reviews if review.verdict and not review.retracted_at]
    assessment.review_verdict = reviews[-1].verdict if reviews else None
    assessment.effective_verdict, assessment.verdict_source = _decide_verdict(assessment, reviews)
    assessment.had_signs |= assessment.effective_verdict == "pain_signs"


def _decide_verdict(assessment: Assessment, reviews: Sequence[Review]) -> tuple[str | None, str | None]:
    """Return the effective verdict and its source. An inconclusive review decides only if there is no result."""
    review = find_deciding_review(reviews)
    if review is None and assessment.verdict is None and reviews:
        review = reviews[-1]
    if review:
        return review.verdict, "examination" if review.examined else "review"
    if assessment.model_signs_at and assessment.verdict != "pain_signs":
        return "pain_signs", "rescore"
    return assessment.verdict, assessment.verdict and "model"
