"""The authenticated caller. Every read of a farm's records starts from a statement that is scoped here."""

from dataclasses import dataclass

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from wince_api.auth.roles import PERMISSIONS_BY_ROLE, Permission, Role
from wince_api.common.errors import ApiError, require_found
from wince_api.database.locks import lock_farm
from wince_api.database.tables import Alert, Animal, Assessment, Case, Rating, Upload, Webhook


@dataclass(frozen=True)
class FarmAccess:
    id: str
    name: str
    role: Role
    alert_email: str | None
    shares_for_training: bool
    time_zone: str | None = None


@dataclass(frozen=True)
class Caller:
    """A person, the API key that they used, and their farms.

    A `farm` parameter is a farm's id or name. In the `select_*` methods, `farm=None` selects all the caller's farms,
    and `deleted=None` selects both deleted and live rows. Another farm's record raises `not_found`, as if it did not
    exist.
    """

    person_id: str
    name: str | None
    key_id: str
    farms: list[FarmAccess]

    def get_farm(self, farm: str | None, permission: Permission | None = None) -> FarmAccess:
        """Return `farm`, which may be None if the caller has only one. Raises `forbidden` without `permission`."""
        if farm is None and len(self.farms) > 1:
            raise ApiError("farm_required", f"farm: required, because this key has access to {len(self.farms)} farms.")
        id_matches = [access for access in self.farms if farm in (None, access.id)]
        normalized_name = normalize_farm_name(farm or "")
        name_matches = [access for access in self.farms if normalize_farm_name(access.name) == normalized_name]
        access = require_found(next(iter(id_matches + name_matches), None), "farm", farm)
        if permission and permission not in PERMISSIONS_BY_ROLE[access.role]:
            raise ApiError("forbidden", f"A farm's {access.role} may not {permission.value}.")
        return access

    def list_farm_ids(self, farm: str | None = None) -> list[str]:
        return [access.id for access in self.farms] if farm is None else [self.get_farm(farm).id]

    def select_assessments(self, farm: str | None = None, deleted: bool | None = False) -> Select[Assessment]:
        statement = select(Assessment).where(Assessment.farm_id.in_(self.list_farm_ids(farm)))
        if deleted is None:
            return statement
        return statement.where(Assessment.deleted_at.is_not(None) if deleted else Assessment.deleted_at.is_(None))

    def select_own_assessments(self) -> Select[Assessment]:
        """Select the caller's own uploads, including deleted ones, which is the scope of an idempotency key."""
        return self.select_assessments(deleted=None).filter_by(person_id=self.person_id)

    def select_animals(self, farm: str | None = None, deleted: bool | None = False) -> Select[Animal]:
        statement = select(Animal).where(Animal.farm_id.in_(self.list_farm_ids(farm)))
        return statement if deleted is None else statement.where(Animal.deleted_at.is_not(None) == deleted)

    def select_cases(self, farm: str | None = None) -> Select[Case]:
        return select(Case).where(Case.farm_id.in_(self.list_farm_ids(farm)))

    def select_alerts(self, farm: str | None = None) -> Select[Alert]:
        return select(Alert).where(Alert.farm_id.in_(self.list_farm_ids(farm)), Alert.assessment.has(deleted_at=None))

    def select_uploads(self) -> Select[Upload]:
        return select(Upload).where(Upload.farm_id.in_(self.list_farm_ids()), Upload.person_id == self.person_id)

    def select_ratings(self) -> Select[Rating]:
        return select(Rating).where(Rating.farm_id.in_(self.list_farm_ids()))

    def select_webhooks(self, farm: str) -> Select[Webhook]:
        return select(Webhook).where(Webhook.farm_id == self.get_farm(farm, Permission.SHARE).id)

    def load_assessment(self, session: Session, assessment_id: str, deleted: bool | None = False) -> Assessment:
        statement = self.select_assessments(deleted=deleted).filter_by(id=assessment_id)
        return require_found(session.scalar(statement), "assessment", assessment_id)

    def lock_assessment(self, session: Session, assessment_id: str) -> Assessment:
        """Acquire `lock_farm` for the assessment's farm, and then load it."""
        statement = self.select_assessments().filter_by(id=assessment_id).with_only_columns(Assessment.farm_id)
        lock_farm(session, require_found(session.scalar(statement), "assessment", assessment_id))
        return self.load_assessment(session, assessment_id)

    def load_animal(self, session: Session, animal_id: str, deleted: bool | None = False) -> Animal:
        statement = self.select_animals(deleted=deleted).filter_by(id=animal_id)
        return require_found(session.scalar(statement), "animal", animal_id)


def normalize_farm_name(name: str) -> str:
    """Return the form in which farm names are compared: case-folded, with whitespace collapsed."""
    return " ".join(name.split()).casefold()
