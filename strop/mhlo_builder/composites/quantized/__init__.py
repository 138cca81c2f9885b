"""Composites on quantized and bit-packed tensors."""
