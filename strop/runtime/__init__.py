"""Load and run a program. Needs numpy and llvmlite, but no compiler and no framework."""
