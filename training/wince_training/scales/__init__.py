"""Statistical analysis of human grimace scores, after Dalla Costa et al. 2018. It needs no torch."""
