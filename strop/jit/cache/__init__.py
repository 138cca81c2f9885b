"""Keep compiled code between processes."""
