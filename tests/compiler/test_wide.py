"""Products whose int16 or int32 results the core stores."""

from dataclasses import replace

import numpy as np
import pytest

from support.graphs import (
    chain,
    constant,
    conv,
    dense,
    make,
    on_rtl,
    program_of,
    random_codes,
    tensor,
)
from zeropoint import api
from zeropoint.compiler.lowering.layers import CompileError
from zeropoint.isa.commands import Region
from zeropoint.isa.config import BASE, SMALL
from zeropoint.isa.encoding import header_version
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match
from zeropoint.model.tensor import code_range

WIDE = [np.int16, np.int32]


def widened(operator, dtype, scale=1.0, zero_point=0):
    """With scale 1, an int32 output is the sums themselves."""
    output = tensor(operator.output.shape, scale, zero_point, dtype)
    codes = replace(output.quantization, limits=code_range(output.dtype))
    sum_codes = codes if dtype == np.int32 and scale == 1 else None
    return replace(operator, output=replace(output, quantization=codes), sum_codes=sum_codes)


def biased(biases):
    """Each channel's accumulator is its bias plus the one input."""
    weights, bias = constant([[1]] * len(biases)), constant(biases, None, dtype=np.int32)
    return dense(tensor((1, 1)), weights, bias=bias)


def random_dense(rows, depth, channels):
    return dense(tensor((rows, depth), 1, -7), constant(random_codes((channels, depth), seed=1)))


@pytest.mark.parametrize(
    ("match", "expected"),
    [
        (Match.TFLITE_MICRO, [-32768, -32768, -1001, 1001, 1001, 1002, 32767, 32767]),
        (Match.LITERT, [-32768, -32768, -1000, 1000, 1000, 1002, 32767, 32767]),
    ],
)
def test_int16_results_round_by_the_rule_and_saturate(match, expected):
    sums = [-(2**30), -4 * 32768, -4002, 4001, 4002, 4006, 4 * 32767 + 2, 2**30]
    graph = chain(widened(biased(sums), np.int16, 4))
    assert on_rtl(graph, [0], match=match).outputs[0].tolist() == [expected]


def test_int32_results_are_the_sums_which_wrap():
    graph = chain(widened(biased([2**31 - 1, -(2**31), 0x01020304]), np.int32))
    assert on_rtl(graph, [1]).outputs[0].tolist() == [[-(2**31), 1 - 2**31, 0x01020305]]
    assert "overflow" in program_of(graph).warnings[0]


@pytest.mark.parametrize("dtype", WIDE)
def test_the_zero_point_is_added(dtype):
    graph = chain(widened(biased([1000, -1000]), dtype, 1, -100))
    assert on_rtl(graph, [3]).outputs[0].tolist() == [[903, -1097]]


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize(
    "operator",
    [
        random_dense(1, 9001, 7),
        random_dense(3, 5, 1201),
        conv(tensor((1, 45, 51, 3), 1, 9), constant(random_codes((7, 3, 3, 3))), same=True),
        conv(tensor((2, 5, 5, 19)), constant(random_codes((19, 3, 3, 1))), groups=19),
    ],
    ids=["a sum that is cut", "more channels than records", "larger than the memory", "depthwise"],
)
def test_wide_results_are_tiled_and_stored(operator, dtype):
    graph = chain(widened(operator, dtype, 3.3 if dtype == np.int16 else 1))
    golden = on_rtl(graph, random_codes(operator.input.shape, seed=2), config=SMALL)
    assert np.abs(golden.outputs[0].astype(int)).max() > 1000


@pytest.mark.parametrize(("rows", "region"), [(3, None), (210, Region.SCRATCH)])
def test_int32_results_stay_in_the_cores_memory_until_they_are_narrowed(rows, region):
    sums = widened(random_dense(rows, 9, 41), np.int32)
    graph = chain(sums, make(ops.Requantize, sums.output, tensor(sums.output.shape, 300, 5)))
    program = program_of(graph, Match.STABLEHLO, SMALL)
    assert len(program.segments) == 1
    assert (program.on_chip_bytes >= sums.output.nbytes) == (region is None)
    on_rtl(graph, random_codes(sums.input.shape), match=Match.STABLEHLO, config=SMALL)


def test_only_the_segment_with_wide_results_has_version_2():
    sums = widened(random_dense(2, 9, 5), np.int16, 2)
    codes = make(ops.Requantize, sums.output, tensor((2, 5), 200))
    graph = chain(sums, codes, dense(codes.output, constant(random_codes((3, 5))), 20_000))
    program = program_of(graph)
    images = (program.image[segment.image.start :] for segment in program.core_segments)
    assert [header_version(image) for image in images] == [2, 1]
    assert graph.host_operators == [codes]
    on_rtl(graph, random_codes((2, 9)))


@pytest.mark.parametrize(
    ("operator", "reason"),
    [
        (replace(widened(biased([0]), np.int16), activation=ops.RELU), "clamps its int16 result"),
        (widened(biased([0]), np.int16, 1, 128), "has the zero point 128"),
        (widened(biased([0]), np.int32, 2), "another scale than its sums"),
        (widened(biased([2**31 - 200]), np.int32, 1, 100), "can overflow int32"),
    ],
)
def test_what_the_core_cannot_store_is_refused_by_name(operator, reason):
    with pytest.raises(CompileError, match=rf"Dense.*{reason}"):
        program_of(chain(operator))


@pytest.mark.parametrize("dtype", WIDE)
def test_a_trace_of_wide_results_passes_and_a_wrong_one_is_found(dtype, tmp_path):
    right, wrong = (
        program_of(Graph((own.input,), (own.output,), (own,)), config=BASE)
        for own in (widened(biased([5, bias, -70_000]), dtype) for bias in (1000, 1001))
    )
    x, trace = np.zeros((1, 1), np.int8), tmp_path / "wide.vcd"
    assert api.simulate(right, x, trace=trace).ok
    assert api.compare_trace(trace, right, x).ok
    found = api.compare_trace(trace, replace(wrong, image=right.image), x).first_mismatch
    assert (found.stage, found.index, found.expected, found.got) == ("acc", (0, 1), 1001, 1000)


@pytest.mark.parametrize(
    ("bias", "in_sim", "in_trace"),
    [
        (200, ("requant", 127, 100), ("requant", 127, 100)),
        (-0x800, (None, -0x800, -0x400), ("write", -0x800, -0x400)),
    ],
)
def test_a_wrong_int16_result_is_found_on_the_probes_or_in_memory(bias, in_sim, in_trace, tmp_path):
    right, wrong = (program_of(chain(widened(biased([bias]), np.int16, s))) for s in (1, 2))
    x, trace = np.zeros((1, 1), np.int8), tmp_path / "wide.vcd"
    faulty = replace(right, image=wrong.image)
    simulated = api.simulate(faulty, x, trace=trace)
    for verdict, wanted in ((simulated, in_sim), (api.compare_trace(trace, faulty, x), in_trace)):
        found = verdict.first_mismatch
        assert (found.stage, found.expected, found.got) == wanted
