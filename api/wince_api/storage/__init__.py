"""The object store for media, evidence and promoted bundles."""
