"""Training and fine-tuning of the pose model, which detects faces and keypoints."""
