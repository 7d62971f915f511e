"""Pain classifiers: from a directory of labelled files to a bundle."""
