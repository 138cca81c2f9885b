"""Run the frameworks' own test suites on strop."""

import os

# Lowering is what is tested, and a filled cache would skip it.
os.environ.setdefault("STROP_CACHE", "off")
