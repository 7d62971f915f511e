"""Run operations in a child process on this machine."""
