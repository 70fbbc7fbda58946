"""Bounded stress runs against the real command. Each raises `Failed`, or returns a line that says what it saw."""
