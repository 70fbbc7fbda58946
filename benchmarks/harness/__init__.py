"""What the benchmark and the stress runs share: processes, a load generator and a mock model."""
