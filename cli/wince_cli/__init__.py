"""The `wince` command."""
