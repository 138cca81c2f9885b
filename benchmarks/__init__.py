"""Time the workloads beside other engines: `python -m benchmarks`."""

import os

# A filled cache would hide the time to compile.
os.environ.setdefault("STROP_CACHE", "off")
