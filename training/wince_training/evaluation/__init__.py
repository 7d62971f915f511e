"""Statistics, and the evaluation of pain classifiers on held-out animals."""
