"""Composites on images: resizing, sampling, patches and boxes."""
