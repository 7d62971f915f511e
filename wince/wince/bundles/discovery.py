"""Lookup of bundles by directory and species."""

from pathlib import Path

from wince.bundles.bundle import MANIFEST_FILE, Bundle
from wince.errors import WinceError

# A wheel has the model store inside the package. A checkout has it at the repository root.
_PACKAGED_STORE = Path(__file__).parents[1] / "model_store"
MODEL_STORE = _PACKAGED_STORE if _PACKAGED_STORE.is_dir() else Path(__file__).parents[3] / "model_store"


def list_bundles(directory: Path | None = None) -> list[Bundle]:
    """Return the bundle in `directory` (default `MODEL_STORE`), or else those in its subdirectories."""
    directory = directory or MODEL_STORE
    manifest_paths = [] if (directory / MANIFEST_FILE).exists() else sorted(directory.glob(f"*/{MANIFEST_FILE}"))
    return [Bundle.from_directory(path.parent) for path in manifest_paths] or [Bundle.from_directory(directory)]


def load_bundle(species: str, directory: Path | None = None) -> Bundle:
    """Return the bundle in `directory`, whatever its species, or else the shipped bundle for `species`."""
    return Bundle.from_directory(directory) if directory else select_bundle(list_bundles(), species)


def select_bundle(bundles: list[Bundle], species: str) -> Bundle:
    """Return the first of `bundles` for `species`, ignoring case. Raises `WinceError` if there is none."""
    for bundle in bundles:
        if bundle.manifest.species == species.strip().lower():
            return bundle
    known_species = ", ".join(bundle.manifest.species for bundle in bundles)
    raise WinceError("unknown_species", f"There is no model for {species!r}, only for: {known_species}.")
