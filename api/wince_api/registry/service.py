"""Tracks which bundle serves each species."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from wince.bundles.bundle import Bundle
from wince.errors import WinceError
from wince.schemas.manifest import Manifest
from wince.schemas.result import Result
from wince_api.common.errors import ApiError
from wince_api.database.engine import SessionFactory, acquire_global_lock
from wince_api.database.tables import Promotion, get_current_time
from wince_api.registry.policy import BundleComparator, check_candidate
from wince_api.storage.base import ObjectStore
from wince_handlers.protocol import BundleReference


@dataclass(frozen=True)
class ActiveModel:
    name: str
    version: str
    bundle_reference: BundleReference | None  # None for the shipped bundle, which handlers have locally


class ModelRegistry:
    """A species is served by its latest promotion that has not been rolled back, or else by its shipped bundle.

    Promoted bundles are kept in `store`, where every replica and handler can read them. A promotion's digest only
    names that object. Releases have computed it differently, so it never decides whether two bundles are equal.
    """

    def __init__(self, session_factory: SessionFactory, store: ObjectStore, shipped_bundles: list[Bundle]) -> None:
        self._session_factory, self._store = session_factory, store
        self._shipped_bundles = {bundle.manifest.species: bundle for bundle in shipped_bundles}

    def list_species(self) -> list[str]:
        promoted_species = [promotion.species for promotion in self.list_promotions() if not promotion.ended_at]
        return list(dict.fromkeys([*self._shipped_bundles, *promoted_species]))

    def resolve_species(self, name: str) -> str:
        """Return `name` stripped and in lower case. Raises `unknown_species` if no bundle serves it."""
        species = name.strip().lower()
        if species in self._shipped_bundles or species in (served_species := self.list_species()):
            return species
        raise WinceError("unknown_species", f"There is no model for {name!r}, only for: {', '.join(served_species)}.")

    def list_promotions(self) -> Sequence[Promotion]:
        """Return all promotions, including those rolled back, newest first."""
        with self._session_factory() as session:
            return session.scalars(select(Promotion).order_by(Promotion.created_at.desc())).all()

    def get_active_model(self, species: str) -> ActiveModel:
        """Identify the bundle that serves `species`, without reading it. Raises `unknown_species`."""
        with self._session_factory() as session:
            if promotion := _find_active_promotion(session, species):
                return ActiveModel(promotion.name, promotion.version, self.get_bundle_reference(promotion.digest))
        manifest = self._shipped_bundles[self.resolve_species(species)].manifest
        return ActiveModel(manifest.name, manifest.version, None)

    def load_active_bundle(self, species: str) -> Bundle | None:
        """Read the bundle that serves `species`, if there is one."""
        return self._load_active_promotion(species)[1]

    def find_bundle_for_result(self, result: Result) -> BundleReference | None:
        """Return the bundle that produced `result`, even if it was rolled back, or None for the shipped bundle."""
        if (shipped := self._shipped_bundles.get(result.species)) and shipped.manifest.model_info == result.model:
            return None
        if promotion := self._find_promotion(result.model.name, result.model.version):
            return self.get_bundle_reference(promotion.digest)
        raise ApiError("model_gone", f"{result.model.name} {result.model.version} is no longer installed.")

    def get_bundle_reference(self, digest: str) -> BundleReference:
        return BundleReference(digest=digest, source=self._store.get_handler_location(_get_bundle_key(digest)))

    def promote_bundle(self, candidate: Bundle, compare_bundles: BundleComparator | None = None) -> None:
        """Serve `candidate` from the next job on, if `registry.policy` accepts it.

        `compare_bundles` is required if a bundle already serves the species. It runs outside any transaction, and the
        promotion fails with `conflict` if the species' active promotion changes in the meantime.
        """
        manifest = candidate.manifest
        compared_promotion_id, active_bundle = self._load_active_promotion(manifest.species)
        check_candidate(candidate, active_bundle, compare_bundles)
        self._require_unambiguous_version(manifest)
        self._store.write_object(_get_bundle_key(candidate.digest), [candidate.to_zip()])
        with self._session_factory.begin() as session:
            acquire_global_lock(session.connection())
            promotion = _find_active_promotion(session, manifest.species)
            if (promotion and promotion.id) != compared_promotion_id:
                message = f"Another bundle was promoted meanwhile for {manifest.species}, or rolled back. Try again."
                raise ApiError("conflict", message)
            model_fields = manifest.model_info.model_dump()
            session.add(Promotion(**model_fields, species=manifest.species, digest=candidate.digest))

    def roll_back_promotion(self, species: str) -> None:
        """End the active promotion of `species`, so that the previous bundle serves it again."""
        with self._session_factory.begin() as session:
            if (promotion := _find_active_promotion(session, species)) is None:
                raise ApiError("conflict", f"No bundle has been promoted for {species}, so there is none to roll back.")
            promotion.ended_at = get_current_time()

    def _load_active_promotion(self, species: str) -> tuple[str | None, Bundle | None]:
        """Return the active promotion's id and bundle, or without a promotion None and the shipped bundle."""
        with self._session_factory() as session:
            promotion = _find_active_promotion(session, species)
        if promotion is None:
            return None, self._shipped_bundles.get(species)
        return promotion.id, self._load_bundle(promotion)

    def _load_bundle(self, promotion: Promotion) -> Bundle:
        return Bundle.from_zip(self._store.read_bytes(_get_bundle_key(promotion.digest)))

    def _find_promotion(self, name: str, version: str) -> Promotion | None:
        return next((row for row in self.list_promotions() if (row.name, row.version) == (name, version)), None)

    def _require_unambiguous_version(self, manifest: Manifest) -> None:
        """Raise `conflict` if a different bundle has this name and version, by which results identify their model."""
        promotion = self._find_promotion(manifest.name, manifest.version)
        for bundle in [self._load_bundle(promotion)] if promotion else self._shipped_bundles.values():
            existing = bundle.manifest
            if (existing.name, existing.version) == (manifest.name, manifest.version) and existing != manifest:
                message = f"Results already name another bundle as {manifest.name} {manifest.version}."
                raise ApiError("conflict", message)


def _find_active_promotion(session: Session, species: str) -> Promotion | None:
    statement = select(Promotion).filter_by(species=species, ended_at=None)
    return session.scalar(statement.order_by(Promotion.created_at.desc()).limit(1))


def _get_bundle_key(digest: str) -> str:
    return f"bundles/{digest}.zip"
