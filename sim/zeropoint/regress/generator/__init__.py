"""Seeded random networks, with scales calibrated on their own input, and beats for the blocks."""

from zeropoint.regress.generator.boundaries import boundary_network
from zeropoint.regress.generator.builder import Style
from zeropoint.regress.generator.fusion import fusion_network
from zeropoint.regress.generator.networks import Network, random_network, tie_network
from zeropoint.regress.generator.options import options_network
from zeropoint.regress.generator.removable import folded_network, pruned_network
from zeropoint.regress.generator.resampling import resampling_network
from zeropoint.regress.generator.wide import wide_network

__all__ = [
    "Network",
    "Style",
    "boundary_network",
    "folded_network",
    "fusion_network",
    "options_network",
    "pruned_network",
    "random_network",
    "resampling_network",
    "tie_network",
    "wide_network",
]
