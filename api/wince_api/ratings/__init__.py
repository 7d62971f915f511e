"""Grimace scores given by human raters."""
