"""The networks as torch modules, for training and for the torch runtime. They need the `torch` extra."""

from wince.networks import offline  # noqa: F401 (It must run before any import of ultralytics.)
