"""Row locks that work on both databases."""

from sqlalchemy import update
from sqlalchemy.orm import Session

from wince_api.database.tables import Farm


def lock_farm(session: Session, farm_id: str) -> None:
    """Serialize changes to the animals and cases of `farm_id` until the transaction ends.

    Acquire it before any lock on one of the farm's assessments. SQLite ignores `FOR UPDATE`, so this is a no-op update.
    """
    session.execute(update(Farm).filter_by(id=farm_id).values(time_zone=Farm.time_zone))
