"""The herd report."""
