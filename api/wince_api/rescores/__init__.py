"""Results of later models for existing assessments."""
