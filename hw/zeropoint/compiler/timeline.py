"""The sequencer and its three engines, followed through time with the model of cost.py.

Commands issue in order, and each engine does its own in order.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache

from zeropoint.compiler import cost
from zeropoint.compiler.cost import LATENCY, Machine
from zeropoint.isa.commands import Buffer, Copy, Load, ResultType, Run, Store

Command = Load | Store | Run
ENGINES: tuple[type, ...] = Load, Store, Run  # in the order of a command's waits

_START = 62  # until the first command has arrived
_END = 4
_QUEUED_COMMANDS = 8
_FETCH_LATENCY = 40
MOMENT = 1e-3  # of a cycle: times that differ by less are the same

_copy_work = lru_cache(maxsize=4096)(cost.copy_work)
_run_work = lru_cache(maxsize=4096)(cost.run_work)
_pace_beside = lru_cache(maxsize=4096)(cost.pace_beside)


def work_of_copy(copy: Copy, machine: Machine) -> cost.CopyWork:
    strides = copy.row_stride * (copy.last_row > 0), copy.plane_stride * (copy.last_plane > 0)
    alignment = math.gcd(copy.offset, *strides, machine.config.bus_bytes * cost.BURST_WORDS)
    rows = (copy.last_row + 1) * (copy.last_plane + 1)
    return cost.CopyWork(*map(float, _copy_work(machine, rows, copy.last_byte + 1, alignment)))


def work_of_run(run: Run, machine: Machine) -> cost.RunWork:
    config = machine.config
    beats = run.beats(config)
    pixels, is_wide = (run.last_y + 1) * (run.last_x + 1), run.result_type != ResultType.CODES
    results = is_wide, run.pool, run.two_cycles, run.adds
    work = _run_work(config, run.mode, run.last_channel + 1, beats, pixels, *results)
    return cost.RunWork(*map(float, work))


@dataclass
class _Transfer:
    left: float  # cycles, were nothing in its way
    density: float  # bus words a cycle
    uses_port: bool  # of the activation memory
    burst_words: float


@dataclass
class _Channel:
    transfers: deque[_Transfer] = field(default_factory=deque)
    backlog: float = 0  # the cycles of them all
    room: float = 0  # the backlog from which on the DMA takes another copy


class Timeline:
    """`finishes` has, for each engine, the cycle at which each command is done, once known."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._drain = machine, cost.drain_cycles(machine.config)
        self._overlap = self._drain - cost.gap_cycles(machine.config)
        self.now = float(_START)
        self.finishes: dict[type, list[float]] = {kind: [] for kind in ENGINES}
        self.issued = dict.fromkeys(ENGINES, 0)
        self.bus_words = float((2 + _QUEUED_COMMANDS) * machine.command_words)
        self._channels: dict[type, _Channel] = {Load: _Channel(), Store: _Channel()}
        self._steps_end, self._port_use = 0.0, dict[type, float]()
        self._lead, self._steps = 0.0, 1.0  # of the latest run
        self._paces = dict[type, float]()  # the share of its speed that each busy channel has
        self._fetch = machine.command_words * machine.word_cycles
        self._arrivals = deque(_START + n * self._fetch for n in range(_QUEUED_COMMANDS))

    @property
    def read_backlog(self) -> float:
        return self._channels[Load].backlog

    @property
    def array_free(self) -> float:
        """The earliest cycle for a run that waits for nothing."""
        return max([self.now, *(end - self._overlap for end in self.finishes[Run][-1:])])

    @property
    def after_next_issue(self) -> float:
        """The earliest cycle for the command after the next."""
        return max(self.now + self._machine.issue_cycles, self._arrivals[1])

    def earliest(self, kind: type, finished: dict[type, int]) -> float:
        """When a command can issue once so many of each engine's are done, as far as is known."""
        ready = self.now
        if kind is Run:
            ready = self.array_free
        elif (excess := self._channels[kind].backlog - self._channels[kind].room) > MOMENT:
            ready = self._after(kind, excess)
        for other, count in finished.items():
            if count > (known := len(self.finishes[other])):
                transfers = self._channels[other].transfers
                left = sum(transfers[n].left for n in range(count - known))
                ready = max(ready, self._after(other, left) + LATENCY)
            elif count:
                ready = max(ready, self.finishes[other][count - 1])
        return ready

    def _after(self, kind: type, cycles: float) -> float:
        """When a channel has done so much of its work."""
        pace, running = self._paces[kind], self._steps_end - self.now
        if running > MOMENT and cycles > pace * running:
            return self._steps_end + cycles - pace * running
        return self.now + cycles / pace

    def wait_for(self, kind: type, finished: dict[type, int]) -> None:
        while (ready := self.earliest(kind, finished)) > self.now + MOMENT:
            self.step(ready)

    def issue(self, command: Command) -> None:
        machine, kind = self._machine, type(command)
        self.issued[kind] += 1
        if isinstance(command, Run):
            steps, reads, writes = work_of_run(command, machine)
            idle, self._steps_end = self.now - self._steps_end, self.now + steps
            self._port_use = {Load: writes / steps, Store: reads / steps}
            self._lead, self._steps = idle * (1 - 1 / machine.word_cycles), steps
            self.finishes[Run].append(self._steps_end + self._drain)
        else:
            self._queue(command, self._channels[kind])
        self._fetch_next()
        self._set_paces()
        ready = self.after_next_issue
        self._arrivals.popleft()
        while ready > self.now + MOMENT:
            self.step(ready)

    def _queue(self, copy: Load | Store, channel: _Channel) -> None:
        cycles, words = work_of_copy(copy, self._machine)
        rows = (copy.last_row + 1) * (copy.last_plane + 1)
        burst_words = words / rows / math.ceil(words / rows / cost.BURST_WORDS)
        channel.transfers.append(
            _Transfer(cycles, words / cycles, copy.buffer == Buffer.ACTIVATIONS, burst_words)
        )
        channel.backlog += cycles
        self.bus_words += words
        # The DMA is free once the last row's turn has come, with the open bursts ahead of it.
        row = cycles / rows
        burst = min(row, cost.BURST_WORDS * self._machine.word_cycles)
        channel.room = row + max(cost.OPEN_BURSTS * burst - _FETCH_LATENCY, 0)

    def _fetch_next(self) -> None:
        """A command shares the read channel with the loads, and waits behind their open bursts."""
        machine, loads = self._machine, self._channels[Load]
        self.bus_words += machine.command_words
        ahead = min(loads.backlog, (cost.OPEN_BURSTS - 1) * cost.BURST_WORDS * machine.word_cycles)
        start = max(self._arrivals[-1], self.now + max(_FETCH_LATENCY, ahead))
        self._arrivals.append(start + self._fetch)
        busy = loads if loads.transfers or machine.word_cycles == 1 else self._channels[Store]
        if busy.transfers:
            busy.transfers[0].left += self._fetch
            busy.backlog += self._fetch

    def _set_paces(self) -> None:
        paces, demand = {}, 0.0
        for kind, channel in self._channels.items():
            if channel.transfers:
                first, pace = channel.transfers[0], 1.0
                if first.uses_port and self.now < self._steps_end - MOMENT:
                    # Between runs a copy gets ahead of a slow memory, as far as its bursts reach.
                    lead = min(self._lead, cost.OPEN_BURSTS * first.burst_words) / self._steps
                    pace = float(_pace_beside(self._port_use[kind] - lead, first.density))
                paces[kind], demand = pace, demand + pace * first.density
        is_short = (word_cycles := self._machine.word_cycles) > 1 and demand * word_cycles > 1
        self._paces = self._shared(paces) if is_short and len(paces) > 1 else paces

    def _shared(self, paces: dict[type, float]) -> dict[type, float]:
        """A slow memory serves open bursts in turn, so the channel with longer ones gets more."""
        load, store = (self._channels[kind].transfers[0] for kind in (Load, Store))
        words = 1 / self._machine.word_cycles
        fair = words * load.burst_words / (load.burst_words + store.burst_words)
        reads = min(max(fair, words - paces[Store] * store.density), paces[Load] * load.density)
        return {Load: reads / load.density, Store: (words - reads) / store.density}

    def step(self, limit: float) -> None:
        """Goes on to `limit`, or until the end of a copy or a run changes the others' pace."""
        time = (
            min(limit, self._steps_end) if self.now < self._steps_end - MOMENT else limit
        ) - self.now
        for kind, pace in self._paces.items():
            time = min(time, self._channels[kind].transfers[0].left / pace) if pace else time
        self.now += time
        for kind, pace in self._paces.items():
            channel = self._channels[kind]
            channel.backlog -= time * pace
            channel.transfers[0].left -= time * pace
            if channel.transfers[0].left < MOMENT:
                channel.transfers.popleft()
                self.finishes[kind].append(self.now + LATENCY)
        self._set_paces()

    def end(self) -> float:
        """The cycle of the interrupt."""
        self.wait_for(Run, self.issued)
        return self.now + _END
