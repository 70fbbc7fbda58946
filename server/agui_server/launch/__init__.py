"""Runs a server as a process: targets, flags, the socket, workers and reloading."""
