"""Hosts of the inference pipeline. A handler receives paths or presigned URLs, stores nothing, and may be killed."""
