"""The benchmark, the stress runs and the fuzzers. They need Linux, and talk to loopback only."""
