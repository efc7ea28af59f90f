"""The TFLite importer, on forms that converters write and the random networks do not."""

import numpy as np
import pytest

from support.graphs import constant, on_rtl, random_codes, tensor
from zeropoint.errors import InputError
from zeropoint.formats.load import import_file, parse_model
from zeropoint.formats.tflite.file_builder import TfliteFile
from zeropoint.model.match import Match
from zeropoint.model.tensor import Tensor
from zeropoint.runtimes.oracles import run_runtime


def sizes(values):
    return constant(values, None, 0, np.int32)


def computed_sizes(*shape):
    return Tensor("sizes", shape, np.dtype(np.int32))


def assert_runs_like_the_runtime(file, inputs, outputs, runtime="tflite-micro"):
    source = file.finish(inputs, outputs)
    values = [random_codes(t.shape, seed=n) for n, t in enumerate(inputs)]
    graph = parse_model(source, "m.tflite").graph
    (answer,) = run_runtime(runtime, source, [values])
    for ours, theirs in zip(
        on_rtl(graph, *values, match=Match(runtime)).outputs, answer.outputs, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
    return graph


def test_the_shape_arithmetic_before_a_keras_flatten_is_folded():
    x, flat, y = tensor((1, 2, 3, 4)), tensor((1, 24)), tensor((1, 24), 2.0)
    shape, batch, packed = computed_sizes(4), computed_sizes(), computed_sizes(2)
    file = TfliteFile()
    file.add("SHAPE", [x], [shape], "ShapeOptions", OutType=2)
    file.add(
        "STRIDED_SLICE",
        [shape, sizes([0]), sizes([1]), sizes([1])],
        [batch],
        "StridedSliceOptions",
        ShrinkAxisMask=1,
    )
    file.add("PACK", [batch, sizes(24)], [packed], "PackOptions", ValuesCount=2)
    file.add("RESHAPE", [x, packed], [flat])
    file.add("RELU", [flat], [y])
    graph = assert_runs_like_the_runtime(file, [x], [y])
    assert [operator.origin.type for operator in graph.operators] == ["RESHAPE", "RELU"]


def test_split_unpack_and_pack():
    x, file = tensor((2, 6, 5)), TfliteFile()
    halves, uneven = [tensor((2, 3, 5)), tensor((2, 3, 5))], [tensor((2, 6, 1)), tensor((2, 6, 4))]
    planes, packed = [tensor((6, 5)), tensor((6, 5))], tensor((6, 2, 5))
    file.add("SPLIT", [sizes(1), x], halves, "SplitOptions", NumSplits=2)
    file.add("SPLIT_V", [x, sizes([1, -1]), sizes(-1)], uneven, "SplitVOptions", NumSplits=2)
    file.add("UNPACK", [x], planes, "UnpackOptions", Num=2, Axis=0)
    file.add("PACK", planes[::-1], [packed], "PackOptions", ValuesCount=2, Axis=1)
    assert_runs_like_the_runtime(file, [x], [*halves, *uneven, packed])


@pytest.mark.parametrize(
    ("bounds", "masks", "shape"),
    [
        (([0, -4, 1], [1, -1, 99], [1, 1, 2]), {}, (1, 3, 2)),
        (([1, 2, 3], [0, 0, 0], [1, -1, 1]), {"BeginMask": 2, "EndMask": 7}, (1, 6, 2)),
        (([0, -1, 0], [2, 0, 5], [1, 1, 1]), {"ShrinkAxisMask": 2}, (2, 5)),
        (([0, 1], [0, 3], [1, 1]), {"EllipsisMask": 1}, (2, 6, 2)),
        (([0, 1], [0, 2], [1, 1]), {"NewAxisMask": 1}, (1, 1, 6, 5)),
    ],
)
def test_strided_slice_masks(bounds, masks, shape):
    x, y, file = tensor((2, 6, 5)), tensor(shape), TfliteFile()
    file.add("STRIDED_SLICE", [x, *map(sizes, bounds)], [y], "StridedSliceOptions", **masks)
    assert_runs_like_the_runtime(file, [x], [y], "litert")


def test_slice_and_a_1d_convolution_between_expand_dims_and_squeeze():
    x, cut, image = tensor((1, 20, 3)), tensor((1, 17, 3)), tensor((1, 1, 17, 3))
    sums, y, file = tensor((1, 1, 13, 4), 300), tensor((1, 13, 4), 300), TfliteFile()
    file.add("SLICE", [x, sizes([0, 3, 0]), sizes([1, -1, 3])], [cut])
    file.add("EXPAND_DIMS", [cut, sizes(1)], [image])
    inputs = [image, constant(random_codes((4, 1, 3, 3))), constant([0] * 4, 1.0, 0, np.int32)]
    file.add(
        "CONV_2D",
        inputs,
        [sums],
        "Conv2DOptions",
        Padding=1,
        StrideH=1,
        StrideW=1,
        DilationWFactor=2,
    )
    file.add("RESHAPE", [sums, sizes(y.shape)], [y])
    assert len(assert_runs_like_the_runtime(file, [x], [y]).layers) == 2


def test_an_opcode_that_is_only_in_the_newer_field_is_read(monkeypatch):
    monkeypatch.setattr("zeropoint.formats.tflite.serializer._LAST_OLD_OPCODE", 0)
    x, y, file = tensor((2,)), tensor((3,)), TfliteFile()
    file.add("PAD", [x, sizes([[1, 0]])], [y])
    (operator,) = parse_model(file.finish([x], [y]), "m.tflite").graph.operators
    assert operator.origin.type == "PAD"


def test_every_unsupported_operator_is_listed_with_its_reason():
    a, b, c, d = (
        tensor((4,)),
        tensor((4,), name="rooted"),
        tensor((4,), 2.0),
        tensor((4,), 1, 0, np.int16),
    )
    file = TfliteFile()
    file.add("SIGN", [a], [b])
    file.add("TRANSPOSE", [b, sizes([0])], [c])
    file.add("QUANTIZE", [c], [d])
    source = file.finish([a], [d])
    reasons = [(r.origin.type, r.reason) for r in import_file(source, "m").quantized[0].refusals]
    assert [kind for kind, _ in reasons] == ["SIGN", "TRANSPOSE", "QUANTIZE"]
    assert "differ in type, scale or zero point" in reasons[1][1]
    assert "int16" in reasons[2][1]
    with pytest.raises(
        InputError, match=r'm: operator 0 \(SIGN, "rooted"\) is not supported.*2 more'
    ):
        parse_model(source, "m")


def test_arithmetic_after_a_softmax_goes_back_to_the_core():
    x, probabilities, y, file = (
        tensor((1, 4)),
        tensor((1, 4), 1 / 256, -128),
        tensor((1, 4)),
        TfliteFile(),
    )
    file.add("RELU6", [x], [logits := tensor((1, 4))])
    file.add("SOFTMAX", [logits], [probabilities], "SoftmaxOptions", Beta=1.0)
    file.add("RELU", [probabilities], [y])
    graph = parse_model(file.finish([x], [y]), "m").graph
    assert [layer.operator.origin.type for layer in graph.layers] == ["RELU6", "RELU"]
    assert graph.host_op_types == ["SOFTMAX"]


def test_a_huge_tensor_is_refused_before_it_is_allocated():
    x, y, file = tensor((1, 4)), tensor((1, 4)), TfliteFile()
    object.__setattr__(x, "shape", (2**20, 2**20))
    file.add("RELU", [x], [y])
    with pytest.raises(InputError, match="the limit is 64 MiB"):
        parse_model(file.finish([x], [y]), "m")


def test_a_dilated_convolution_as_keras_writes_it_for_a_free_batch():
    """The file gives 1 for every batch, also where SPACE_TO_BATCH_ND has made it 6."""
    x, spread, sums = (
        tensor((1, 7, 8, 3), 1, 5),
        tensor((1, 6, 4, 3), 1, 5),
        tensor((1, 4, 2, 4), 400),
    )
    y, file = tensor((1, 7, 5, 4), 400), TfliteFile(free_batch=True)
    file.add("SPACE_TO_BATCH_ND", [x, sizes([2, 3]), sizes([[2, 3], [1, 3]])], [spread])
    inputs = [spread, constant(random_codes((4, 3, 3, 3))), constant([0] * 4, 1.0, 0, np.int32)]
    file.add("CONV_2D", inputs, [sums], "Conv2DOptions", Padding=1, StrideH=1, StrideW=1)
    file.add("BATCH_TO_SPACE_ND", [sums, sizes([2, 3]), sizes([[0, 1], [1, 0]])], [y])
    assert_runs_like_the_runtime(file, [x], [y], "litert")


def test_dynamic_shapes_are_worked_out_and_so_are_stale_ones():
    def dense_on_the_last_axis(file):
        x, rows, sums, y = (
            tensor((1, 7, 9)),
            tensor((1, 1)),
            tensor((1, 5), 300),
            tensor((1, 7, 5), 300),
        )
        file.add("RESHAPE", [x, sizes([-1, 9])], [rows])
        file.add(
            "FULLY_CONNECTED",
            [rows, constant(random_codes((5, 9))), None],
            [sums],
            "FullyConnectedOptions",
        )
        file.add("RESHAPE", [sums, sizes([1, 7, 5])], [y])
        return file, [x], [y]

    assert_runs_like_the_runtime(*dense_on_the_last_axis(TfliteFile(free_batch=True)), "litert")
    stale = assert_runs_like_the_runtime(*dense_on_the_last_axis(TfliteFile()), "litert")
    assert stale.operators[0].output.shape == (7, 9)


@pytest.mark.parametrize(("axes", "shape"), [([1, 2], (2, 5)), ([-1, 1], (2, 1, 4, 1))])
def test_a_global_max_pool(axes, shape):
    x, y, file = tensor((2, 3, 4, 5)), tensor(shape), TfliteFile()
    file.add("REDUCE_MAX", [x, sizes(axes)], [y], "ReducerOptions", KeepDims=len(shape) == 4)
    assert_runs_like_the_runtime(file, [x], [y])
