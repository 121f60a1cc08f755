"""Speed benchmarks. Each module's `run_benchmarks()` times Prespec and a baseline on the same data, in the same run."""
