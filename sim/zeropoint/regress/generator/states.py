"""Networks with state, and with host work in their middle."""

from collections.abc import Sequence
from dataclasses import replace

from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.state import Variable
from zeropoint.model.tensor import Array, Quantization, Tensor, code_range
from zeropoint.regress.generator import layers
from zeropoint.regress.generator.builder import Builder, Style

_FRAMES = 5


def with_earlier_rows(b: Builder, x: Tensor, variables: list[Variable]) -> Tensor:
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
        x = layers.conv(b, with_earlier_rows(b, x, variables) if b.chance(0.7) else x)
        if b.chance(0.4):
            x = b.add(ops.Softmax, x, x.shape, Quantization.of(1 / 256, code_range(b.dtype)[0]))
    return finish_with_state(b, [x], variables, _FRAMES)


def finish_with_state(
    b: Builder, outputs: Sequence[Tensor], variables: Sequence[Variable], frames: int
) -> tuple[Graph, list[list[Array]]]:
    operators = (*b.operators, *(variable.write_back() for variable in variables))
    states = tuple(variable.state for variable in variables)
    inputs = [[b.codes(tensor.shape) for tensor in b.inputs] for _ in range(frames)]
    return Graph(tuple(b.inputs), tuple(outputs), operators, states=states), inputs
