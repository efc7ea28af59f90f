"""Whether a SoC fits its FPGA, and if not, what would."""

import math
from dataclasses import replace

from zeropoint.errors import InputError
from zeropoint.isa.config import CONFIGS, KIB
from zeropoint.soc.boards import ULX3S, System
from zeropoint.synth.area import counted, estimate_area, usable
from zeropoint.synth.targets import TARGETS, XC7, Resources

# From Yosys's counts. Block RAMs are the ECP5's, of which the Artix's holds two.
_BLOCK_BYTES = 2 * KIB
_CPU = Resources(4000, 2000, 4, 25)  # with its caches and registers, the BIOS and the stack
_REST = Resources(2500, 1500, 0, 0)  # the buses, the DRAM's controller and the serial port
_L2_BLOCKS = 9


def beside_core(system: System) -> Resources:
    """All that a SoC takes besides what `estimate_area` counts."""
    assert system.device
    family, used = system.device.family, _REST.plus(_CPU) if system.has_cpu else _REST
    blocks: float = used.brams
    if not system.has_dram:
        blocks += system.memory_bytes / _BLOCK_BYTES
    elif system.memory == "bus":
        blocks += _L2_BLOCKS
    blocks /= 2 if family is XC7 else 1
    return used._replace(brams=math.ceil(blocks))


def estimate(system: System) -> Resources:
    assert system.device
    return estimate_area(system.config, system.device.family).plus(beside_core(system))


def _fits(system: System) -> bool:
    assert system.device
    return not usable(system.device).shortages(estimate(system))


def _remedies(system: System, used: Resources) -> list[str]:
    assert system.device

    def size(other: System) -> tuple[int, int]:
        return estimate(other).dsps, estimate(other).brams

    systems = (replace(system, config=config) for config in CONFIGS.values())
    smaller = sorted((one for one in systems if size(one) < size(system)), key=size, reverse=True)
    options = [(f"--config {one.config.name}", one) for one in smaller]
    if system.has_cpu and system.board is ULX3S:
        options += [("--cpu none", replace(system, cpu="none"))] * (
            used == counted(estimate(system))
        )
        options += [
            (f"--config {one.config.name} --cpu none", replace(one, cpu="none")) for one in smaller
        ]
    remedies = [f"{flags} fits it" for flags, other in options if _fits(other)][:1]
    larger = (one for one in system.board.devices.values() if one.capacity > system.device.capacity)
    roomy = (
        one for one in larger if _fits(replace(system, device=one)) and not one.shortages(used)
    )
    remedies += [f"--device {device.name} has room" for device in roomy][:1]
    same = (own.name for own in TARGETS.values() if own.capacity == system.device.capacity)
    flags = (f"--target {name}{' --with-cpu' * system.has_cpu}" for name in same)
    return remedies + [f'"zeropoint fit MODEL {own}" finds the best config' for own in flags]


def check_fit(system: System, mapped: Resources | None = None) -> None:
    """By Yosys's counts where there are any, and else by the estimate."""
    if system.device is None:
        return
    used = mapped or counted(estimate(system))
    if shortages := system.device.shortages(used):
        how = "it needs" if mapped else "by estimate it needs"
        raise InputError(
            f"{system.label}, does not fit: {how} {' and '.join(shortages)}; "
            + (", and ".join(_remedies(system, used)) or "give --config a file with smaller sizes")
        )
