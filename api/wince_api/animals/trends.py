"""Compares an animal's scores with its own baseline."""

from sqlalchemy.orm import defer

from wince_api.animals.baselines import compute_baselines
from wince_api.animals.schemas import Trend, TrendPoint
from wince_api.auth.caller import Caller
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Assessment

MAX_TREND_POINTS = 200


class TrendService:
    def __init__(self, session_factory: SessionFactory) -> None:
        self._session_factory = session_factory

    def get_trend(self, caller: Caller, animal_id: str) -> Trend:
        with self._session_factory() as session:
            farm_id = caller.load_animal(session, animal_id).farm_id
            statement = caller.select_assessments(farm_id).filter_by(animal_id=animal_id).limit(MAX_TREND_POINTS)
            statement = statement.order_by(Assessment.captured_at.desc(), Assessment.id.desc())
            rows = session.scalars(statement.options(defer(Assessment.result))).all()
            points = [TrendPoint.model_validate(row) for row in reversed(rows)]
            scores = {point.id: point.score for point in points if point.score is not None and not point.is_overruled}
            if not scores:
                return Trend(points=points, baseline=None, change=None)
            latest_id, latest_score = scores.popitem()
            baseline = compute_baselines(session, [latest_id]).get(latest_id)
        change = None if baseline is None else round(latest_score - baseline, 3)
        return Trend(points=points, baseline=baseline, change=change)
