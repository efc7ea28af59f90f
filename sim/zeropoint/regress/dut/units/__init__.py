"""What a design can be. A new unit is a subclass of Unit, with its name here."""

from zeropoint.regress.dut.units.comparisons import Max, Relu
from zeropoint.regress.dut.units.frames import Pool, WholeLayer
from zeropoint.regress.dut.units.mac import Mac
from zeropoint.regress.dut.units.requant import Requant
from zeropoint.regress.dut.units.unit import Unit

__all__ = ["UNITS", "Max", "Unit"]

UNITS: dict[str, type[Unit]] = {
    "mac": Mac,
    "requant": Requant,
    "relu": Relu,
    "max": Max,
    "pool": Pool,
    "layer": WholeLayer,
}
