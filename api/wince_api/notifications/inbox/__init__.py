"""Each person's inbox: results, replies, alerts and due rechecks, with their read state."""
