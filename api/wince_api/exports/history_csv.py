"""Exports a caller's history as CSV."""

from collections import defaultdict
from collections.abc import Iterator

from wince.schemas.record import Record
from wince.tabular.writer import build_result_row, format_csv, list_result_columns
from wince_api.assessments.schemas import HistoryFilters
from wince_api.assessments.service import AssessmentService
from wince_api.auth.caller import Caller
from wince_api.reviews.schemas import Review
from wince_api.reviews.service import ReviewService

RECORD_FIELDS = ["id", "farm", "animal", "species", "captured_at", "status", "concern"]
REVIEW_VERDICT_FIELDS = ["verdict", "person_name", "examined", "saw_verdict_first"]
REVIEW_TEXT_FIELDS = ["diagnosis", "treatment", "notes"]
EFFECTIVE_FIELDS = ["effective_verdict", "verdict_source"]


class HistoryCsvService:
    def __init__(self, assessments: AssessmentService, reviews: ReviewService) -> None:
        self._assessments, self._reviews = assessments, reviews

    def stream_csv(self, caller: Caller, filters: HistoryFilters) -> Iterator[str]:
        """Return CSV chunks with a row for each assessment.

        An invalid `filters.farm` raises here, not during iteration, so the response can still have an error status.
        """
        result_columns = list_result_columns(self._assessments.list_region_names(caller, filters))
        review_columns = [f"review_{name}" for name in REVIEW_VERDICT_FIELDS + REVIEW_TEXT_FIELDS]
        columns = [*RECORD_FIELDS, *result_columns, *review_columns, *EFFECTIVE_FIELDS, "treatments"]

        def iter_chunks() -> Iterator[str]:
            yield "\ufeff" + format_csv(columns, [], with_header=True)  # The byte order mark makes Excel decode UTF-8.
            for records in self._assessments.iter_pages(caller, filters):
                reviews = defaultdict(list)
                for review in self._reviews.list_reviews(caller, [record.id for record in records]):
                    reviews[review.assessment_id].append(review)
                rows = (_build_row(record, reviews[record.id]) for record in records)
                # A result that is stored during the export can have a region that the header lacks.
                yield format_csv(columns, rows)

        return iter_chunks()


def _build_row(record: Record, reviews: list[Review]) -> dict[str, object]:
    """Each review column has its latest value in `reviews`, which are oldest first. Retracted ones are skipped."""
    row = record.model_dump(mode="json", include={*RECORD_FIELDS, *EFFECTIVE_FIELDS})
    if outcome := record.result or record.error:
        row |= build_result_row(outcome)
    reviews = [review for review in reviews if not review.retracted_at]
    for review in reviews:
        names = [name for name in REVIEW_TEXT_FIELDS if getattr(review, name)]
        names += REVIEW_VERDICT_FIELDS if review.verdict else []
        row |= {f"review_{name}": getattr(review, name) for name in names}
    treatments = (f"{review.created_at:%Y-%m-%dT%H:%MZ} {review.treatment}" for review in reviews if review.treatment)
    return row | {"treatments": "\n".join(treatments)}
