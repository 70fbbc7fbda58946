"""The routes of durable mode."""
