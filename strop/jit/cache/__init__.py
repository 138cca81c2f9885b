"""`cache_dir=`: keep compiled programs between processes."""
