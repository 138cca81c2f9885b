"""Time the workloads beside other engines: `python -m benchmarks`."""
