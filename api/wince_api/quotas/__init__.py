"""Rate limits and quotas for each person."""
