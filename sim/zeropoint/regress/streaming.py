"""Cases of a network with state and with host work in its middle, run on a sequence of inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from zeropoint.golden.network import carry_state
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.state import Variable
from zeropoint.model.tensor import Array, Quantization, Tensor, code_range
from zeropoint.program.program import Program
from zeropoint.regress.case import Rig, expect, plainer, show_timing
from zeropoint.regress.generator import layers
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.regress.inferences import Job
from zeropoint.sim.device import Timing
from zeropoint.sim.simulate import simulate

_FRAMES = 5


def _with_earlier_rows(b: Builder, x: Tensor, variables: list[Variable]) -> Tensor:
    """As a streaming convolution's input: the last rows of earlier inferences, and then `x`."""
    batch, rows, *rest = x.shape
    kept = b.between(1, 4)
    earlier = replace(x, name=b.name("state"), shape=(batch, kept, *rest))
    origin = ops.Origin(len(b.operators), "Copy", earlier.name)
    variable = Variable.first_read(origin, earlier, b.codes(earlier.shape))
    b.operators.append(variable.read)
    b.values[earlier] = variable.state.initial
    shape = (batch, kept + rows, *rest)
    joined = b.add(movement.Concatenate, earlier, shape, x.quantization, others=(x,), axis=1)
    last = movement.along_axis(shape, 1, range(rows, rows + kept))
    variable.value = b.add(movement.Slice, joined, earlier.shape, x.quantization, indices=last)
    variables.append(variable)
    return joined


def streaming_network(seed: int, style: Style) -> tuple[Graph, list[list[Array]]]:
    """The graph, and the inputs of some inferences."""
    b, variables = Builder(seed, style), list[Variable]()
    x = b.random_tensor((1, b.between(1, 3), b.between(1, 5), layers.channel_count(b)))
    for _ in range(b.between(1, 3)):
        x = layers.conv(b, _with_earlier_rows(b, x, variables) if b.chance(0.7) else x)
        if b.chance(0.4):
            x = b.add(ops.Softmax, x, x.shape, Quantization.of(1 / 256, code_range(b.dtype)[0]))
    operators = (*b.operators, *(variable.write_back() for variable in variables))
    states = tuple(variable.state for variable in variables)
    frames = [[b.codes(tensor.shape) for tensor in b.inputs] for _ in range(_FRAMES)]
    return Graph(tuple(b.inputs), (x,), operators, states=states), frames


@dataclass(frozen=True)
class StreamingCase:
    """The state is reset before the frame `reset_at`."""

    program: Program
    frames: Sequence[Sequence[Array]]
    reset_at: int
    timing: Timing

    def run(self, rig: Rig) -> None:
        program, graph = self.program, self.program.model.graph
        parts = self.frames[: self.reset_at], self.frames[self.reset_at :]
        batch = [inputs for part in parts for inputs in carry_state(graph, part, program.match)]
        with rig.core(program.config, self.timing) as device:
            result = simulate(program, batch, device, self.timing)
        rig.compared += result.compared
        expect(result.ok, f"{program.model.name}: {result.first_mismatch}")
        rig.bins["streaming/a state"] += len(graph.states) > 0
        rig.bins["streaming/a reset of a state"] += bool(graph.states and all(parts))
        rig.bins["streaming/several core segments"] += len(program.core_segments) > 1

    def smaller(self) -> Iterator["StreamingCase"]:
        yield from (replace(self, frames=self.frames[:n]) for n in range(1, len(self.frames)))
        yield from (replace(self, timing=timing) for timing in plainer(self.timing))

    def describe(self) -> list[str]:
        summary = f"frames {len(self.frames)}, reset at {self.reset_at}, {show_timing(self.timing)}"
        return [summary, *Job(self.program, self.frames[0]).describe()]
