"""Forms that leave TFLite Micro's or LiteRT's usual path: the bits, or why none are promised."""

from itertools import count

import numpy as np
import pytest

from support.graphs import chain, constant, dense, on_rtl, tensor
from zeropoint.compiler.compile import compile_model
from zeropoint.formats.load import parse_model
from zeropoint.formats.onnx.writer import write_onnx
from zeropoint.golden.network import infer
from zeropoint.model.match import Match
from zeropoint.regress.model_files.choices import Choices
from zeropoint.regress.model_files.judging import runtime_process
from zeropoint.regress.model_files.steps import Node, Value
from zeropoint.regress.model_files.tflite.writer import write
from zeropoint.runtimes.oracles import ModelRejected

MICRO, LITERT = Match.TFLITE_MICRO, Match.LITERT
RELU6 = {"fusedActivationFunction": 3}
STRIDES = {"strideH": 1, "strideW": 1}
_numbers = count()


def codes(shape, scale=1.0, zero_point=0, dtype=np.int8, data=None):
    data = None if data is None else np.full(shape, data, dtype)
    return Value(f"t{next(_numbers)}", shape, np.dtype(dtype), scale, zero_point, data=data)


def sizes(values, dtype=np.int32):
    return codes(np.shape(values), None, 0, dtype, values)


def file(operator, inputs, output, options=None, **attributes):
    node = Node(operator, inputs, [output], attributes, options)
    fed = [value for value in inputs if value and value.data is None]
    return parse_model(write([node], fed, [output], 3, Choices("")), "m.tflite")


def unary(operator, source, output=(), dtype=np.int8, options=None, **attributes):
    """`source` and `output` are a scale and a zero point."""
    ends = (codes((1, 4), *coding, dtype=dtype) for coding in (source, output or source))
    return file(operator, [next(ends)], next(ends), options, **attributes)


def leaky(alpha, output_scale=1.0):
    return unary("LEAKY_RELU", (1.0, 0), (output_scale, 0), options="LeakyReluOptions", alpha=alpha)


def mean(length, source, output):
    inputs = [codes((1, length), *source), sizes([1])]
    return file("MEAN", inputs, codes((1,), *output), "ReducerOptions")


def pool(operator, source, output, **options):
    options |= {"filterHeight": 1, "filterWidth": 2, "strideH": 1, "strideW": 1} | options
    ends = [codes((1, 1, 2, 1), *source)], codes((1, 1, 1, 1), *output)
    return file(operator, *ends, "Pool2DOptions", padding=1, **options)


def binary(operator, first, second, output, dtype=np.int8):
    inputs = [codes((1, 32), first), codes((1, 32), second)]
    return file(operator, inputs, codes((1, 32), output, 0, dtype), f"{operator.title()}Options")


def weighted(operator, weight=(1.0, 0), bias=(1.0, 0), output_scale=4.0, dtype=np.int8):
    shape, table, options = {
        "FULLY_CONNECTED": ((1, 1), "FullyConnectedOptions", {}),
        "CONV_2D": ((1, 1, 1, 1), "Conv2DOptions", STRIDES),
        "DEPTHWISE_CONV_2D": ((1,) * 4, "DepthwiseConv2DOptions", STRIDES | {"depthMultiplier": 1}),
    }[operator]
    inputs = [
        codes(shape, dtype=dtype),
        codes(shape, *weight, dtype, data=3),
        bias and codes((1,), *bias, np.int32, data=0),
    ]
    return file(operator, inputs, codes(shape, output_scale, 0, dtype), table, **options)


def moved(operator, shape, lists, result, dtype=np.int32, options=None, **attributes):
    inputs = [codes(shape, 1.0, 5), *(sizes(values, dtype) for values in lists)]
    return file(operator, inputs, codes(result, 1.0, 5), options, **attributes)


def softmax(length, scale, output_scale=1 / 256):
    ends = [codes((1, length), scale)], codes((1, length), output_scale, -128)
    return file("SOFTMAX", *ends, "SoftmaxOptions", beta=1.0)


def answers(model, match, *values):
    """Golden's output and the runtime's."""
    ends = zip(values, model.graph.inputs, strict=True)
    inputs = [np.resize(np.array(each, end.dtype), end.shape) for each, end in ends]
    (answer,) = runtime_process(match).run(model.source, [inputs], shows=False)
    return infer(model.graph, inputs, match).outputs[0].ravel(), answer.outputs[0].ravel()


BITS = {
    # 0.5 + 1 goes to 2; rounding first would give 0 + 1.
    "mean_adds_the_zero_point_first": (LITERT, lambda: mean(2, (1.0, 0), (1.0, 1)), [0, 1], [2]),
    # 6 / 0.8 is 7.5, and 7.5 + 1 would go to 8.
    "relu6_on_a_tie": (LITERT, lambda: unary("RELU6", (0.8, 1)), [99, 9, 8, -5], [9, 9, 8, 1]),
    "relu1_on_a_tie": (
        LITERT,
        lambda: unary("RELU_N1_TO_1", (0.4, 0)),
        [9, -9, 2, 0],
        [3, -3, 2, 0],
    ),
    "average_bound_on_a_tie": (
        LITERT,
        lambda: pool("AVERAGE_POOL_2D", (0.8, 1), (0.8, 1), **RELU6),
        [99],
        [9],
    ),
    "max_pool_bound_in_xnnpack": (
        LITERT,
        lambda: pool("MAX_POOL_2D", (0.8, 1), (0.8, 1), **RELU6),
        [99],
        [8],
    ),
    "max_pool_bound_with_a_long_stride": (
        LITERT,
        lambda: pool("MAX_POOL_2D", (0.8, 1), (0.8, 1), strideW=3, **RELU6),
        [99],
        [9],
    ),
    "average_ignores_scales": (
        LITERT,
        lambda: pool("AVERAGE_POOL_2D", (1.0, 7), (0.5, -9)),
        [10, 21],
        [16],
    ),
    "average_within_the_slack": (
        MICRO,
        lambda: pool("AVERAGE_POOL_2D", (0.1, 0), (0.1000001, 0)),
        [0, 1],
        [1],
    ),
    # -0.5 and -1.5 go up to 0 and -1, and are then negated.
    "negative_alpha": (MICRO, lambda: leaky(-0.5), [-1, -3, -4, 5], [0, 1, 2, 5]),
    "negative_alpha_built_in": (LITERT, lambda: leaky(-256.0, 512.0), [-1, -3], [0, 1, 0, 1]),
}


@pytest.mark.parametrize("name", BITS)
def test_a_form_with_a_rule_of_its_own_is_exact(name):
    match, make, values, wanted = BITS[name]
    model = make()
    assert compile_model(model, match=match).inexact == ()
    ours, theirs = answers(model, match, values)
    assert ours.tolist() == theirs.tolist() == wanted


def test_the_rtl_adds_a_means_zero_point_first():
    assert on_rtl(mean(2, (1.0, 0), (1.0, 1)).graph, [0, 1], match=LITERT).outputs[0] == 2


@pytest.mark.parametrize("seed", range(12))
def test_literts_mean_sums_raw_codes(seed):
    """At round ratios of scales, the error of its one float32 offset decides the ties."""
    random = np.random.default_rng(seed)
    length, zero_points = int(random.choice([3, 6, 7, 10])), random.integers(-60, 60, 2)
    inputs = [codes((2000, length), 0.03, int(zero_points[0])), sizes([1])]
    output = codes((2000,), 0.03 * random.choice([0.4, 2, 2 / 3]), int(zero_points[1]))
    model = file("MEAN", inputs, output, "ReducerOptions")
    np.testing.assert_array_equal(
        *answers(model, LITERT, random.integers(-128, 128, 2000 * length))
    )


@pytest.mark.parametrize(("dtype", "middle"), [(np.int8, 0), (np.uint8, 128)])
def test_the_rtl_follows_a_mean_whose_ties_go_both_ways(dtype, middle):
    sums = np.arange(-240, 240, 3)  # times 2.5 / 6, every fourth is a tie
    values = (sums[:, None] + np.arange(6)) // 6 + middle + 37
    inputs = [codes(values.shape, 0.03, middle + 37, dtype), sizes([1])]
    model = file(
        "MEAN", inputs, codes(sums.shape, 0.03 / 2.5, middle + 21, dtype), "ReducerOptions"
    )
    assert compile_model(model, match=LITERT).inexact == ()
    theirs = answers(model, LITERT, values)[1]
    is_tie, went_up = sums % 12 == 6, theirs.astype(int) - middle - 21 > sums * 2.5 / 6
    assert (
        set((theirs[is_tie] % 2).tolist()) == set(went_up[is_tie & (sums > 0)].tolist()) == {0, 1}
    )
    np.testing.assert_array_equal(on_rtl(model.graph, values, match=LITERT).outputs[0], theirs)


@pytest.mark.parametrize(("dtype", "middle"), [(np.int8, 0), (np.uint8, 128)])
def test_the_rtl_follows_a_mean_whose_float_errors_are_whole_codes(dtype, middle):
    """Keras's layer normalization takes the mean of centred values, whose scale is then tiny."""
    sums = np.arange(-3, 4)
    values = (sums[:, None] + np.arange(16)) // 16 + middle + 11
    inputs = [codes(values.shape, 0.03411248326301575, middle + 11, dtype), sizes([1])]
    output = codes(sums.shape, 8.339842594295988e-09, middle - 3, dtype)
    model = file("MEAN", inputs, output, "ReducerOptions")
    assert compile_model(model, match=LITERT).inexact == ()
    theirs = answers(model, LITERT, values)[1]
    np.testing.assert_array_equal(on_rtl(model.graph, values, match=LITERT).outputs[0], theirs)


@pytest.mark.parametrize("match", [MICRO, LITERT])
def test_a_reversal_into_another_scale_copies_the_codes(match):
    """TensorFlow's converter writes that in a bidirectional layer."""
    inputs = [codes((1, 3), 0.5, 4), sizes([1])]
    model = file("REVERSE_V2", inputs, codes((1, 3), 0.3, -9), "ReverseV2Options")
    assert [each.tolist() for each in answers(model, match, [1, 2, 3])] == [[3, 2, 1]] * 2


def cast(scale):
    return file("QUANTIZE", [codes((1, 256))], codes((1, 256), scale, 128, np.uint8))


@pytest.mark.parametrize(
    ("make", "bound"),
    [
        (lambda: cast(4.0), 1),
        (lambda: weighted("FULLY_CONNECTED", weight=(1.0, 2)), 1),
        (lambda: binary("ADD", 330.0, 1.0, 1.0), None),
        (lambda: binary("MUL", 20.0, 20.0, 1.0), None),
    ],
    ids=["cast", "weight_zero_point", "add", "multiply"],
)
def test_a_built_in_kernel_of_litert_keeps_its_stated_bound(make, bound):
    model = make()
    (entry,) = compile_model(model, match=LITERT).inexact
    assert "XNNPACK declines" in entry.reason
    assert entry.max_codes == bound
    ours, theirs = answers(model, LITERT, *[range(-128, 128)] * len(model.graph.inputs))
    assert bound is None or np.abs(ours.astype(int) - theirs).max() <= bound


# The runtime that fails, the model, a word of the reason, and the --match that it names.
UNABLE = {
    "uint8": (MICRO, lambda: weighted("CONV_2D", dtype=np.uint8), "uint8", LITERT),
    "relu1": (MICRO, lambda: unary("RELU_N1_TO_1", (0.1, 0)), "no such kernel", LITERT),
    "pool_rescales": (MICRO, lambda: pool("AVERAGE_POOL_2D", (1.0, 0), (2.0, 0)), "two", LITERT),
    "softmax_scale": (MICRO, lambda: softmax(4, 0.1, 1.0005 / 256), "1/256", LITERT),
    "softmax_sum": (MICRO, lambda: softmax(600, 1e-4), "512", LITERT),
    "bias_scale": (MICRO, lambda: weighted("FULLY_CONNECTED", bias=(2.0, 0)), "bias", Match.EXACT),
    "axes_from_the_end": (
        MICRO,
        lambda: moved("TRANSPOSE", (2, 3), [[-1, -2]], (3, 2)),
        "from the end",
        LITERT,
    ),
    "six_axes": (
        MICRO,
        lambda: moved("PAD", (1,) * 6, [[[0, 1]] * 6], (2,) * 6),
        "5 axes",
        LITERT,
    ),
    "int64": (
        LITERT,
        lambda: moved("MEAN", (2, 3), [[1]], (2,), np.int64, "ReducerOptions"),
        "int64",
        Match.EXACT,
    ),
    "no_bias": (LITERT, lambda: weighted("CONV_2D", bias=None), "without a bias", MICRO),
    "bias_left_out": (MICRO, lambda: weighted("DEPTHWISE_CONV_2D", bias=None), "-1", Match.EXACT),
    "bias_zero_point": (LITERT, lambda: weighted("CONV_2D", bias=(1.0, 3)), "zero point", MICRO),
    "multiplier": (LITERT, lambda: weighted("CONV_2D", output_scale=2**-8), "256", MICRO),
    "mixed_types": (LITERT, lambda: binary("MUL", 1.0, 1.0, 1.0, np.uint8), "mix", Match.EXACT),
    "hard_swish": (LITERT, lambda: unary("HARD_SWISH", (1.0, 0), (2**-7, 0)), "128", Match.EXACT),
}


@pytest.mark.parametrize("name", UNABLE)
def test_a_model_that_the_runtime_cannot_run_names_a_match_that_can(name):
    match, make, word, able = UNABLE[name]
    model = make()
    (entry,) = compile_model(model, match=match).inexact
    assert entry.max_codes is None
    assert word in entry.reason
    assert f"--match {able}" in entry.reason
    zeros = [[0]] * len(model.graph.inputs)
    with pytest.raises(ModelRejected):
        answers(model, match, *zeros)
    assert compile_model(model, match=able).inexact == ()
    if able != Match.EXACT:
        np.testing.assert_array_equal(*answers(model, able, *zeros))


def test_padding_that_tflite_micro_never_sets_has_no_promise():
    padded = moved("SPACE_TO_BATCH_ND", (1, 3, 1), [[2], [[0, 1]]], (2, 2, 1))
    (entry,) = compile_model(padded, match=MICRO).inexact
    assert "leaves unset (--match litert can)" in entry.reason
    whole = moved("SPACE_TO_BATCH_ND", (1, 4, 1), [[2], [[0, 0]]], (2, 2, 1))
    assert compile_model(whole, match=MICRO).inexact == ()


@pytest.mark.parametrize("match", [MICRO, LITERT])
def test_an_onnx_file_is_not_exact_under_a_tflite_match(match):
    source = write_onnx(chain(dense(tensor((1, 1)), constant([[1]]))), fused=False)
    (entry,) = compile_model(parse_model(source, "m.onnx"), match=match).inexact
    assert "cannot run a .onnx file (--match onnxruntime can)" in entry.reason
