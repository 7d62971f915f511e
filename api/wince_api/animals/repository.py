"""Looks animals up by tag. A tag is text, and is unique only within a farm and species."""

from sqlalchemy import ColumnElement, delete, exists, or_, select
from sqlalchemy.orm import Session

from wince.schemas.record import normalize_tag
from wince_api.common.errors import ApiError
from wince_api.database.locks import lock_farm
from wince_api.database.tables import Animal, Assessment, Rating

IDENTIFIER_COLUMNS = (Animal.tag_key, Animal.eid_key, Animal.national_id_key)


def build_identifier_condition(farm_ids: list[str], identifier: str) -> ColumnElement[bool]:
    """Match the animals whose tag, EID or national id is `identifier`. Each alternative can use an index."""
    key = normalize_tag(identifier)
    return or_(*(Animal.farm_id.in_(farm_ids) & (column == key) for column in IDENTIFIER_COLUMNS))


def get_or_create_animal(session: Session, farm_id: str, tag: str, species: str | None = None) -> Animal:
    """Return the farm's animal with the identifier `tag`, restoring it if it is deleted. Acquires `lock_farm`.

    An animal whose species is unknown adopts `species`. Without `species`, the tag must be of only one species.
    """
    lock_farm(session, farm_id)
    key = normalize_tag(tag)
    matches = session.scalars(select(Animal).where(build_identifier_condition([farm_id], tag))).all()
    matches = [row for row in matches if species is None or row.species in (species, None)]
    if species is None and len(names := sorted({row.species for row in matches if row.species})) > 1:
        raise ApiError("invalid_request", f"species: required, because the tag {tag} is used for {', '.join(names)}.")
    animal = min(matches, key=lambda row: (row.tag_key != key, row.species != species), default=None)
    if animal is None:
        session.add(animal := Animal(farm_id=farm_id, tag=tag, tag_key=key, is_implicit=True))
    if species and animal.species is None:
        animal.species = species
        animal.has_inferred_species = True
    animal.deleted_at = None
    session.flush()
    return animal


def clear_inferred_species(session: Session, animal: Animal) -> None:
    """Clear the species of `animal` if it came from assessments that it no longer has."""
    if animal.has_inferred_species and not session.scalar(select(exists().where(Assessment.animal_id == animal.id))):
        animal.species = None


def delete_unused_animal(session: Session, animal_id: str) -> None:
    """Delete the animal if only a capture's tag created it, and no assessment or rating refers to it any more."""
    is_used = exists().where(Assessment.animal_id == animal_id) | exists().where(Rating.animal_id == animal_id)
    session.execute(delete(Animal).where(Animal.id == animal_id, Animal.is_implicit, ~is_used))
