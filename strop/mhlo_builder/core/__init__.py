"""Tensors, symbolic sizes, and the graph that holds them."""
