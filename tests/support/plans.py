"""Networks with random weights, compiled with their plans and run on the RTL."""

import numpy as np

from zeropoint import api
from zeropoint.bench.networks import Network
from zeropoint.compiler.compile import compile_with_plans
from zeropoint.model.model import Model
from zeropoint.program.program import Options


def network(*shape):
    return Network(shape, np.random.default_rng(0))


def planned(graph, config, **options):
    """The program, and its cascades."""
    model = Model("a network", "tflite", b"", graph)
    program, plans = compile_with_plans(model, config, options=Options(**options))
    return program, [cascade for plan in plans for cascade in plan.cascades]


def counted(program, **flags):
    """The cycles and the bytes on the bus, once every stage has been found equal to golden's."""
    run = api.simulate(program, **flags)
    assert run.first_mismatch is None
    beats = run.counts["read_beats"] + run.counts["write_beats"]
    return run.cycles[0], beats * program.config.bus_bytes


def two_blocks(height=45, width=24):
    """Expanded to 48 channels, this is well over the memory of `small`."""
    net = network(1, height, width, 8)
    return net.graph(net.inverted_residual(net.inverted_residual(net.input, 6, 8, 1), 6, 16, 2))


def resnet_18():
    net = network(1, 224, 224, 3)
    x = net.max_pool(net.conv(net.input, 64, 7, 2), 3, 2)
    for channels, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
        x = net.basic_block(net.basic_block(x, channels, stride), channels, 1)
    return net.graph(net.conv(net.max_pool(x, 7, 7), 1000))
