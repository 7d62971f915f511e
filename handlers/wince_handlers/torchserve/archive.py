"""Package bundles and the handler as a TorchServe model archive."""

import io
import json
import tempfile
import zipfile
from pathlib import Path

from model_archiver import ModelArchiver, ModelArchiverConfig

from wince.bundles.bundle import Bundle
from wince_handlers.torchserve.contract import HEARTBEAT_TIMEOUT_S, STARTUP_TIMEOUT_S

ARCHIVE_NAME = "wince"
MODEL_CONFIG = {
    "continuousBatching": True,
    # With continuous batching, an idle worker would hold the lock on the model's queue and block the busy ones.
    "minWorkers": 1,
    "maxWorkers": 1,
    "responseTimeout": HEARTBEAT_TIMEOUT_S,
    "startupTimeout": STARTUP_TIMEOUT_S,
    # TorchServe stops restarting a failing worker after this long, by default 300 s. More overflows its int32 of ms.
    "maxRetryTimeoutInSec": (2**31 - 1) // 1000,
}


def write_archive(bundles: list[Bundle], output_directory: Path) -> Path:
    """Write wince.mar into `output_directory` and return its path."""
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as staging_directory:
        (config_path := Path(staging_directory, "settings.yaml")).write_text(json.dumps(MODEL_CONFIG))
        for index, bundle in enumerate(bundles):
            zipfile.ZipFile(io.BytesIO(bundle.to_zip())).extractall(Path(staging_directory, "bundles", str(index)))
        config = ModelArchiverConfig(
            model_name=ARCHIVE_NAME,
            version="1",
            handler=str(Path(__file__).with_name("host.py")),
            extra_files=str(Path(staging_directory, "bundles")),
            config_file=str(config_path),
            export_path=str(output_directory),
            force=True,
        )
        # ModelArchiver deletes and reuses <tempdir>/wince, so give it a private tempdir.
        previous_tempdir, tempfile.tempdir = tempfile.tempdir, staging_directory
        try:
            ModelArchiver.generate_model_archive(config)
        finally:
            tempfile.tempdir = previous_tempdir
    return output_directory / f"{ARCHIVE_NAME}.mar"
