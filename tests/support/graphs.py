"""Small graphs written by hand, and running them on the RTL."""

import itertools

import numpy as np

from zeropoint.compiler.compile import PASSES, compile_model
from zeropoint.golden.network import infer
from zeropoint.isa.config import BASE
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.tensor import Quantization, Tensor
from zeropoint.model.window import Slide, Window
from zeropoint.program.program import Options
from zeropoint.sim.device import open_device
from zeropoint.sim.simulate import simulate

_numbers = itertools.count()


def tensor(shape, scale=1.0, zero_point=0, dtype=np.int8, name=None):
    quantization = None if dtype == np.float32 else Quantization.of(scale, zero_point)
    return Tensor(name or f"t{next(_numbers)}", tuple(shape), np.dtype(dtype), quantization)


def constant(values, scale=1.0, zero_point=0, dtype=np.int8):
    data = np.array(values, dtype)
    quantization = None if scale is None else Quantization.of(scale, zero_point)
    return Tensor(f"c{next(_numbers)}", data.shape, data.dtype, quantization, data)


def make(kind, source, output, **fields):
    return kind(
        origin=ops.Origin(0, kind.__name__, output.name), input=source, output=output, **fields
    )


def window(size, kernel, stride=1, same=False):
    return Window(*(Slide.same(n, kernel, stride) if same else Slide(kernel, stride) for n in size))


def conv(source, weights, scale=1.0, zero_point=0, stride=1, same=False, **fields):
    sliding = window(source.shape[1:3], weights.shape[1], stride, same)
    shape = (source.shape[0], *sliding.outputs(*source.shape[1:3]), weights.shape[0])
    output = tensor(shape, scale, zero_point, source.dtype)
    return make(ops.Conv, source, output, weights=weights, window=sliding, **fields)


def dense(source, weights, scale=1.0, zero_point=0, **fields):
    output = tensor(
        (source.size // weights.shape[1], weights.shape[0]), scale, zero_point, source.dtype
    )
    return make(ops.Dense, source, output, weights=weights, **fields)


def pool(source, kernel=2, stride=2, same=False, kind=ops.MaxPool):
    sliding = window(source.shape[1:3], kernel, stride, same)
    shape = (source.shape[0], *sliding.outputs(*source.shape[1:3]), source.shape[3])
    return make(
        kind, source, tensor(shape, source.scale, source.zero_point, source.dtype), window=sliding
    )


def chain(*operators):
    made = {operator.output for operator in operators}
    operands = (t for operator in operators for t in operator.operands)
    inputs = dict.fromkeys(t for t in operands if t.data is None and t not in made)
    return Graph(tuple(inputs), (operators[-1].output,), operators)


def attention_like():
    """Core, host, core: a softmax between dense layers, and a sum that reaches across it."""
    x = tensor((1, 12), 0.05, 3)
    scores = dense(x, constant(random_codes((10, 12)).clip(-127), 0.002), 0.04, -5)
    shares = make(ops.Softmax, scores.output, tensor((1, 10), 1 / 256, -128))
    mixed = dense(shares.output, constant(random_codes((10, 10), seed=1).clip(-127), 0.05), 0.06)
    total = make(ops.Add, mixed.output, tensor((1, 10), 0.08, 7), second=scores.output)
    return chain(scores, shares, mixed, total)


def program_of(graph, match=Match.TFLITE_MICRO, config=BASE, passes=PASSES, **options):
    return compile_model(
        Model("test", "tflite", b"", graph), config, match, Options(**options), passes
    )


def shaped(graph, *values):
    return [
        np.array(v, t.dtype).reshape(t.shape) for t, v in zip(graph.inputs, values, strict=True)
    ]


def random_codes(shape, dtype=np.int8, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(np.uint8).view(dtype)


def on_rtl(graph, *values, match=Match.TFLITE_MICRO, config=BASE, repeats=1):
    """Golden's stages for the input, once the RTL has given the same at every stage."""
    inputs = shaped(graph, *values)
    program = program_of(graph, match, config)
    with open_device(config) as device:
        result = simulate(program, [inputs] * repeats, device)
    assert result.first_mismatch is None
    golden = infer(graph, inputs, match)
    sizes = [layer.pool.size * program.schedule.shows(n) for n, layer in enumerate(golden.layers)]
    for own in program.schedule.dropped:
        sizes[own.layer] -= sizes[own.layer] // own.channels * own.count
    assert result.compared >= 3 * repeats * sum(sizes)
    for outputs in result.inferences:
        np.testing.assert_array_equal(outputs[0], golden.outputs[0])
    return golden


def flat(values):
    return np.ravel(values).tolist()
