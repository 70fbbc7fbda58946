import sys

# The harness reads /proc.
collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]
