"""The gateway. It owns the records, the media and the jobs, and never decodes media or loads a network."""
