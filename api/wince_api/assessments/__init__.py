"""Submission, processing and history of assessments."""
