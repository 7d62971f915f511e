"""Disables ultralytics' telemetry and package installation. It reads these variables when it is imported."""

import os
import tempfile

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
os.environ.setdefault("YOLO_CONFIG_DIR", tempfile.gettempdir())
