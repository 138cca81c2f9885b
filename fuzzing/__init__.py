"""Hunt for faults by machine."""
