"""Grimace scales: their schema, and the catalogue of shipped and custom ones."""

from wince.scales.catalog import get_scale, list_scales, read_scale, write_scale
from wince.scales.schema import MAX_LEVEL, Identifier, Rule, Scale, Unit

__all__ = ["MAX_LEVEL", "Identifier", "Rule", "Scale", "Unit", "get_scale", "list_scales", "read_scale", "write_scale"]
