"""Mathematical functions that are spelled in the element-wise primitives."""
