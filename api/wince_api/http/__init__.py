"""The REST transport: middleware, timeouts, dependency injection and problem responses."""
