"""Deletion, restoration and media expiry."""
