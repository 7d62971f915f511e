"""Rebuilds the shipped bundles from the recipes in `species/`."""
