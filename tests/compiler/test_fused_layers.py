"""Adds and functions behind the requantizer: what fuses, what runs apart, and who is blamed."""

from dataclasses import replace

import numpy as np
import pytest
from amaranth.hdl import Fragment

from support.graphs import chain, constant, conv, make, program_of, tensor
from zeropoint.compiler.compile import PASSES, compile_model
from zeropoint.compiler.cost import drain_cycles
from zeropoint.compiler.estimate import estimate_cycles
from zeropoint.compiler.passes.fusion import fuse_layers
from zeropoint.hw.blocks import MacShape, Pipeline
from zeropoint.hw.blocks.channel_tables import TableShape
from zeropoint.hw.core.window_reader import WindowReader
from zeropoint.isa.commands import Buffer, Load, Run, entries_address
from zeropoint.isa.config import BASE_X4
from zeropoint.isa.encoding import decode_commands
from zeropoint.model import operators as ops
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.tensor import Quantization
from zeropoint.model.window import Window
from zeropoint.regress import fusion_bins
from zeropoint.regress.generator import arithmetic, layers
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.regress.generator.networks import finish
from zeropoint.sim.device import open_device
from zeropoint.sim.simulate import simulate


@pytest.fixture(scope="module")
def device():
    with open_device(BASE_X4, seed=1) as opened:
        yield opened


def block(add_scale=None, columns=12, channels=32):
    """A convolution, an add of its input, and a PReLU."""
    b = Builder(3, Style())
    x = b.random_tensor((1, 12, columns, channels))
    y = layers.conv_to(b, x, channels, Window())
    if add_scale:
        y = b.add(ops.Add, y, y.shape, Quantization.of(add_scale * x.scale), second=x)
    else:
        y = b.add_calibrated(ops.Add, y, y.shape, second=x, activation=ops.RELU)
    slopes = b.random_tensor((1, 1, 1, channels), 1 / 128, constant=True)
    term = arithmetic.Term(arithmetic.Formula.PRELU, (None, slopes))
    network = finish(b, [b.add_calibrated(arithmetic.Function, y, y.shape, term=term)])
    return Model("block", "random", b"", network.graph), network.inputs


def runs_of(program):
    return [own for own in decode_commands(program.image) if isinstance(own, Run)]


@pytest.mark.parametrize("match", Match)
def test_three_layers_take_one_pass_and_each_keeps_a_stage(device, match):
    model, inputs = block()
    program = compile_model(model, BASE_X4, match)
    shown = {stage: {nest.layer for nest in own} for stage, own in program.schedule.stages.items()}
    assert shown == {"acc": {0}, "requant": {0}, "relu": {1}, "pool": {2}}
    result = simulate(program, [inputs], device)
    assert result.ok
    assert result.compared == 4 * model.graph.outputs[0].size
    assert [bool(layer.cycles) for layer in result.layers] == [True, False, False]
    assert [(layer.runs_with, layer.folded) for layer in result.layers] == [(0, False)] * 3
    assert [bool(layer.utilisation) for layer in result.layers] == [True, False, False]


@pytest.mark.parametrize(("columns", "channels"), [(5, 1), (7, 3), (13, 8), (3, 100)])
def test_narrow_and_wide_pixels_fuse_too(device, columns, channels):
    model, inputs = block(columns=columns, channels=channels)
    program = compile_model(model, BASE_X4, Match.TFLITE_MICRO)
    assert program.schedule.fused
    assert simulate(program, [inputs], device).ok


def test_the_bins_of_an_add_pair_its_operands_as_it_broadcasts_them():
    whole, rows = tensor((1, 8, 4, 128), 0.1), tensor((1, 8, 1, 128), 0.2)
    copy = conv(whole, constant(np.eye(128).reshape(128, 1, 1, 128)), 0.1)
    add = make(ops.Add, copy.output, tensor(whole.shape, 0.3), second=rows)
    first, second = np.zeros(whole.shape, np.int8), np.zeros(rows.shape, np.int8)
    first[0, 5, 3, 7], second[0, 5, 0, 7] = -128, 127
    bins = fusion_bins.sample(program_of(chain(copy, add), config=BASE_X4), [first, second])
    assert [name for name in bins if "est and " in name] == ["fused add/lowest and highest"]


def test_fusing_saves_the_cycles_of_the_passes():
    model, _ = block(columns=100)
    apart = [own for own in PASSES if own is not fuse_layers]
    fused, unfused = (compile_model(model, BASE_X4, Match.EXACT, passes=p) for p in (PASSES, apart))
    assert estimate_cycles(fused) < 0.6 * estimate_cycles(unfused)


@pytest.mark.parametrize(("layer", "stage"), [(1, "relu"), (2, "pool")])
def test_a_wrong_table_is_blamed_on_its_own_layer(device, layer, stage):
    model, inputs = block()
    program = compile_model(model, BASE_X4, Match.TFLITE_MICRO)
    image = np.frombuffer(program.image, np.uint8).copy()
    for load in decode_commands(program.image):
        is_table = isinstance(load, Load) and load.buffer == Buffer.TABLES
        if is_table and (load.local_address >= entries_address(BASE_X4)) == (layer == 1):
            image[load.offset + 1 : load.offset + load.last_byte : 16] ^= 0x10
    found = simulate(replace(program, image=image.tobytes()), [inputs], device).first_mismatch
    assert (found.layer_index, found.stage) == (layer, stage)


def test_an_add_that_no_tables_give_runs_apart(device):
    """Its operands reach far beyond the terms that the residual add can hold."""
    model, inputs = block(add_scale=1 / 300)
    program = compile_model(model, BASE_X4, Match.EXACT)
    assert not any(run.adds for run in runs_of(program))
    assert program.schedule.shows_stage(1, "requant")
    assert simulate(program, [inputs], device).ok


@pytest.mark.parametrize(("bias", "ratio", "two_cycles"), [(0, 4e-3, 0), (300_000, 3e-4, 1)])
def test_only_sums_whose_codes_need_it_take_two_cycles(device, bias, ratio, two_cycles):
    """Both reach beyond 18 bits, but the first has saturated long before."""
    b = Builder(1, Style())
    x = b.random_tensor((1, 4, 4, 64))
    fields = layers.random_weights(b, x, (16, 1, 1, 64))
    weights = replace(fields["weights"], quantization=Quantization.of(0.01))
    biases = np.full(16, bias, np.int32)
    bias = replace(weights, shape=(16,), dtype=biases.dtype, quantization=None, data=biases)
    output = Quantization.of(x.scale * 0.01 / ratio)
    y = b.add(ops.Conv, x, (1, 4, 4, 16), output, weights=weights, bias=bias, window=Window())
    network = finish(b, [y])
    assert np.max(b.operators[0].reach()[1]) > 1 << 18
    program = compile_model(Model("", "random", b"", network.graph), BASE_X4, Match.EXACT)
    assert {run.two_cycles for run in runs_of(program)} == {two_cycles}
    assert simulate(program, [network.inputs], device).ok


def test_the_compilers_drain_covers_the_longest_pipeline():
    """A tile may read what was written that long ago, without waiting for its run."""
    options = {"halving": True, "adds": True, "maps": TableShape(8, 16), "backpressure": False}
    pipeline = Pipeline(MacShape(2, 32, 64, 2, paired=True), tables=True, wide=True, **options)
    Fragment.get(pipeline, None)
    shortest = replace(BASE_X4, rows=32, requant_lanes=32)
    assert drain_cycles(shortest) >= WindowReader.latency + pipeline.latency
