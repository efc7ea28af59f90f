"""Seeded random networks, with scales calibrated on their own input."""

from zeropoint.sim.generator.builder import Style
from zeropoint.sim.generator.networks import Network, random_network, tie_network

__all__ = ["Network", "Style", "random_network", "tie_network"]
