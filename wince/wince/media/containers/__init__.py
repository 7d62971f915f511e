"""File structure, read without decoding: signatures, completeness, tracks, timestamps and metadata."""
