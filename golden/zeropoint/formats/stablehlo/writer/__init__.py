"""Writes a graph as StableHLO text."""
