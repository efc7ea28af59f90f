"""A compiled program, and its file."""
