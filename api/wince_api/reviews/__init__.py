"""Vets' reviews of assessments."""
