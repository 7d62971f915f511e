"""Animals, their leading state and their score trends."""
