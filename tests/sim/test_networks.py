"""Random networks, written as real files, through the RTL and the real runtimes."""

from collections import Counter

import numpy as np
import pytest

from support.files import FORMS, as_file, runtime_differences, style_for
from zeropoint.compiler.compile import compile_model
from zeropoint.golden.host import run_on_host
from zeropoint.golden.network import operands_of
from zeropoint.isa.commands import Region
from zeropoint.isa.config import BASE, SMALL
from zeropoint.model import operators as ops
from zeropoint.model.functions import CURVES
from zeropoint.model.match import Match
from zeropoint.model.movement import Movement
from zeropoint.regress.generator import random_network
from zeropoint.regress.sampling import describe
from zeropoint.runtimes.oracles import run_runtime
from zeropoint.sim.device import Timing, open_device
from zeropoint.sim.simulate import simulate
from zeropoint.trace.comparator import Comparator

ROTATION = ("tflite-micro", "qdq", "litert", "qoperator", "tflite-micro")
ALWAYS_EXACT = (ops.Weighted, ops.MaxPool, Movement)


def rtl_differences(program, inputs, beats):
    """For each layer: by how much the RTL differs from golden on the RTL's own operands."""
    graph, match = program.model.graph, program.match
    comparator = Comparator(program.schedule, graph.layers)
    ends = {layer.output: (index, layer.operator) for index, layer in enumerate(graph.layers)}
    values, differences = dict(zip(graph.inputs, inputs, strict=True)), {}
    for operator in graph.operators:
        values[operator.output] = run_on_host(operator, operands_of(operator, values), match)
        if operator.output in ends:
            index, main = ends[operator.output]
            got = comparator.difference(beats["pool"], "pool", index, values[operator.output]).got
            differences[main] = np.abs(got.astype(int) - values[operator.output]).max()
            values[operator.output] = got
    return differences


def check_network(seed, tally):
    form, large = ROTATION[seed % len(ROTATION)], seed % 3 == 1
    match, config = FORMS[form], SMALL if large or seed % 2 else BASE
    network = random_network(seed, style_for(form, seed // 3), range(3, 13), large)
    model, inputs = as_file(network, form)
    program, seen = compile_model(model, config, match), {}
    with open_device(config, seed=seed) as device:
        timing = Timing(stalls=0.2 * (seed % 4 == 0))
        result = simulate(program, [inputs], device, timing, observe=seen.__setitem__)
    (answer,) = run_runtime(match, model.source, [inputs])

    layers = model.graph.layers
    foretold = {
        layers[entry.layer].operator for entry in program.inexact if entry.layer is not None
    }
    differing = set()
    for differences in (
        rtl_differences(program, inputs, seen[0]),
        runtime_differences(model, inputs, answer, match),
    ):
        for operator, difference in differences.items():
            may_differ = (
                operator in foretold
                and match != Match.TFLITE_MICRO
                and not isinstance(operator, ALWAYS_EXACT)
            )
            assert difference <= may_differ, f"seed {seed} ({form}): {operator.origin}"
            differing |= {operator} if difference else set()
    if not differing:
        assert result.first_mismatch is None, f"seed {seed}"
        for ours, theirs in zip(result.outputs, answer.outputs, strict=True):
            np.testing.assert_array_equal(ours, theirs, f"seed {seed}")

    tally.update(describe(operator) for operator in network.graph.operators)
    tally["layers"] += len(layers)
    tally["layers foretold as inexact"] += len(foretold)
    tally.update(f"differing by one code: {operator.origin.type}" for operator in differing)
    biggest = max(
        tensor.size for layer in layers for tensor in (*layer.operator.operands, layer.output)
    )
    tally["tiled on small"] += config == SMALL and biggest > SMALL.activation_bytes * 3 // 4
    tally["spilled"] += program.region_sizes[Region.SCRATCH] > 0


@pytest.mark.parametrize("seed", range(10))
def test_a_few_random_networks_equal_the_runtimes(seed):
    check_network(seed, Counter())


@pytest.mark.ci
@pytest.mark.parametrize("seed", range(10, 50))
def test_more_random_networks_equal_the_runtimes(seed):
    check_network(seed, Counter())


@pytest.mark.long
def test_200_random_networks_equal_the_runtimes():
    tally = Counter()
    for seed in range(200):
        check_network(seed, tally)
    print(f"\n200 random networks: {dict(sorted(tally.items()))}")
    kinds = [
        "conv",
        "depthwise conv",
        "grouped conv",
        "dense",
        "2x2 max pool",
        "max pool",
        "average pool",
        "mean",
    ]
    kinds += [
        "add",
        "subtract",
        "multiply",
        "pad",
        "slice",
        "concatenate",
        "transpose",
        "reshape",
        "requantize",
        "ReLU",
    ]
    kinds += [*CURVES.values(), "softmax", "quantize", "dequantize"]
    assert [kind for kind in kinds if tally[kind] < 10] == []
    assert tally["tiled on small"] >= 50
