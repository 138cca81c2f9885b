"""Schedules and emitters for NVIDIA and AMD GPUs."""
