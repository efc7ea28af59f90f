"""The one model of cycles: of a run, of a copy, and of how far the two overlap.

Each function takes numbers or arrays of them, so the search prices all its candidates at once.
The constants were fitted to simulations under the counting rule of docs/performance.md.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zeropoint.isa.commands import COMMAND_BYTES, group_size
from zeropoint.isa.config import BASE, Config
from zeropoint.isa.modes import FLOAT_ROUNDINGS, MacMode

Number = Any

LATENCY = 52  # from the end of a copy's work to its finish: the memory's 32, and the DMA's own
OPEN_BURSTS = 8
BURST_WORDS = 16
_BURST_DELAY = 38  # for which a burst holds its place among the open ones, besides its words
_ROW_CYCLES = 4  # in which the DMA checks a row
_ISSUE = 4  # in the sequencer, besides a cycle for each word of the command
_PIPELINE = 52
_GAP = 9  # between overlapped runs
_WAIT = 3  # for the sequencer to learn that a run has finished
_WAITING_SHARE = 0.25
_LATE_RESIDUAL = 3  # cycles of pause for each word that the side port has no time for
# What it costs to keep the array or the bus busy for a cycle that the other one hides. Constants
# load ahead, so the time that one kernel leaves over is of use to its neighbours.
_BUSY_PRICE = 0.25


def ceil_div(count: Number, step: Number) -> Number:
    return -(-count // step)


@dataclass(frozen=True)
class Machine:
    """A core, and the bytes a cycle of its memory: by default, a bus word each way.

    Reads and writes share a slower memory, as they do an SDRAM.
    """

    config: Config = BASE
    bandwidth: float | None = None

    @property
    def word_cycles(self) -> float:
        return max(self.config.bus_bytes / self.bandwidth, 1) if self.bandwidth else 1

    @property
    def command_words(self) -> int:
        return COMMAND_BYTES // self.config.bus_bytes

    @property
    def issue_cycles(self) -> int:
        """The least time from one command to the next."""
        return _ISSUE + self.command_words


def drain_cycles(config: Config) -> int:
    """From a run's last step to the first step of one that waits for it to finish."""
    stages = 2 * config.has_two_cycles + 5 * config.residual_add + 3 * bool(config.channel_tables)
    stages += _WAIT * config.overlapped_runs - 5 * (not config.rounding_modes & FLOAT_ROUNDINGS)
    return _PIPELINE + stages + config.depthwise_lanes // config.requant_lanes


def gap_cycles(config: Config) -> int:
    """The same for one that need not wait."""
    return _GAP if config.overlapped_runs else drain_cycles(config)


def _usual_gap(config: Config) -> float:
    """Before the tiles are known, and so which of them can overlap."""
    return gap_cycles(config) + _WAITING_SHARE * (drain_cycles(config) - gap_cycles(config))


class RunWork(NamedTuple):
    """The array's cycles without its drain, and those of which a store and a load get nothing."""

    steps: Number
    reads: Number
    writes: Number


def run_work(
    config: Config,
    mode: MacMode,
    channels: Number,
    beats: Number,
    pixels: Number,
    is_wide: bool = False,
    is_pooled: bool = False,
    two_cycles: bool = False,
    adds: bool = False,
) -> RunWork:
    """Each group of a pixel takes its sum's beats, or as long as its results need to leave."""
    group, lanes = group_size(mode, config), config.requant_lanes
    spacing = lanes if is_wide else 1 + two_cycles
    full = (channels - 1) // group
    leaving, last = group // lanes * spacing, ceil_div(channels - full * group, lanes) * spacing
    steps = full * np.maximum(beats, leaving) + np.maximum(beats, last)
    reads, writes = (full + 1) * beats, (full * leaving + last) / (1 if is_wide else spacing)
    if config.side_port:
        word = 1 if is_wide else config.side_bytes
        writes = full * ceil_div(group, word) + ceil_div(channels - full * group, word)
        # A narrow read leaves the side port some banks, and it gets a word in two cycles.
        width = config.span_bytes if mode == MacMode.DOT else group
        reads = reads / (2 if 2 * width <= config.depthwise_lanes else 1) + adds * writes
        steps = steps + _LATE_RESIDUAL * np.maximum(reads - steps, 0)
    return RunWork(pixels * steps, pixels * reads, pixels * (writes / (4 if is_pooled else 1)))


def pass_cycles(config: Config, mode: MacMode, channels: int, beats: int, pixels: int) -> int:
    """Of a kernel that runs as one tile, with all that it needs on chip."""
    return int(run_work(config, mode, channels, beats, pixels).steps) + drain_cycles(config)


class CopyWork(NamedTuple):
    """The cycles for which a copy holds its channel if nothing else is in its way."""

    cycles: Number
    words: Number


def copy_work(machine: Machine, rows: Number, row_bytes: Number, alignment: int = 0) -> CopyWork:
    """Rows start at multiples of `alignment`. A short one takes its share of the latency."""
    bus = machine.config.bus_bytes
    step = np.gcd(alignment, bus)
    words = (ceil_div(row_bytes, step) * step + bus - step) / bus
    block = np.gcd(alignment, bus * BURST_WORDS)
    bursts = 1 + np.maximum(row_bytes - block, 0) / (bus * BURST_WORDS)
    waiting = np.maximum((bursts * _BURST_DELAY + words) / OPEN_BURSTS, _ROW_CYCLES)
    return CopyWork(rows * np.maximum(words * machine.word_cycles, waiting), rows * words)


def pace_beside(port_use: Number, words_a_cycle: Number) -> Number:
    """The share of its speed that a copy keeps beside a run, which has the port first."""
    return np.minimum((1 - port_use) / words_a_cycle, 1)


def least_byte_price(machine: Machine) -> float:
    """Of a byte on the bus that delays nothing."""
    return _BUSY_PRICE * machine.word_cycles / machine.config.bus_bytes


_NONE: Number = 0


class Work(NamedTuple):
    """The totals of some tiles. Those of kernels that run in turns add up."""

    steps: Number = 0
    reads: Number = 0
    writes: Number = 0
    runs: Number = 0
    commands: Number = 0
    load_cycles: Number = 0  # of activations
    load_words: Number = 0
    store_cycles: Number = 0
    store_words: Number = 0
    constant_cycles: Number = 0
    constant_words: Number = 0
    early: Number = 0  # the load cycles that no run can hide
    late: Number = 0  # the same for stores
    waiting: Number = 0  # of the array, for constants
    latency: Number = 0  # in which neither the array nor the bus works
    alone: Number = 0  # cycles of the array in which the bus has nothing to do

    def plus(self, other: "Work") -> "Work":
        """Most of the other's fields are usually left at 0, which need not touch an array."""
        return Work(
            *[one if two is _NONE else one + two for one, two in zip(self, other, strict=True)]
        )

    def array_cycles(self, machine: Machine) -> Number:
        return self.steps + self.runs * _usual_gap(machine.config)

    def bus_words(self, machine: Machine) -> Number:
        fetched = self.commands * machine.command_words
        return self.load_words + self.store_words + self.constant_words + fetched

    def cycles(self, machine: Machine, ahead: float = 0) -> Number:
        """Those of the busiest of the array, the bus and the sequencer."""
        array = self.array_cycles(machine)

        def held_up(cycles: Number, words: Number, exposed: Number, port: Number) -> Number:
            pace = pace_beside(port / self.steps, (words + 1) / (cycles + 1))
            hidden = self.steps * pace + (self.runs - 1) * _usual_gap(machine.config)
            return np.maximum(cycles - exposed - hidden, 0)

        loads = held_up(self.load_cycles, self.load_words, self.early, self.writes)
        stores = held_up(self.store_cycles, self.store_words, self.late, self.reads)
        by_array = array + np.maximum(loads, stores) + self.early + self.late + self.waiting
        fetching = self.commands * machine.command_words * machine.word_cycles
        reading = self.load_cycles + self.constant_cycles + fetching * (1 - 1 / self.runs)
        by_bus = np.maximum(reading + self.late, self.store_cycles + self.early)
        if machine.word_cycles > 1:
            by_bus = np.maximum(by_bus, self.bus_words(machine) * machine.word_cycles)
        by_bus = np.maximum(by_bus + self.alone + ahead, self.commands * machine.issue_cycles)
        return np.maximum(by_array, by_bus) + self.latency

    def price(self, machine: Machine, ahead: float = 0) -> Number:
        """What the search makes least. `ahead` is bus time that later kernels need of this one."""
        busy = self.array_cycles(machine) + self.bus_words(machine) * machine.word_cycles
        return self.cycles(machine, ahead) + _BUSY_PRICE * busy
