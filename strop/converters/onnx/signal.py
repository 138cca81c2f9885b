"""Fourier transforms, and their windows and filters."""
