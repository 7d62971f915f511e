"""Pydantic models of results, records and manifests. Nothing here imports numpy, av or cv2."""
