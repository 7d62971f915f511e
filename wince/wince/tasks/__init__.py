"""One package for each kind of assessment."""
