"""A call's values on their way into a graph's program, and back out."""
