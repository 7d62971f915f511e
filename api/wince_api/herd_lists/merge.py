"""Matches the entries of a herd list to a farm's animals, by any of their ids."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy.orm import Session

from wince.schemas.record import normalize_tag
from wince_api.common.errors import ApiError
from wince_api.database.tables import Animal
from wince_api.herd_lists.entries import ID_COLUMNS
from wince_api.herd_lists.schemas import HerdListEntry

PERMANENT_ID_COLUMNS = ["eid", "national_id"]  # Unlike a tag, each is unique across species, and is never reused.
MIN_UNIQUE_ID_LENGTH = 10  # A shorter id in one column could equal another animal's id in another column by chance.


class HerdMerger:
    """Applies entries to `animals`, which are all of the farm's, deleted ones included."""

    def __init__(self, session: Session, farm_id: str, animals: Iterable[Animal]) -> None:
        self._session, self._farm_id = session, farm_id
        self._animals_by_id: dict[tuple[str, str], list[Animal]] = defaultdict(list)  # by column and normalized id
        self._applied: dict[Animal, tuple[int, HerdListEntry]] = {}
        self.created_count = self.updated_count = 0
        self.warnings: list[str] = []
        for animal in animals:
            self._add_to_index(animal)

    def merge_entries(self, entries: Mapping[int, HerdListEntry]) -> None:
        """Create or update an animal for each of `entries`, which are keyed by line number."""
        # Known animals go first, because a new one can take the tag that a renumbered one gives up.
        for line_number in sorted(entries, key=lambda line: not self._list_id_holders(entries[line])):
            entry = entries[line_number]
            if (animal := self._find_animal(line_number, entry)) and animal in self._applied:
                _check_repeated_entry(line_number, entry, *self._applied[animal])
                continue
            if animal is None:
                animal = Animal(farm_id=self._farm_id, tag=entry.first_id, tag_key=normalize_tag(entry.first_id))
                self._session.add(animal)
                self.created_count += 1
            else:
                self._remove_from_index(animal)
                self._update_ids(line_number, entry, animal)
                self.updated_count += 1
            for name, value in entry.model_dump(exclude={"tag"}, exclude_none=True).items():
                setattr(animal, name, value)
            animal.deleted_at, animal.is_implicit = None, False
            self._add_to_index(animal)
            self._applied[animal] = line_number, entry

    def _find_animal(self, line_number: int, entry: HerdListEntry) -> Animal | None:
        holders = self._list_id_holders(entry)
        tagged = self._list_tagged(entry.tag, entry.species)
        # The tag column of one list can hold what another list, or a capture, gave as an EID, and vice versa.
        aliased = [
            animal
            for column in ID_COLUMNS
            if len(key := normalize_tag(getattr(entry, column) or "")) >= MIN_UNIQUE_ID_LENGTH
            for other_column in ID_COLUMNS
            for animal in self._animals_by_id[other_column, key]
            if _is_species_compatible(animal, entry.species)
        ]
        untagged = [] if entry.tag else self._list_tagged(entry.first_id, entry.species)
        candidates = [animal for animal in tagged if animal in holders] or tagged or holders or aliased[:1] or untagged
        if not candidates:
            return None
        animal = candidates[0]
        for holder in holders:
            if holder is not animal or not _is_species_compatible(holder, entry.species):
                raise ApiError(
                    "invalid_request",
                    f"Line {line_number}: the EID or national id of {entry.first_id} belongs to another animal, "
                    f"tag={holder.tag!r}, species={holder.species!r}. Correct the list or that animal.",
                )
        if len(candidates) > 1:
            message = f"Line {line_number}: several species have the tag {entry.first_id}. Add a `species` column."
            raise ApiError("invalid_request", message)
        for other in dict.fromkeys(aliased):
            if other is not animal and not other.deleted_at:
                self.warnings.append(
                    f"Line {line_number}: {animal.tag} has a second record, with the tag {other.tag}. "
                    "Correct the tag of that record's assessments."
                )
        return animal

    def _update_ids(self, line_number: int, entry: HerdListEntry, animal: Animal) -> None:
        """Give `animal` the entry's tag, unless that is one of its other ids, and report each id that changes."""
        old_ids = _get_id_keys(animal)
        for column, key in _get_id_keys(entry).items():
            if column in old_ids and key not in old_ids.values():
                change = f"from {getattr(animal, column)} to {getattr(entry, column)}"
                self.warnings.append(f"Line {line_number}: `{column}` changed {change}.")
        if entry.tag and normalize_tag(entry.tag) not in old_ids.values():
            animal.tag, animal.tag_key = entry.tag, normalize_tag(entry.tag)
            self._session.flush()  # The old tag must be free before another row takes it.

    def _list_id_holders(self, entry: HerdListEntry) -> list[Animal]:
        keys = [(column, key) for column, key in _get_id_keys(entry).items() if column in PERMANENT_ID_COLUMNS]
        return list(dict.fromkeys(animal for key in keys for animal in self._animals_by_id[key]))

    def _list_tagged(self, tag: str | None, species: str | None) -> list[Animal]:
        animals = self._animals_by_id["tag", normalize_tag(tag or "")]
        compatible = [animal for animal in animals if _is_species_compatible(animal, species)]
        return [animal for animal in compatible if species and animal.species] or compatible

    def _add_to_index(self, animal: Animal) -> None:
        for key in _get_id_keys(animal).items():
            self._animals_by_id[key].append(animal)

    def _remove_from_index(self, animal: Animal) -> None:
        for key in _get_id_keys(animal).items():
            self._animals_by_id[key].remove(animal)


def _get_id_keys(source: Animal | HerdListEntry) -> dict[str, str]:
    return {column: normalize_tag(value) for column in ID_COLUMNS if (value := getattr(source, column))}


def _is_species_compatible(animal: Animal, species: str | None) -> bool:
    return not (species and animal.species) or animal.species == species


def _check_repeated_entry(line_number: int, entry: HerdListEntry, first_line: int, first_entry: HerdListEntry) -> None:
    """Raise `ApiError` unless two entries of one animal are equal, apart from the spacing and case of their ids."""
    if entry.model_dump() | _get_id_keys(entry) != first_entry.model_dump() | _get_id_keys(first_entry):
        is_same_tag = normalize_tag(entry.first_id) == normalize_tag(first_entry.first_id)
        subject = f"the tag {entry.first_id}" if is_same_tag else f"an id of {entry.first_id}"
        message = f"Line {line_number}: {subject} is listed twice, with different details on line {first_line}."
        raise ApiError("invalid_request", message)
