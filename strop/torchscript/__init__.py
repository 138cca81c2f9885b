"""Importing this registers the operators that a model from `to_torchscript()` calls.

It loads the runtime and PyTorch, and no compiler.
"""

from . import operators  # noqa: F401
