"""Seeded model files, each run in its real runtime and held against golden and `check`."""
