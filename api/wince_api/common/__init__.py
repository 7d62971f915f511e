"""Errors, field types and pagination that all subjects share."""
