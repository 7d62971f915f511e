"""Updates of a farm's row that other subjects make."""

from sqlalchemy import update
from sqlalchemy.orm import Session

from wince_api.auth.caller import FarmAccess
from wince_api.auth.roles import PERMISSIONS_BY_ROLE, Permission
from wince_api.database.tables import Farm


def set_missing_time_zone(session: Session, farm: FarmAccess, time_zone: str | None) -> None:
    """Give a farm without a time zone the uploader's `time_zone`, if their role may set it."""
    if time_zone and not farm.time_zone and Permission.CONFIGURE in PERMISSIONS_BY_ROLE[farm.role]:
        session.execute(update(Farm).filter_by(id=farm.id, time_zone=None).values(time_zone=time_zone))
