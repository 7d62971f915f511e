"""Durable jobs, on DBOS in the gateway's database. A job's arguments are ids, never content."""
