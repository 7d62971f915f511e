"""Inference backends behind the `session.Session` protocol."""
