"""The recipes that fit a pain classifier on extracted features."""
