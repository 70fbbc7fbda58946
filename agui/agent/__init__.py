"""The tool loop, and everything that a developer hangs on it."""
