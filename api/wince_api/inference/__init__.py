"""Requests to the handlers, which decode media and run the networks."""
