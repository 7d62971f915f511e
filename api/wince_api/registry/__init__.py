"""The model bundle that serves each species, with promotion and rollback."""
