"""Schedules and emitters for CPUs."""
