"""Decoding of photos, clips and camera streams into upright frames."""
