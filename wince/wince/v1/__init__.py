"""Generated from `proto/wince/v1` by `make proto`."""
