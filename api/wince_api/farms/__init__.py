"""Farms and their members."""
