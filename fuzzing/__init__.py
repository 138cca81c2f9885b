"""Hunt for faults by machine."""

import os

# The fuzzers patch the compiler, which no key of the cache would notice.
os.environ["STROP_CACHE"] = "off"
