"""The layers and algorithms that frameworks share, built of primitives."""
