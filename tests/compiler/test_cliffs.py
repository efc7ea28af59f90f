"""Layers that outgrow a buffer, or whose windows have gaps, stay near their limit."""

import pytest

from support.plans import counted, network, planned, resnet_18
from zeropoint.bench.sweep import lower_bound
from zeropoint.compiler.cost import Machine
from zeropoint.compiler.estimate import estimate
from zeropoint.isa.config import BASE, BASE_X2

# The input, the arguments of its convolution, and the most times its limit on either config.
LAYERS = {
    "a sum that just fits": ((14, 14, 448), (32, 3), 1.2),
    "a sum that is just too long": ((14, 14, 464), (32, 3), 1.3),
    "a sum of three parts": ((7, 7, 1100), (24, 3), 1.6),
    "a long sum with dilation": ((13, 13, 960), (16, 3, 1, 1, 6), 1.5),
    "a dilated depthwise window": ((20, 20, 288), (288, 3, 1, 288, 12), 2.7),
    "a dilated row": ((1, 3000, 64), (64, (1, 3), 1, 1, 256), 1.25),
    "weights for many pixels": ((19, 19, 512), (256, 1), 1.15),
    "a strided pointwise layer": ((56, 56, 64), (128, 1, 2), 1.35),
    "rows that outgrow the memory": ((6, 112, 1280), (1280, 3, 1, 1280), 2.6),
    "a tall, thin window": ((32, 32, 2), (96, (7, 1)), 2.6),
}


@pytest.mark.parametrize("config", [BASE, BASE_X2], ids=lambda config: config.name)
@pytest.mark.parametrize(("shape", "arguments", "most"), LAYERS.values(), ids=LAYERS)
def test_a_layer_stays_near_its_limit_and_its_estimate(config, shape, arguments, most):
    net = network(1, *shape)
    program, _ = planned(graph := net.graph(net.conv(net.input, *arguments)), config)
    (cycles, moved), estimated = counted(program), estimate(program)
    assert cycles <= most * lower_bound(graph, Machine(config))[1]
    assert estimated.cycles == pytest.approx(cycles, rel=0.1)
    assert estimated.bus_bytes == pytest.approx(moved, rel=0.05)


def test_partial_sums_are_not_the_acc_stage():
    net = network(1, 4, 5, 500)
    program, cascades = planned(graph := net.graph(net.conv(net.input, 11, 3)), BASE)
    assert any(step.kernel.loaded_records for own in cascades for step in own.steps)
    shown = [nest for nest in program.schedule.stages["acc"] if nest.observed]
    assert sum(int((nest.elements(4) >= 0).sum()) for nest in shown) == graph.outputs[0].size
    counted(program)


@pytest.mark.long
def test_resnet_18_takes_at_most_35_million_cycles_on_base():
    assert counted(planned(resnet_18(), BASE)[0])[0] <= 35_000_000
