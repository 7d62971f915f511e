"""A bundle: one species' networks, and the manifest that describes them."""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from typing import Self

from wince.bundles.migration import migrate_manifest
from wince.errors import WinceError
from wince.schemas.manifest import Manifest

MANIFEST_FILE = "manifest.json"


@dataclass(frozen=True)
class Bundle:
    """`manifest` is `manifest_bytes` parsed and migrated. Methods raise `WinceError` with the code `bad_bundle`."""

    directory: Traversable
    manifest: Manifest
    manifest_bytes: bytes = field(repr=False)

    @classmethod
    def from_directory(cls, directory: Traversable) -> Self:
        """Load and validate the manifest in `directory`. Other files are verified when they are read."""
        try:
            manifest_bytes = (directory / MANIFEST_FILE).read_bytes()
            return cls(directory, Manifest.model_validate(migrate_manifest(json.loads(manifest_bytes))), manifest_bytes)
        except (OSError, ValueError) as error:
            raise WinceError("bad_bundle", f"{directory} is not a model bundle: {error}") from error

    @classmethod
    def from_zip(cls, content: bytes) -> Self:
        """Load the output of `to_zip`."""
        return cls.from_directory(zipfile.Path(io.BytesIO(content)))

    @property
    def digest(self) -> str:
        """The SHA-256 of the stored manifest, in hex. It covers every file, and does not depend on the schema."""
        return hashlib.sha256(self.manifest_bytes).hexdigest()

    def with_manifest(self, manifest: Manifest) -> Self:
        """Return a bundle of the same files under `manifest`, with a digest of its own. Nothing is written."""
        return type(self)(self.directory, manifest, manifest.model_dump_json().encode())

    def read_file(self, name: str) -> bytes:
        """Return the content of the file `name`, verified against its hash in the manifest."""
        try:
            content = (self.directory / name).read_bytes()
        except OSError as error:
            raise WinceError("bad_bundle", f"{name} cannot be read from {self.directory}: {error.strerror}.") from error
        actual, expected = hashlib.sha256(content).hexdigest(), self.manifest.sha256.get(name)
        if actual != expected:
            raise WinceError(
                "bad_bundle",
                f"{name} is not the file that the bundle's manifest describes: sha256={actual}, expected {expected}.",
            )
        return content

    def verify_files(self) -> None:
        """Verify every file that the manifest lists, and that each network has both of its files."""
        network_files = [
            f"{name}.{suffix}" for name in self.manifest.network_names for suffix in ("onnx", "safetensors")
        ]
        for name in {*network_files, *self.manifest.sha256}:
            self.read_file(name)

    def to_zip(self) -> bytes:
        """Return the manifest, byte for byte, and its files as one zip archive."""
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr(MANIFEST_FILE, self.manifest_bytes)
            for name in self.manifest.sha256:
                archive.writestr(name, self.read_file(name))
        return content.getvalue()
