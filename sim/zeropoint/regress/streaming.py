"""Cases of a network with state and with host work in its middle, run on a sequence of inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from zeropoint.golden.network import carry_state
from zeropoint.model.tensor import Array
from zeropoint.program.program import Program
from zeropoint.regress.case import Rig, expect, plainer, show_timing
from zeropoint.regress.inferences import Job
from zeropoint.sim.device import Timing
from zeropoint.sim.simulate import simulate


@dataclass(frozen=True)
class StreamingCase:
    """The state is reset before the frame `reset_at`."""

    program: Program
    frames: Sequence[Sequence[Array]]
    reset_at: int
    timing: Timing
    features: frozenset[str] = frozenset()  # the bins of its plan

    def run(self, rig: Rig) -> None:
        program, graph = self.program, self.program.model.graph
        parts = self.frames[: self.reset_at], self.frames[self.reset_at :]
        batch = [inputs for part in parts for inputs in carry_state(graph, part, program.match)]
        with rig.core(program.config, self.timing) as device:
            result = simulate(program, batch, device, self.timing)
        rig.compared += result.compared
        expect(result.ok, f"{program.model.name}: {result.first_mismatch}")
        rig.bins.update(self.features)
        rig.bins["streaming/a state"] += len(graph.states) > 0
        rig.bins["streaming/a reset of a state"] += bool(graph.states and all(parts))
        rig.bins["streaming/several core segments"] += len(program.core_segments) > 1

    def smaller(self) -> Iterator["StreamingCase"]:
        yield from (replace(self, frames=self.frames[:n]) for n in range(1, len(self.frames)))
        yield from (replace(self, timing=timing) for timing in plainer(self.timing))

    def describe(self) -> list[str]:
        summary = f"frames {len(self.frames)}, reset at {self.reset_at}, {show_timing(self.timing)}"
        return [summary, *Job(self.program, self.frames[0]).describe()]
