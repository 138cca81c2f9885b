"""Regions of interest, and the suppression of overlapping boxes."""
