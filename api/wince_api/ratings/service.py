"""Stores and lists ratings. A rating is immutable, and other scores are hidden until a rater submits their own."""

from pathlib import Path

from sqlalchemy import Select, exists, or_, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session, defer

from wince.scales import Scale, get_scale, list_scales
from wince.schemas.result import Result
from wince_api.auth.caller import Caller
from wince_api.auth.links import LinkSigner
from wince_api.auth.roles import PERMISSIONS_BY_ROLE, Permission
from wince_api.common.errors import ApiError
from wince_api.common.pagination import Page, paginate
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Assessment, Rating, Review, get_current_time
from wince_api.ratings import schemas
from wince_api.redaction.service import RedactionService


class RatingService:
    """Custom scales are read from `data_directory` at each request."""

    def __init__(
        self,
        session_factory: SessionFactory,
        link_signer: LinkSigner,
        redaction: RedactionService,
        data_directory: Path,
    ) -> None:
        self._redaction = redaction
        self._session_factory, self._link_signer, self._data_directory = session_factory, link_signer, data_directory

    def list_scales(self) -> list[Scale]:
        return list(list_scales(self._data_directory).values())

    def rate_assessment(
        self, caller: Caller, assessment_id: str, rating: schemas.NewAssessmentRating
    ) -> schemas.Rating:
        """Store `rating`. An earlier review or rating by the caller revealed the result, so it counts as unblinded."""
        has_earlier_entry = (
            exists().where(table.assessment_id == assessment_id, table.person_id == caller.person_id)
            for table in (Review, Rating)
        )
        with self._session_factory() as session:
            farm_id = caller.load_assessment(session, assessment_id).farm_id
            saw_verdict = rating.saw_verdict_first or bool(session.scalar(select(or_(*has_earlier_entry))))
        return self._insert_rating(caller, farm_id, rating, assessment_id=assessment_id, saw_verdict_first=saw_verdict)

    def rate_animal(self, caller: Caller, animal_id: str, rating: schemas.NewAnimalRating) -> schemas.Rating:
        occasion = " ".join((rating.occasion or "").split()).casefold() or get_current_time().date().isoformat()
        with self._session_factory() as session:
            farm_id = caller.load_animal(session, animal_id).farm_id
        return self._insert_rating(
            caller, farm_id, rating, animal_id=animal_id, occasion=occasion, saw_verdict_first=False
        )

    def get_rating_sheet(self, caller: Caller, assessment_id: str) -> schemas.RatingSheet:
        with self._session_factory() as session:
            row = caller.load_assessment(session, assessment_id)
            statement = caller.select_ratings().filter_by(assessment_id=row.id)
            ratings = _list_visible_ratings(session, caller, row.farm_id, statement)
        is_blinded = _is_rater(caller, row.farm_id) and not ratings.items
        result = Result.model_validate(row.result) if row.result else None
        media_link = self._link_signer.sign_path(caller, f"/v1/assessments/{row.id}/media")
        return schemas.RatingSheet(
            **dict(ratings),
            species=row.species,
            kind=result.media.kind if result else "photo" if row.is_photo else "clip",
            media=media_link if not row.media_expired_at and self._redaction.redact_media(row.id) else None,
            model=get_model_scores(result) if result and not is_blinded else None,
        )

    def list_animal_ratings(self, caller: Caller, animal_id: str) -> schemas.RatingList:
        statement = caller.select_ratings().filter_by(animal_id=animal_id)
        with self._session_factory() as session:
            return _list_visible_ratings(session, caller, caller.load_animal(session, animal_id).farm_id, statement)

    def list_unrated_assessments(self, caller: Caller, query: schemas.UnratedQuery) -> Page[schemas.UnratedAssessment]:
        """Return a page by descending capture time. An order that depended on the results would reveal them."""
        statement = caller.select_assessments(query.farm).where(
            Assessment.farm_id.in_([farm.id for farm in caller.farms if _is_rater(caller, farm.id)]),
            Assessment.status == "done",
            Assessment.media_expired_at.is_(None),
            ~exists().where(Rating.assessment_id == Assessment.id, Rating.person_id == caller.person_id),
        )
        if query.species:
            statement = statement.where(Assessment.species == query.species.lower())
        build_item, load_options = schemas.UnratedAssessment.model_validate, [defer(Assessment.result)]
        with self._session_factory() as session:
            return paginate(session, [statement], Assessment.captured_at, query, build_item, load_options=load_options)

    def _insert_rating(
        self, caller: Caller, farm_id: str, rating: schemas.NewRating, **columns: object
    ) -> schemas.Rating:
        caller.get_farm(farm_id, Permission.REVIEW)
        scale = get_scale(self._data_directory, rating.scale)
        if set(rating.scores) != set(scale.unit_names):
            raise ApiError(
                "invalid_request",
                f"scores: expected 0, 1, 2, or null if not visible, for each of {', '.join(scale.unit_names)}; "
                f"got {', '.join(rating.scores) or 'none'}.",
            )
        row = Rating(
            farm_id=farm_id,
            person_id=caller.person_id,
            person_name=caller.name,
            scale=scale.name,
            scores={unit: rating.scores[unit] for unit in scale.unit_names},
            verdict=scale.rule and scale.rule.decide_verdict(rating.scores),
            pain=rating.pain,
            notes=rating.notes,
            **columns,
        )
        try:
            with self._session_factory.begin() as session:
                session.add(row)
        except IntegrityError as error:
            raise ApiError("conflict", f"You have already scored this on the {scale.name} scale.") from error
        return schemas.Rating.model_validate(row)


def get_model_scores(result: Result) -> schemas.ModelScores:
    """Return the verdict and the scores of the deciding regions. Other regions map to None."""
    regions = {name: region.score if region.deciding else None for name, region in result.regions.items()}
    return schemas.ModelScores(verdict=result.verdict, regions=regions)


def _list_visible_ratings(
    session: Session, caller: Caller, farm_id: str, statement: Select[Rating]
) -> schemas.RatingList:
    """Load `statement`. For a rater, hide the ratings of any occasion and scale that they have not rated."""
    rows = session.scalars(statement.order_by(Rating.created_at)).all()
    rated_by_caller = {(row.occasion, row.scale) for row in rows if row.person_id == caller.person_id}
    visible = [row for row in rows if (row.occasion, row.scale) in rated_by_caller or not _is_rater(caller, farm_id)]
    return schemas.RatingList(items=list(map(schemas.Rating.model_validate, visible)), hidden=len(rows) - len(visible))


def _is_rater(caller: Caller, farm_id: str) -> bool:
    return Permission.REVIEW in PERMISSIONS_BY_ROLE[caller.get_farm(farm_id).role]
