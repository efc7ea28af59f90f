"""Whether a SoC fits its FPGA, and if not, what would."""

import math
from dataclasses import replace

from zeropoint.errors import InputError
from zeropoint.isa.commands import CODES, RECORD_BYTES
from zeropoint.isa.config import CONFIGS, KIB
from zeropoint.soc.boards import ULX3S, System
from zeropoint.synth.designs import Design
from zeropoint.synth.targets import XC7, Resources

# Block RAMs are counted as the ECP5's. The counts are fitted to Yosys's.
_BLOCK_BYTES = 2 * KIB
_BLOCKS_A_LANE = 4.5  # the tables, the pool and the queues, for each requantizer lane
_CPU_BLOCKS = 25  # its caches and registers, the BIOS and the stack
_L2_BLOCKS = 9
_CPU_DSPS = 4


def estimate(system: System) -> Resources:
    """DSPs and block RAMs, from the sizes alone. They run out before the logic does."""
    assert system.device
    config = system.config
    weight_word_bytes = config.weight_bytes // config.weight_words
    blocks = 1 + _BLOCKS_A_LANE * config.requant_lanes
    blocks += max(config.activation_bytes / _BLOCK_BYTES, config.depthwise_lanes)
    blocks += max(config.weight_bytes / _BLOCK_BYTES, weight_word_bytes / 4)  # 4 bytes wide at most
    blocks += config.channel_records * RECORD_BYTES / _BLOCK_BYTES
    blocks += config.channel_tables * CODES / _BLOCK_BYTES
    blocks += _CPU_BLOCKS * system.has_cpu
    if not system.has_dram:
        blocks += system.memory_bytes / _BLOCK_BYTES
    elif system.memory == "bus":
        blocks += _L2_BLOCKS
    blocks /= 2 if system.device.family is XC7 else 1
    return Resources(
        0, 0, Design(config).multipliers + _CPU_DSPS * system.has_cpu, math.ceil(blocks)
    )


def _fits(system: System) -> bool:
    assert system.device
    return not system.device.shortages(estimate(system))


def _remedies(system: System, used: Resources) -> list[str]:
    assert system.device

    def size(other: System) -> tuple[int, int]:
        return estimate(other).dsps, estimate(other).brams

    systems = (replace(system, config=config) for config in CONFIGS.values())
    smaller = sorted((one for one in systems if size(one) < size(system)), key=size, reverse=True)
    options = [(f"--config {one.config.name}", one) for one in smaller]
    if system.has_cpu and system.board is ULX3S:
        options += [("--cpu none", replace(system, cpu="none"))] * (used == estimate(system))
        options += [
            (f"--config {one.config.name} --cpu none", replace(one, cpu="none")) for one in smaller
        ]
    remedies = [f"{flags} fits it" for flags, other in options if _fits(other)][:1]
    larger = (one for one in system.board.devices.values() if one.capacity > system.device.capacity)
    roomy = (
        one for one in larger if _fits(replace(system, device=one)) and not one.shortages(used)
    )
    return remedies + [f"--device {device.name} has room" for device in roomy][:1]


def check_fit(system: System, mapped: Resources | None = None) -> None:
    """By Yosys's counts where there are any, and else by the estimate."""
    if system.device is None:
        return
    used = mapped or estimate(system)
    if shortages := system.device.shortages(used):
        how = "it needs" if mapped else "by estimate it needs"
        raise InputError(
            f"{system.label}, does not fit: {how} {' and '.join(shortages)}; "
            + (", and ".join(_remedies(system, used)) or "give --config a file with smaller sizes")
        )
