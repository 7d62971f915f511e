"""The routes of cases, and the attention list."""
