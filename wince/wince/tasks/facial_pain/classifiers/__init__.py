"""The implementations of `protocol.PainClassifier`."""
