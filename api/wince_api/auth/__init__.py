"""API keys, roles, signed links and sign-in links."""
