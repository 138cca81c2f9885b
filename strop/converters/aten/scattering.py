"""Writing at positions that tensors give."""
