"""Schedules, batches, rate-limits and retries deliveries."""
