"""Compile a source for the calls that it gets, and choose a program for each."""
