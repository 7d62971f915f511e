"""The metrics of a model card, measured through the pipeline that users run."""
