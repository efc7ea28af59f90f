"""Cycle profiles, speed measurements and charts."""
