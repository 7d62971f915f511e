"""Inboxes, and the delivery of events by Web Push, email and webhook."""
