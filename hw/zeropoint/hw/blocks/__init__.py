"""The four stream blocks, and their chain. The core is built from these same components."""

from zeropoint.hw.blocks.adapter import connect_streams
from zeropoint.hw.blocks.mac.array import MacArray
from zeropoint.hw.blocks.mac.shape import MacShape
from zeropoint.hw.blocks.pipeline import Pipeline
from zeropoint.hw.blocks.pool import MaxPool
from zeropoint.hw.blocks.relu import Relu
from zeropoint.hw.blocks.requant import Requantizer
from zeropoint.isa.modes import MacMode, Rounding

__all__ = [
    "MacArray",
    "MacMode",
    "MacShape",
    "MaxPool",
    "Pipeline",
    "Relu",
    "Requantizer",
    "Rounding",
    "connect_streams",
]
