"""The cocotb bench of a user's design. It plays a script of steps, and notes what comes out.

Inputs change as the clock falls, and all is sampled just before it rises. A step lasts until the
design has taken its beat, if it has one, and has given the results that it waits for.
"""

import faulthandler
import json
import os
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import Timer

from zeropoint.sim.benches.steps import BEAT, RESET

HALF_PERIOD_NS = 5
QUIET_CYCLES = 100  # after the last beat, in which no other may come
_WATCHED_CYCLES = 64  # which may take the job's `hang_seconds`
_LEVELS = {"0": 0, "1": 1, "L": 0, "H": 1}

Job = dict[str, Any]


class UnreachableError(Exception):
    """The simulator does not show a port as its type says."""


def _handle(dut: Any, path: list[Any], width: int | None) -> Any:
    try:
        handle = dut[path[0]]
        for index in path[1:]:
            handle = handle[index]
        if width is None or len(str(handle.value)) == width:
            return handle
    except (LookupError, AttributeError, TypeError, ValueError):
        pass
    raise UnreachableError(path[0])


def _pauses(stalls: tuple[float, int], generator: random.Random) -> Iterator[bool]:
    chance, longest = stalls
    while True:
        if generator.random() < chance:
            yield from [True] * generator.randint(1, longest)
        else:
            yield False


class _Bench:
    def __init__(self, dut: Any, job: Job) -> None:
        self.job, self.half_period = job, Timer(HALF_PERIOD_NS, "ns")
        self.inputs = [_handle(dut, *own) for own in job["inputs"]]
        self.outputs = [_handle(dut, *own) for own in job["outputs"]]
        self.words: list[int | None] = [None] * len(self.inputs)
        self.cycle = 0
        self.result: dict[str, Any] = {"ends": [], "given": [], "outputs": [], "waits": 0}

    def drive(self, words: list[int], flipped: list[list[int]]) -> None:
        if flipped:
            words = words.copy()
            for port, bit in flipped:
                words[port] ^= 1 << bit
        for port, word in enumerate(words):
            if word != self.words[port]:
                self.inputs[port].value = self.words[port] = word

    def read(self, fields: list[list[int]]) -> list[str]:
        """The bits of each field, the highest first."""
        texts, found = dict[int, str](), []
        for port, low, width in fields:
            if port not in texts:
                value = self.outputs[port].value
                texts[port] = f"{value % 2**64:064b}" if isinstance(value, int) else str(value)
            found.append(texts[port][-low - width : -low or None])
        return found

    def levels(self, flag: list[list[Any]]) -> set[bool | None]:
        """Of a flag's signals. None is for an X."""
        fields, inverted = flag
        bits = map(_LEVELS.get, self.read(fields))
        return {
            None if bit is None else bit != low for bit, low in zip(bits, inverted, strict=True)
        }

    async def rise(self, words: list[int], flipped: list[list[int]]) -> None:
        if not self.cycle % _WATCHED_CYCLES:
            faulthandler.dump_traceback_later(self.job["hang_seconds"], exit=True)
        self.drive(words, flipped + self.job["clock"])
        await self.half_period
        self.cycle += 1

    async def play(self) -> str | None:
        """Runs to the end, or to the first broken rule, which it returns."""
        job, result = self.job, self.result
        steps, ends, given, due = job["steps"], result["ends"], result["given"], job["due"]
        pauses = _pauses(job["stalls"], random.Random(f"output {job['seed']}"))
        held, quiet, longest_quiet = None, 0, 0
        while True:
            is_played = len(ends) == len(steps)
            words, kind, awaited = steps[-1] if is_played else steps[len(ends)]
            done = is_played and (due is None or len(given) >= due)
            if done and (not job["counts_beats"] or quiet >= QUIET_CYCLES + longest_quiet):
                return None
            if not done and quiet >= job["timeout"]:
                return "timeout"
            ready = done or kind == RESET or not next(pauses)
            flipped = [] if ready else job["output_ready"]
            self.drive(words, flipped)
            await self.half_period

            moved = False
            if kind != RESET:
                valid = self.levels(job["output_valid"]) or {True}
                taken = self.levels(job["input_ready"]) if kind == BEAT else set()
                if None in valid or None in taken:
                    return "unknown valid" if None in valid else "unknown ready"
                if len(valid) > 1:
                    return "split"
                data = self.read(job["data"]) if True in valid else None
                if held is not None and data != held:
                    return "dropped" if data is None else "changed"
                held = None if ready else data
                result["waits"] += held is not None
                if data is not None and ready:
                    given.append(self.cycle)
                    result["outputs"].append(data)
                    moved = due is not None
                    if job["counts_beats"] and len(given) > due:
                        return "extra"
            waits = is_played or len(given) < awaited or (kind == BEAT and False in taken)
            if not waits:
                ends.append(self.cycle)
            if moved or (kind == BEAT and not waits):
                quiet, longest_quiet = 0, max(quiet, longest_quiet)
            elif ready and waits:  # our own pauses are not the design's time
                quiet += 1
            await self.rise(words, flipped)


@cocotb.test()
async def play_script(dut: Any) -> None:
    folder = Path(os.environ["ZEROPOINT_BENCH"])
    job = json.loads((folder / "job.json").read_bytes())
    faulthandler.dump_traceback_later(job["hang_seconds"], exit=True)
    try:
        bench = _Bench(dut, job)
    except UnreachableError as error:
        (folder / "unreachable").write_text(str(error))
        return
    fault = await bench.play()
    result = bench.result | {"fault": fault, "cycle": bench.cycle}
    await bench.half_period  # so that the waveform shows the last change
    faulthandler.cancel_dump_traceback_later()
    (folder / "result.json").write_text(json.dumps(result))
