"""Lists and acknowledges alerts. `clinical.alerts` raises and settles them."""

from wince_api.auth.caller import Caller
from wince_api.common.errors import require_found
from wince_api.common.pagination import Page, paginate
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import Alert, get_current_time
from wince_api.notifications import schemas


class AlertService:
    def __init__(self, session_factory: SessionFactory) -> None:
        self._session_factory = session_factory

    def list_alerts(self, caller: Caller, query: schemas.AlertQuery) -> Page[schemas.Alert]:
        """Return a page of alerts, newest first."""
        statement = caller.select_alerts(query.farm)
        if query.open:
            statement = statement.filter_by(acknowledged_at=None)
        with self._session_factory() as session:
            return paginate(session, [statement], Alert.created_at, query, schemas.Alert.from_row)

    def acknowledge_alert(self, caller: Caller, alert_id: str) -> schemas.Alert:
        with self._session_factory.begin() as session:
            alert = require_found(session.scalar(caller.select_alerts().filter_by(id=alert_id)), "alert", alert_id)
            if alert.acknowledged_at is None:
                alert.acknowledged_at, alert.acknowledged_by = get_current_time(), caller.person_id
        return schemas.Alert.from_row(alert)
