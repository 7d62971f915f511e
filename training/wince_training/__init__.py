"""Labels, training, evaluation and export of Wince's models."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
