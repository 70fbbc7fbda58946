"""The one path that a run takes: gate, source, guard, seals."""
