"""What every layer may use: limits, locks, arrays, files and nested values."""
