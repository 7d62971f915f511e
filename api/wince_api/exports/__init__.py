"""Exports as CSV, ICAR ADE events and training data sets."""
