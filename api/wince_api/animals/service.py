"""Reads and edits a farm's animals."""

from collections.abc import Sequence

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from wince.schemas.record import normalize_tag
from wince_api.animals.repository import IDENTIFIER_COLUMNS, build_identifier_condition, get_or_create_animal
from wince_api.animals.schemas import Animal, AnimalDetails, AnimalQuery, NewAnimal
from wince_api.animals.states import load_animal_states
from wince_api.auth.caller import Caller
from wince_api.common.errors import ApiError
from wince_api.common.pagination import Page, paginate
from wince_api.database import tables
from wince_api.database.engine import SessionFactory
from wince_api.database.locks import lock_farm
from wince_api.registry.service import ModelRegistry


class AnimalService:
    def __init__(self, session_factory: SessionFactory, registry: ModelRegistry) -> None:
        self._session_factory, self._registry = session_factory, registry

    def get_animal(self, caller: Caller, animal_id: str) -> Animal:
        with self._session_factory() as session:
            return _build_animals(session, [caller.load_animal(session, animal_id)])[0]

    def list_animals(self, caller: Caller, query: AnimalQuery) -> Page[Animal]:
        """Return a page of animals, ordered by normalized tag."""
        table, statement = tables.Animal, caller.select_animals(query.farm, query.deleted)
        if query.tag:
            statement = statement.where(build_identifier_condition(caller.list_farm_ids(query.farm), query.tag))
        if query.q:
            key, columns = normalize_tag(query.q), (*IDENTIFIER_COLUMNS, table.name_key)
            statement = statement.where(or_(*(column.contains(key, autoescape=True) for column in columns)))
        if query.pen:
            statement = statement.filter_by(pen=query.pen)
        if query.species:
            statement = statement.filter_by(species=query.species.lower())
        with self._session_factory() as session:
            page = paginate(session, [statement], table.tag_key, query, lambda row: row, descending=False)
            return Page(items=_build_animals(session, page.items), next_cursor=page.next_cursor)

    def add_animal(self, caller: Caller, animal: NewAnimal) -> Animal:
        """Create `animal`, or update the farm's existing animal with that tag and species."""
        farm_id = caller.get_farm(animal.farm).id
        species = self._registry.resolve_species(animal.species) if animal.species else None
        with self._session_factory.begin() as session:
            row = get_or_create_animal(session, farm_id, animal.tag, species)
            if species:
                row.has_inferred_species = False
            _apply_details(session, row, animal)
        return self.get_animal(caller, row.id)

    def update_animal(self, caller: Caller, animal_id: str, details: AnimalDetails) -> Animal:
        with self._session_factory.begin() as session:
            row = caller.load_animal(session, animal_id)
            lock_farm(session, row.farm_id)
            _apply_details(session, row, details)
        return self.get_animal(caller, animal_id)


def _build_animals(session: Session, rows: Sequence[tables.Animal]) -> list[Animal]:
    states = load_animal_states(session, [row.id for row in rows])
    return [Animal.from_row(row, states[row.id]) for row in rows]


def _apply_details(session: Session, row: tables.Animal, details: AnimalDetails) -> None:
    """Copy the explicitly set fields of `details` to `row`. Raises `conflict` for another animal's identifier."""
    for name in ("eid", "national_id"):
        if (identifier := getattr(details, name)) and identifier != getattr(row, name):
            is_taken = build_identifier_condition([row.farm_id], identifier) & (tables.Animal.id != row.id)
            if other := session.scalar(select(tables.Animal).where(is_taken).filter_by(deleted_at=None)):
                raise ApiError("conflict", f"{name}: {identifier} already identifies the animal {other.tag}.")
    for name in details.model_fields_set & set(AnimalDetails.model_fields):
        setattr(row, name, getattr(details, name))
    row.is_implicit = False
