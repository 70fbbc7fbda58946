"""Durable mode: runs that outlive a connection, stored threads, and an inbox of open pauses."""
