"""Speed and accuracy benchmarks. They are not needed at run time."""
