"""Face detection, tracking and alignment, for any task that uses keypoints."""
