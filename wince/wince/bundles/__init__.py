"""Loading, verification, discovery and format migration of model bundles. Nothing here imports numpy, av or cv2."""
