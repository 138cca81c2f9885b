"""Emit the machine code of a C library's own functions."""
