"""Emit the host program, which plans a call and launches its kernels."""
