"""Model-labelled heads, keypoints and signs. RUBRIC.md defines them."""
