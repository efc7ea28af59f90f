"""Requantizer constants, tables and intervals, with their proofs."""
