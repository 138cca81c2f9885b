"""The graph that lowering works on, and its index maps."""
