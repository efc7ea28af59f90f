"""Running models on a core in a SoC, over a serial port or LiteX's TCP server."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from zeropoint.api.inputs import Inputs, prepare_inputs
from zeropoint.api.self_checks import failed_check, shown
from zeropoint.errors import InputError, naming_model
from zeropoint.golden.network import infer
from zeropoint.model.tensor import Array, stack_outputs
from zeropoint.program.program import Program
from zeropoint.progress import Progress, Say, quiet
from zeropoint.soc.boards import BAUD
from zeropoint.soc.links import Link, open_link
from zeropoint.soc.memory_map import CORE_ORIGIN
from zeropoint.soc.remote import RemoteDriver
from zeropoint.trace.comparator import Mismatch

Batch = Sequence[Sequence[Array]]  # each inference's tensors


@dataclass(frozen=True)
class SocRun:
    """Each of the SoC's `outputs` has the inferences one after the other on its first axis."""

    outputs: list[Array]
    cycles: list[int]  # the core's, for each inference
    cpu_cycles: list[int] | None  # from zp_start to the end of zp_wait; None without a CPU
    first_mismatch: Mismatch | None

    @property
    def ok(self) -> bool:
        return self.first_mismatch is None


class GoldenSequence:
    """Golden's outputs for one inference after the other, with the state that each leaves."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._state: list[Array] = []

    def outputs(self, batch: Batch, reset_state: bool) -> list[list[Array]]:
        graph, state, outputs = self._program.model.graph, self._state, []
        with naming_model(self._program.model.name):
            for inputs in batch:
                golden = infer(graph, [*inputs, *state * (not reset_state)], self._program.match)
                state = [golden.values[each.after] for each in graph.states]
                outputs.append(golden.outputs)
        self._state = state
        return outputs


def prepare_batch(program: Program, inputs: Inputs, seed: int, say: Say) -> Batch:
    with naming_model(program.model.name):
        return prepare_inputs(inputs, program.model, program.match, seed, say)


def judge(
    program: Program, got: Batch, expected: Batch, cycles: list[int], cpu_cycles: list[int] | None
) -> SocRun:
    mismatch = _first_mismatch(program, got, expected) or failed_check(program.model, got)
    return SocRun(stack_outputs(got), cycles, cpu_cycles, mismatch)


def _first_mismatch(program: Program, got: Batch, expected: Batch) -> Mismatch | None:
    for number, pair in enumerate(zip(got, expected, strict=True)):
        for tensor, *both in zip(program.model.graph.outputs, *pair, strict=True):
            own, wanted = np.atleast_1d(*both)
            if len(wrong := np.argwhere((own != wanted) & ~(np.isnan(own) & np.isnan(wanted)))):
                index = tuple(wrong[0].tolist())
                cause = 'the output differs from golden; "zeropoint sim" shows if the core does too'
                right, found = shown(wanted[index]), shown(own[index])
                return Mismatch(
                    cause, number, layer=tensor.name, index=index, expected=right, got=found
                )
    return None


class RemoteCore:
    """A core behind `port`: a serial device, or tcp://HOST:PORT. `origin` is that of its registers.

    It uses the SoC's main RAM from its start. The host's operators run in Python.
    """

    def __init__(self, port: str | Link, *, baud: int = BAUD, origin: int = CORE_ORIGIN) -> None:
        self._link = port if isinstance(port, Link) else open_link(str(port), baud)
        self._loaded: tuple[Program, GoldenSequence] | None = None
        try:
            self._driver = RemoteDriver(self._link, origin)
        except BaseException:
            self.close()
            raise
        self.clock_hz = self._driver.info.clock_hz

    def load(self, program: Program, *, progress: Progress = quiet) -> None:
        """In place of the last one, with its state at its initial values.

        `progress` gets the bytes sent and their total. A refusal leaves the last one loaded.
        """
        self._driver.check(program)
        self._loaded = None
        self._driver.load(program, lambda sent: progress(sent, len(program.image)))
        self._loaded = program, GoldenSequence(program)

    def run(
        self,
        inputs: Inputs = None,
        *,
        seed: int = 0,
        reset_state: bool = False,
        say: Say = quiet,
        progress: Progress = quiet,
    ) -> SocRun:
        """Compares the outputs with golden. A model's state lasts from one call to the next."""
        program, _ = self._require_loaded()
        return self.run_batch(prepare_batch(program, inputs, seed, say), reset_state, progress)

    def _require_loaded(self) -> tuple[Program, GoldenSequence]:
        if self._loaded is None:
            raise InputError("no program is loaded, or its last run failed; call load first")
        return self._loaded

    def run_batch(self, batch: Batch, reset_state: bool, progress: Progress) -> SocRun:
        program, golden = loaded = self._require_loaded()
        expected, got, cycles = golden.outputs(batch, reset_state), [], []
        self._loaded = None  # a run that fails leaves the state half written
        for tensors in batch:
            if reset_state:
                self._driver.reset_state()
            with naming_model(program.model.name):
                outputs, count = self._driver.infer(tensors)
            got.append(outputs)
            cycles.append(count)
            progress(len(got), len(batch))
        self._loaded = loaded
        return judge(program, got, expected, cycles, None)

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
