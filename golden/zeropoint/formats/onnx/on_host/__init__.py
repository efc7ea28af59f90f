"""Converters for the operators on floats and indices."""
