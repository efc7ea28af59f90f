"""Pools, means and sums."""
