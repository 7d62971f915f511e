"""Assessment of facial signs of pain. `pipeline` runs the stages in order."""
