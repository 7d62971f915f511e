"""An assessment's media, track, overlays, region crops and heat maps."""
