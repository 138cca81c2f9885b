"""The primitives that PyTorch's decompositions end in."""
