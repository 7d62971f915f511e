#!/usr/bin/env bash
# Fails unless every model has a worker that is ready: check.sh RUN_DIRECTORY
exec python - "${1:?Usage: check.sh RUN_DIRECTORY}" <<'END'
import os, pathlib, sys
from wince_handlers.torchserve.client import TorchServeClient

management_url = os.environ.get("TS_MANAGEMENT_ADDRESS", "http://127.0.0.1:8081")
TorchServeClient("", management_url, pathlib.Path(sys.argv[1], "key_file.json")).check_health()
END
