"""Sends one message by email, Web Push or webhook."""
