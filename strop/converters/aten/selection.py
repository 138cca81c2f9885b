"""Running totals, sorting, and results whose size depends on the data."""
