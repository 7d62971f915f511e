"""Images and clips annotated with a result."""
