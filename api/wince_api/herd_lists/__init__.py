"""The import of a farm's herd list from a table."""
