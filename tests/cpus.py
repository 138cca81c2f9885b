"""Pretend that this machine has another CPU."""

from contextlib import contextmanager
from unittest.mock import patch

import llvmlite.binding as llvm
import pytest

from strop.lowering import target

V2, V3, V4 = (target.named(f"x86-64-v{n}").features for n in (2, 3, 4))
needs_v3 = pytest.mark.skipif(not target.host().features >= V3, reason="it runs x86-64-v3 code")


@contextmanager
def cpu(features, name="haswell", triple="x86_64-unknown-linux-gnu"):
    """The code still runs on the real one, so call only what that can run."""
    answers = {
        "get_host_cpu_features": lambda: dict.fromkeys(features, True),
        "get_host_cpu_name": lambda: name,
        "get_process_triple": lambda: triple,
    }
    try:
        target.host.cache_clear()
        with patch.multiple(llvm, **answers):
            yield
    finally:
        target.host.cache_clear()
