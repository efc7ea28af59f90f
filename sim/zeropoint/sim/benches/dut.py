"""The cocotb bench of a user's design: one stream in and one out, on any ports.

It starts once for each case, so it imports little. Inputs change as the clock falls, and all is
sampled just before it rises.
"""

import faulthandler
import json
import os
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import Timer

HALF_PERIOD_NS = 5
RESET_CYCLES = 16
SETTLING_CYCLES = 4  # with no input, for a design that synchronizes its reset
QUIET_CYCLES = 100  # after the last beat, in which no other may come
_WATCHED_CYCLES = 64  # which may take the job's `hang_seconds`

Signal = dict[str, Any] | None


class _Pins:
    """The design's ports. Several signals can share one."""

    def __init__(self, dut: Any, unnamed: list[str]) -> None:
        self._dut, self._changed = dut, set(unnamed)
        self._values: dict[str, int] = defaultdict(int)

    def drive(self, signal: Signal, value: int) -> None:
        if signal:
            port, low, ones = signal["port"], signal["low"], (1 << signal["width"]) - 1
            bits = (~value if signal["inverted"] else value) & ones
            word = self._values[port] & ~(ones << low) | bits << low
            self._values[port] = word
            self._changed.add(port)

    def apply(self) -> None:
        for port in self._changed:
            self._dut[port].value = self._values[port]
        self._changed.clear()

    def read(self, signal: Signal) -> int:
        """A ready that the design does not have is high."""
        if not signal:
            return 1
        value = int(self._dut[signal["port"]].value) >> int(signal["low"])
        return (~value if signal["inverted"] else value) & (1 << int(signal["width"])) - 1


def _pauses(stalls: tuple[float, int], generator: random.Random) -> Iterator[bool]:
    chance, longest = stalls
    while True:
        if generator.random() < chance:
            yield from [True] * generator.randint(1, longest)
        else:
            yield False


class _Bench:
    def __init__(self, dut: Any, job: dict[str, Any]) -> None:
        self.job, self.pins = job, _Pins(dut, job["unnamed"])
        self.source, self.sink = job["input"], job["output"]
        self.beats = [[int(word, 16) for word in beat] for beat in job["beats"]]
        self.noise = random.Random(f"noise {job['seed']}")
        self.half_period = Timer(HALF_PERIOD_NS, "ns")
        self.cycle = 0
        self.result: dict[str, Any] = {"taken": [], "given": [], "outputs": [], "waits": 0}

    def offer(self, beat: list[int] | None) -> None:
        """While valid is low the data is that of some other beat, which the design must ignore."""
        self.pins.drive(self.source["valid"], beat is not None)
        idle = self.noise.choice(self.beats) if self.beats else [0] * len(self.source["data"])
        for signal, word in zip(self.source["data"], beat or idle, strict=True):
            self.pins.drive(signal, word)

    async def half_cycle(self, clock: int) -> None:
        if not clock and not self.cycle % _WATCHED_CYCLES:
            faulthandler.dump_traceback_later(self.job["hang_seconds"], exit=True)
        self.pins.drive(self.job["clock"], clock)
        self.pins.apply()
        await self.half_period
        self.cycle += clock

    async def reset(self) -> None:
        for signal, value in self.job["ties"]:
            self.pins.drive(signal, value)
        self.offer(None)
        self.pins.drive(self.sink["ready"], 1)
        self.pins.drive(self.job["reset"], 1)
        for clock in [0, 1] * RESET_CYCLES:
            await self.half_cycle(clock)
        self.pins.drive(self.job["reset"], 0)

    async def stream(self) -> str | None:
        """Runs to the end, or to the first broken rule, which it returns."""
        job, pins, result = self.job, self.pins, self.result
        input_pauses, output_pauses = (
            _pauses(job["stalls"][side], random.Random(f"{side} {job['seed']}"))
            for side in ("input", "output")
        )
        offering, held, quiet, longest_quiet = False, None, 0, 0
        while True:
            left = len(self.beats) - len(result["taken"])
            done = not left and len(result["given"]) == job["outputs"]
            if done and quiet >= QUIET_CYCLES + longest_quiet:
                return None
            if not done and quiet >= job["timeout"]:
                return "timeout"
            settled = self.cycle >= RESET_CYCLES + SETTLING_CYCLES
            if not offering:
                offering = left > 0 and settled and not next(input_pauses)
                self.offer(self.beats[-left] if offering else None)
            ready = done or not settled or not next(output_pauses)
            pins.drive(self.sink["ready"], ready)
            await self.half_cycle(0)

            valid = pins.read(self.sink["valid"])
            words = [pins.read(signal) for signal in self.sink["data"]] if valid else None
            if held is not None and words != held:
                return "changed" if valid else "dropped"
            held = None if ready else words
            result["waits"] += held is not None
            moved = False
            if offering and pins.read(self.source["ready"]):
                result["taken"].append(self.cycle)
                offering, moved = False, True
            if words is not None and ready:
                result["given"].append(self.cycle)
                result["outputs"].append([f"{word:x}" for word in words])
                moved = True
                if len(result["given"]) > job["outputs"]:
                    return "extra"
            if moved:
                quiet, longest_quiet = 0, max(quiet, longest_quiet)
            elif ready and (offering or not left):  # our own pauses are not the design's time
                quiet += 1
            await self.half_cycle(1)


@cocotb.test()
async def stream_beats(dut: Any) -> None:
    folder = Path(os.environ["ZEROPOINT_BENCH"])
    bench = _Bench(dut, json.loads((folder / "job.json").read_text()))
    await bench.reset()
    fault = await bench.stream()
    result = bench.result | {"fault": fault, "cycle": bench.cycle}
    for clock in (1, 0):  # so that the waveform shows the last edge
        await bench.half_cycle(clock)
    faulthandler.cancel_dump_traceback_later()
    (folder / "result.json").write_text(json.dumps(result))
