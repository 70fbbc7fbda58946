"""Frameworks that run in this process. Each module imports its framework, so it is loaded only for an agent of it."""
