"""Random StableHLO programs, in golden and on the RTL, against the specification in NumPy."""

import numpy as np
import pytest

from support.mlir import (
    Coded,
    Program,
    array,
    dense,
    in_golden_and_rtl,
    plain,
    spread_and_pad,
    windows,
)
from zeropoint import api


def seeds(quick, more=200):
    rest = (pytest.param(seed, marks=pytest.mark.long) for seed in range(quick, more))
    return pytest.mark.parametrize("seed", [*range(quick), *rest])


def config_for(seed):
    return ("base", "small")[seed % 2]


def random_type(random, shape, storage="i8", axis=None, scale=0.05):
    each = () if axis is None else shape[axis]
    narrow = (-100, 90) if storage == "i8" and random.random() < 0.2 else None
    zero_points = random.integers(-60, 60, each) + 128 * (storage == "u8")
    scales = scale * random.uniform(0.5, 2, each)
    return Coded(tuple(shape), scales, zero_points, storage, axis, narrow)


def operand(program, inputs, kind, codes, is_constant):
    if is_constant:
        return program.constant(codes, kind)
    inputs.append(codes)
    return program.argument(kind)


def finish_product(random, name, attributes, types, codes, sums, channel_axis, keeps_sums):
    """The product in one of its three spellings, with its inputs and the expected result."""
    (lhs, rhs), program, inputs = types, Program(), []
    first = operand(program, inputs, lhs, codes[0], False)
    second = operand(program, inputs, rhs, codes[1], random.random() < 0.6)
    axis = None if rhs.axis is None else channel_axis
    wide = Coded(sums.shape, lhs.scale * rhs.scale, 0, "i32", axis)
    scale = max(np.abs(sums * wide.scales).max(), 1e-3) / 100
    output = random_type(
        random, sums.shape, lhs.storage, axis if random.random() < 0.5 else None, scale
    )
    spelling, has_relu = random.choice(["direct", "wide", "qdq"]), random.random() < 0.5
    if keeps_sums:
        spelling = "wide"
    if spelling == "direct":
        result, has_relu = program.op(name, [first, second], output, attributes), False
    else:
        is_float = spelling == "qdq"
        kind, seen = (plain(sums.shape), program.dequantize) if is_float else (wide, lambda x: x)
        result = program.op(name, [seen(first), seen(second)], kind, attributes)
        if channel_axis is not None:
            bias_type = wide.shaped([sums.shape[channel_axis]], axis=None if axis is None else 0)
            bias = random.integers(-3000, 3000, bias_type.shape, np.int32)
            where = f"broadcast_dimensions = {array([channel_axis])}"
            spread = program.op(
                "broadcast_in_dim", [seen(program.constant(bias, bias_type))], kind, where
            )
            result = program.op("add", [result, spread][:: random.choice([1, -1])], kind)
            sums = sums + bias.reshape(-1, *[1] * (sums.ndim - 1 - channel_axis))
        if keeps_sums:
            return program.model(result), inputs, sums
        if has_relu := has_relu and (is_float or axis is None):
            zeros = program.constant(
                np.zeros(sums.shape, np.float32 if is_float else np.int32), kind
            )
            result = program.op("maximum", [result, zeros], kind)
        result = program.quantize(result, output)
    expected = output.stored(output.requantized(np.maximum(sums, 0) if has_relu else sums, wide))
    return program.model(result), inputs, expected


def convolution_case(seed, keeps_sums=False):
    random = np.random.default_rng(seed)
    rank, storage = seed % 4, random.choice(["i8", "u8"])
    groups, batch_groups = [(1, 1), (2, 1), (3, 1), (1, 2)][random.integers(4)]
    kernel, strides, factors, dilations = random.integers(1, [[4], [3], [3], [3]], (4, rank))
    margins = random.integers(-1, 4, (rank, 2))
    space = (kernel - 1) * dilations + random.integers(3, 6, rank)
    batch, depth, width = random.integers(1, [3, 4, 6]).tolist()
    orders = [random.permutation(rank + 2) for _ in range(3)]  # of [batch or out, *space, channel]
    shapes = (
        np.array([batch * batch_groups, *space, depth * groups])[orders[0]],
        np.array([width * groups * batch_groups, *kernel, depth])[orders[1]],
    )
    out_axis = orders[1].tolist().index(0) if random.random() < 0.5 else None
    types = [
        random_type(random, s.tolist(), storage, a)
        for s, a in zip(shapes, (None, out_axis), strict=True)
    ]
    codes = [kind.random(random) for kind in types]
    x, w = (
        (c - t.zero_points).transpose(np.argsort(o))
        for c, t, o in zip(codes, types, orders, strict=False)
    )
    reversal = random.random(rank) < 0.3
    w = np.flip(w, tuple(1 + np.flatnonzero(reversal)))
    x = spread_and_pad(x, [1, *factors, 1], [(0, 0), *margins, (0, 0)], 0)
    parts = np.split(x, batch_groups) if batch_groups > 1 else np.split(x, groups, -1)
    taps = tuple(range(-rank - 1, 0))
    sums = np.concatenate(
        [
            np.tensordot(
                windows(part, (1, *kernel, depth), (1, *strides, 1), (1, *dilations, 1)),
                own,
                (taps, taps),
            )[..., 0, 0, :]
            for part, own in zip(parts, np.split(w, len(parts)), strict=True)
        ],
        -1,
    ).transpose(orders[2])
    labels = (
        ", ".join(np.array([ends[0], *map(str, range(rank)), ends[1]])[order])
        for ends, order in zip(("bf", "oi", "bf"), orders, strict=True)
    )
    attributes = "dimension_numbers = #stablehlo.conv<[{}]x[{}]->[{}]>".format(*labels)
    attributes += f", feature_group_count = {groups}, batch_group_count = {batch_groups}"
    if rank:
        attributes += (
            f", window_strides = {array(strides)}, lhs_dilation = {array(factors)}, "
            f"rhs_dilation = {array(dilations)}, "
            f"padding = {dense(margins)} : tensor<{rank}x2xi64>, "
            f"window_reversal = array<i1: {str(reversal.tolist())[1:-1].lower()}>"
        )
    channel_axis = orders[2].tolist().index(rank + 1)
    return finish_product(
        random, "convolution", attributes, types, codes, sums, channel_axis, keeps_sums
    )


def dot_case(seed, keeps_sums=False):
    random = np.random.default_rng(seed)
    batch, left, right, summed = (
        letters[: random.integers(3)] for letters in ("ab", "lm", "rs", "xy")
    )
    sizes = {letter: int(random.integers(1, 6)) for letter in "ablmrsxy"}
    sizes["x"] = int(random.choice([3, 17, 40]))
    lhs, rhs = ("".join(random.permutation(list(batch + own + summed))) for own in (left, right))
    left, right = (
        "".join(c for c in side if c in own) for side, own in ((lhs, left), (rhs, right))
    )
    result, channel = batch + left + right, right[-1:]
    types = [random_type(random, [sizes[c] for c in side]) for side in (lhs, rhs)]
    axis = rhs.index(channel) if channel and random.random() < 0.5 else None
    types[1] = random_type(random, types[1].shape, axis=axis).shaped(types[1].shape, zero_point=0)
    codes = [kind.random(random) for kind in types]
    sums = np.einsum(
        f"{lhs},{rhs}->{result}", *(c - t.zero_points for c, t in zip(codes, types, strict=True))
    )
    numbers = ", ".join(
        f"{name}_{kind}_dimensions = {[side.index(c) for c in letters]}"
        for kind, letters in (("batching", batch), ("contracting", summed))
        for name, side in (("lhs", lhs), ("rhs", rhs))
    )
    attributes = f"dot_dimension_numbers = #stablehlo.dot<{numbers}>"
    channel_axis = result.index(channel) if channel else None
    return finish_product(
        random, "dot_general", attributes, types, codes, np.asarray(sums), channel_axis, keeps_sums
    )


@seeds(16)
@pytest.mark.parametrize("case", [convolution_case, dot_case])
def test_products_in_any_layout(case, seed):
    model, inputs, expected = case(seed)
    np.testing.assert_array_equal(in_golden_and_rtl(model, inputs, config_for(seed)), expected)


@seeds(8)
@pytest.mark.parametrize("case", [convolution_case, dot_case])
def test_products_that_keep_their_int32_sums(case, seed):
    model, inputs, expected = case(seed, keeps_sums=True)
    np.testing.assert_array_equal(in_golden_and_rtl(model, inputs, config_for(seed)), expected)


def expected_of_pair(name, types, first, second):
    lhs, rhs, output = types
    if name == "add":
        terms = output.requantized(first, lhs) + output.requantized(second, rhs)
        return output.stored(terms - output.zero_points)
    return output.quantize(getattr(np, name)(lhs.reals(first), rhs.reals(second)))


def pair_model(name, types, through_float=False):
    """Each operand is broadcast to the result's shape, as NumPy would."""
    program, output, operands = Program(), types[2], []
    for kind in types[:2]:
        value, added = program.argument(kind), len(output.shape) - len(kind.shape)
        wide = kind.shaped(output.shape, axis=None if kind.axis is None else kind.axis + added)
        if through_float:
            value, wide = program.dequantize(value), plain(output.shape)
        where = f"broadcast_dimensions = {array(range(added, len(output.shape)))}"
        operands.append(program.op("broadcast_in_dim", [value], wide, where))
    if through_float:
        return program.model(
            program.quantize(program.op(name, operands, plain(output.shape)), output)
        )
    return program.model(program.op(name, operands, output))


def every_code(kind, axis):
    along = np.arange(256, dtype=np.uint8).view(np.dtype(kind.stored(0).dtype))
    return kind.stored(np.broadcast_to(along.reshape(-1, *[1] * (-1 - axis)), kind.shape))


@seeds(1, 30)
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "maximum", "minimum"])
def test_all_pairs_of_codes(name, seed):
    random = np.random.default_rng(seed)
    storage, scale = ("i8", "u8")[seed % 2], 0.3 if name == "multiply" else 0.08
    types = [random_type(random, shape, storage) for shape in ((256, 1), (256,))]
    types.append(random_type(random, (256, 256), storage, scale=scale))
    types = [kind.shaped(kind.shape, narrow=types[0].narrow) for kind in types]
    inputs = [every_code(types[0], -2), every_code(types[1], -1)]
    result = in_golden_and_rtl(pair_model(name, types, seed % 3 == 1), inputs)
    np.testing.assert_array_equal(result, expected_of_pair(name, types, *inputs))


@pytest.mark.parametrize(
    ("shapes", "axes", "code_axes"),
    [
        (((256, 1, 3), (256, 3), (256, 256, 3)), (2, 1, 2), (-3, -2)),
        (((2, 256, 1), (256,), (2, 256, 256)), (0, None, 0), (-2, -1)),
        (((256, 1, 1), (2, 256), (256, 2, 256)), (None, 0, 1), (-3, -1)),
    ],
)
def test_all_pairs_of_a_broadcast_add_in_each_channel(shapes, axes, code_axes):
    random = np.random.default_rng(len(shapes[1]))
    types = [
        random_type(random, shape, axis=axis).shaped(shape, narrow=None)
        for shape, axis in zip(shapes, axes, strict=True)
    ]
    inputs = list(map(every_code, types, code_axes))
    result = in_golden_and_rtl(pair_model("add", types, axes[0] is None), inputs)
    np.testing.assert_array_equal(result, expected_of_pair("add", types, *inputs))


@pytest.mark.parametrize("name", ["subtract", "multiply"])
@pytest.mark.parametrize(
    ("count", "config"), [(16, "base"), pytest.param(256, "small", marks=pytest.mark.long)]
)
def test_round_scales_whose_ties_float32_decides(name, count, config):
    types = [Coded((256, 1), 0.1, -3), Coded((count,), 0.1, 5), Coded((256, count), 0.2, -3)]
    model = pair_model(name, types)
    assert "passes; --match exact takes one" in api.compile_model(model).warnings[0]
    inputs = [every_code(types[0], -2), np.arange(-128, 128, 256 // count).astype(np.int8)]
    result = in_golden_and_rtl(model, inputs, config)
    np.testing.assert_array_equal(result, expected_of_pair(name, types, *inputs))


def test_chlo_broadcasts_an_operand_with_its_scales():
    random, program = np.random.default_rng(7), Program()
    types = [random_type(random, shape, axis=len(shape) - 1) for shape in ((5, 3), (3,), (5, 3))]
    types = [kind.shaped(kind.shape, narrow=None) for kind in types]
    inputs = [kind.random(random) for kind in types[:2]]
    total = program.op("chlo.broadcast_add", list(map(program.argument, types[:2])), types[2])
    result = in_golden_and_rtl(program.model(total), inputs)
    np.testing.assert_array_equal(result, expected_of_pair("add", types, *inputs))


@seeds(15)
def test_pairs_with_scales_along_any_axes(seed):
    """A broadcast operand stays on chip, and the other passes through it in tiles."""
    random = np.random.default_rng(seed)
    shape = random.integers(2, 7 if seed % 4 else 30, 3).tolist()
    shapes = [shape[random.integers(3) :], shape][:: random.choice([1, -1])]
    types = [
        random_type(random, own, axis=random.choice([None, 0, len(own) - 1])) for own in shapes
    ]
    types.append(random_type(random, shape, axis=random.choice([None, 1]), scale=0.1))
    if seed % 4 == 0:  # each index of every such axis is a kernel of its own
        types = [random_type(random, kind.shape, axis=len(kind.shape) - 1) for kind in types]
    name = ("add", "subtract", "multiply", "maximum", "minimum")[seed % 5]
    inputs = [kind.random(random) for kind in types[:2]]
    result = in_golden_and_rtl(pair_model(name, types, True), inputs, config_for(seed))
    np.testing.assert_array_equal(result, expected_of_pair(name, types, *inputs))


def max_window(program, value, start, kind, attributes):
    scalar = program.types[start]
    region = (
        f"({{ ^bb0(%a: {scalar}, %b: {scalar}): %c = stablehlo.maximum %a, %b : {scalar} "
        f"stablehlo.return %c : {scalar} }})"
    )
    return program.op("reduce_window", [value, start], kind, attributes, region)


@seeds(16)
def test_max_windows_of_any_rank(seed):
    random, rank = np.random.default_rng(seed), 1 + seed % 4
    kernel, strides = random.integers(1, [[4], [3]], (2, rank))
    kernel[-1] = 2
    factors, dilations = 1 + (random.random((2, rank)) < 0.2)
    margins = random.integers(-1, 3, (rank, 2)) * (random.random((rank, 2)) < 0.5)
    kind = random_type(random, ((kernel - 1) * dilations + random.integers(3, 5, rank)).tolist())
    codes, start = kind.random(random), kind.stored(random.choice([-128, 40]))
    taps = windows(spread_and_pad(codes, factors, margins, start), kernel, strides, dilations)
    expected = np.maximum(taps.max(tuple(range(-rank, 0))), start)
    attributes = (
        f"window_dimensions = {array(kernel)}, window_strides = {array(strides)}, "
        f"base_dilations = {array(factors)}, window_dilations = {array(dilations)}, "
        f"padding = {dense(margins)} : tensor<{rank}x2xi64>"
    )
    program, output = Program(), kind.shaped(expected.shape)
    value = program.argument(kind)
    if seed % 3:
        result = max_window(
            program, value, program.constant(start, kind.shaped(())), output, attributes
        )
    else:
        first = program.constant(kind.shaped(()).reals(start))
        pooled = max_window(
            program, program.dequantize(value), first, plain(output.shape), attributes
        )
        result = program.quantize(pooled, output)
    np.testing.assert_array_equal(
        in_golden_and_rtl(program.model(result), [codes], config_for(seed)), expected
    )


@seeds(8, 60)
def test_changes_of_type(seed):
    random, shape = np.random.default_rng(seed), (3, 256)
    storage = ("i8", "u8", "i32")[seed % 3]
    source = random_type(
        random, shape, storage, random.choice([0, None]), 1e-4 if storage == "i32" else 0.05
    )
    output = random_type(random, shape, random.choice(["i8", "u8"]), random.choice([0, None]))
    codes = (
        every_code(source, -1)
        if storage != "i32"
        else random.integers(-60000, 60000, shape, np.int32)
    )
    program = Program()
    value = program.argument(source)
    if seed % 4 == 1:
        value, expected = program.dequantize(value), output.quantize(source.reals(codes))
    else:
        expected = output.stored(output.requantized(codes, source))
    model = program.model(program.quantize(value, output))
    result = in_golden_and_rtl(model, [codes], config_for(seed), is_proved=storage != "i32")
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("bound_shape", [(), (4, 64)])
@pytest.mark.parametrize("are_constant", [True, False])
def test_a_clamp_between_bounds_of_other_types(bound_shape, are_constant):
    random, program, inputs = np.random.default_rng(1), Program(), []
    types = [random_type(random, shape) for shape in (bound_shape, (4, 64), bound_shape, (4, 64))]
    codes = [kind.random(random) for kind in types[:3]]
    codes[0], codes[2] = types[0].stored(codes[0] // 4 - 40), types[2].stored(codes[2] // 4 + 50)
    operands = list(
        map(operand, [program] * 3, [inputs] * 3, types, codes, (are_constant, False, are_constant))
    )
    lower, reals, upper = map(Coded.reals, types, codes)
    result = in_golden_and_rtl(program.model(program.op("clamp", operands, types[3])), inputs)
    np.testing.assert_array_equal(
        result, types[3].quantize(np.minimum(np.maximum(reals, lower), upper))
    )
    assert len(np.unique(result)) > 20


def test_moves_follow_a_quantized_axis():
    random, program = np.random.default_rng(2), Program()
    kind = random_type(random, (2, 3, 4), axis=1)
    codes, output = kind.random(random), random_type(random, (3, 5, 8))
    turned = program.op(
        "transpose",
        [program.argument(kind)],
        kind.shaped((3, 4, 2), axis=0),
        f"permutation = {array((1, 2, 0))}",
    )
    flat = program.op("reshape", [program.dequantize(turned)], plain((3, 8)))
    spread = program.op(
        "broadcast_in_dim", [flat], plain((3, 5, 8)), f"broadcast_dimensions = {array((0, 2))}"
    )
    reals = kind.reals(codes).transpose(1, 2, 0).reshape(3, 1, 8).repeat(5, 1)
    result = in_golden_and_rtl(program.model(program.quantize(spread, output)), [codes])
    np.testing.assert_array_equal(result, output.quantize(reals))


def test_float_padding_and_joining_take_the_type_that_follows():
    random, program = np.random.default_rng(3), Program()
    types = [random_type(random, shape) for shape in ((2, 3), (2, 2), (5, 4))]
    codes = [kind.random(random) for kind in types[:2]]
    reals = [program.dequantize(program.argument(kind)) for kind in types[:2]]
    joined = program.op("concatenate", reals, plain((2, 5)), "dimension = 1 : i64")
    edges = f"edge_padding_low = {array((1, -1))}, edge_padding_high = {array((0, 0))}, "
    edges += f"interior_padding = {array((2, 0))}"
    padded = program.op("pad", [joined, program.constant(1.3)], plain((5, 4)), edges)
    result = in_golden_and_rtl(program.model(program.quantize(padded, types[2])), codes)
    whole = np.concatenate(list(map(Coded.reals, types, codes)), 1)
    expected = spread_and_pad(whole, (3, 1), [(1, 0), (-1, 0)], np.float32(1.3))
    np.testing.assert_array_equal(result, types[2].quantize(expected))


def test_a_float_function_of_one_tensor_is_one_table():
    program, source, output = Program(), Coded((256,), 0.03, 5), Coded((256,), 0.02, -60)
    floats, codes = plain((256,)), every_code(source, -1)
    x, tenth = program.dequantize(program.argument(source)), program.constant(np.full(256, 0.1))
    direction = "comparison_direction = #stablehlo<comparison_direction GT>"
    is_above = program.op("compare", [x, tenth], plain((256,), "i1"), direction)
    branches = program.op("tanh", [x], floats), program.op("multiply", [x, tenth], floats)
    model = program.model(
        program.quantize(program.op("select", [is_above, *branches], floats), output)
    )
    reals = source.reals(codes)
    expected = np.where(reals > 0.1, np.tanh(reals.astype(np.float64)), reals * np.float32(0.1))
    np.testing.assert_array_equal(in_golden_and_rtl(model, [codes]), output.quantize(expected))
    assert len(model.graph.layers) == 1


def test_an_int32_add_between_two_changes_of_type_never_leaves_the_array():
    program, lhs, rhs = Program(), Coded((256,), 0.031, 7), Coded((256,), 0.017, -20)
    wide, output = Coded((256,), 0.004, 11, "i32"), Coded((256,), 0.07, 3)
    inputs = [every_code(lhs, -1), rhs.random(np.random.default_rng(4))]
    operands = [program.quantize(program.argument(kind), wide) for kind in (lhs, rhs)]
    model = program.model(program.quantize(program.op("add", operands, wide), output))
    sums = expected_of_pair("add", (lhs, rhs, wide), *inputs)
    expected = output.stored(output.requantized(sums, wide))
    np.testing.assert_array_equal(in_golden_and_rtl(model, inputs), expected)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "maximum"])
def test_int32_operands_run_on_the_host(name):
    random = np.random.default_rng(5)
    types = [random_type(random, (50,), "i32", scale=1e-3) for _ in range(3)]
    inputs = list(random.integers(-9000, 9000, (2, 50), np.int32))
    model = pair_model(name, types)
    np.testing.assert_array_equal(
        api.run_golden(model, inputs).outputs[0], expected_of_pair(name, types, *inputs)
    )
    result = api.simulate(api.compile_model(model), inputs)
    assert (result.host_ops, result.layers) == ([f"stablehlo.{name}"], [])
    np.testing.assert_array_equal(result.outputs[0], expected_of_pair(name, types, *inputs))


@pytest.mark.parametrize(("bias", "warnings"), [(1.5, 0), (1.4, 1)])
def test_a_float_bias_becomes_whole_steps_of_the_sums(bias, warnings):
    program, kind, floats = Program(), Coded((1, 1), 0.5), plain((1, 1))
    x = program.dequantize(program.argument(kind))
    total = program.op(
        "add", [program.op("dot", [x, x], floats), program.constant([[bias]])], floats
    )
    model = program.model(program.quantize(total, Coded((1, 1), 0.25)))
    assert in_golden_and_rtl(model, [np.array([[3]], np.int8)]).tolist() == [[9 + 6]]
    assert len(model.warnings) == warnings


def test_sums_and_a_bias_that_are_added_under_another_scale_are_rounded_apart():
    program, kind, sums = Program(), Coded((1, 1)), Coded((1, 1), 1.0, 0, "i32")
    x, bias = program.argument(kind), program.constant(np.array([[1]], np.int32), sums)
    total = program.op("add", [program.op("dot", [x, x], sums), bias], Coded((1, 1), 2.0, 0, "i32"))
    outputs = api.run_golden(program.model(total), np.array([[3]], np.int8)).outputs
    assert outputs[0].tolist() == [[4 + 0]]


def test_a_bitcast_keeps_the_bits():
    program, signed, unsigned = Program(), Coded((4,), 0.5, 1), Coded((4,), 2.0, 100, "u8")
    cast = program.op("bitcast_convert", [program.argument(signed)], unsigned)
    halved = program.quantize(cast, Coded((4,), 4.0))
    model = program.model(program.op("bitcast_convert", [halved], plain((4,), "i8")))
    result = in_golden_and_rtl(model, [np.array([-128, -2, 0, 126], np.int8)])
    assert result.tolist() == [14, 77, -50, 13]


@pytest.mark.parametrize("config", ["small", "base"])
def test_computed_weights_that_outgrow_the_weight_buffer(config):
    random, program = np.random.default_rng(6), Program()
    lhs, rhs, output = Coded((2, 9001), 0.01, 3), Coded((9001, 11), 0.01), Coded((2, 11), 1.0)
    inputs = [lhs.random(random), rhs.random(random)]
    model = program.model(program.op("dot", [program.argument(lhs), program.argument(rhs)], output))
    sums = (inputs[0] - lhs.zero_points) @ inputs[1]
    expected = output.stored(output.requantized(sums, Coded((2, 11), 0.01 * 0.01)))
    np.testing.assert_array_equal(in_golden_and_rtl(model, inputs, config), expected)
