"""The limits of the runtimes' kernels that show in a file, and no longer in the graph.

Each function yields the runtimes that cannot run an operator, and the form that stops them.
The conditions on types and scales are with the rules, in `golden/rules`.
"""

from collections.abc import Iterator

from zeropoint.formats.tflite.flatbuffer import RawTensor
from zeropoint.formats.tflite.node import RUNTIMES, Node
from zeropoint.model.match import Match

MICRO, LITERT = Match.TFLITE_MICRO, Match.LITERT
Limits = Iterator[tuple[Match, str]]

_NAMES = {MICRO: "TFLite Micro", LITERT: "LiteRT"}
_USUAL_AXES = 6
_MOST_AXES = {
    MICRO: {
        **dict.fromkeys(("STRIDED_SLICE", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), 4),
        **dict.fromkeys(("PAD", "PADV2", "SLICE", "TRANSPOSE"), 5),
    },
    LITERT: {"SPACE_TO_BATCH_ND": 4, "BATCH_TO_SPACE_ND": 4, "PADV2": 5},
}
_READ_INT64_LISTS = {
    MICRO: {"RESHAPE", "SLICE", "SPLIT_V"},
    LITERT: {"EXPAND_DIMS", "PAD", "PADV2", "SLICE", "SPLIT_V"},
}
_HAVE_LISTS = {
    *("BATCH_TO_SPACE_ND", "EXPAND_DIMS", "MEAN", "PAD", "PADV2", "REDUCE_MAX", "RESHAPE"),
    "REDUCE_MIN",
    *("SLICE", "SPACE_TO_BATCH_ND", "SPLIT", "SPLIT_V", "STRIDED_SLICE", "SUM", "TRANSPOSE"),
}
_NOT_IN_MICRO = {"DENSIFY", "TILE", "REDUCE_PROD", "RELU_N1_TO_1", "SELECT"}
_NOT_ON_SIZES_IN_MICRO = {"FLOOR_DIV", "GATHER"}


def flag_kernel_limits(node: Node) -> None:
    if not _tensors(node):  # CALL_ONCE
        return
    checks = (
        _axes,
        _lists,
        _missing_kernels,
        _biases,
        _options,
        _sparse_weights,
        _four_bit_weights,
        _padding,
    )
    flag_limits(node, (limit for check in checks for limit in check(node)))


def flag_limits(node: Node, found: Limits) -> None:
    limits = list(found)
    able = [runtime for runtime in RUNTIMES if all(runtime != unable for unable, _ in limits)]
    remedy = f"--match {able[0]} can" if able else f"--match {Match.EXACT} needs no runtime"
    for runtime, form in limits:
        node.flag(f"{_NAMES[runtime]} cannot be relied on to run it{form} ({remedy})", runtime)


def _tensors(node: Node) -> list[RawTensor]:
    """The inputs that are there, and then the outputs."""
    return [node.tensors.raw[i] for i in (*node.raw.inputs, *node.raw.outputs) if i != -1]


def _axes(node: Node) -> Limits:
    rank = max(len(tensor.shape) for tensor in _tensors(node))
    for runtime in RUNTIMES:
        if rank > (most := _MOST_AXES[runtime].get(node.raw.type, _USUAL_AXES)):
            yield runtime, f" on more than {most} axes"


def _lists(node: Node) -> Limits:
    kind = node.raw.type
    if kind in _HAVE_LISTS and any(tensor.type == "int64" for tensor in _tensors(node)):
        unable = (runtime for runtime in RUNTIMES if kind not in _READ_INT64_LISTS[runtime])
        yield from ((runtime, " with int64 axes or sizes") for runtime in unable)
    if kind == "TRANSPOSE" and min(node.integers(1)) < 0:
        yield MICRO, " with axes that count from the end"


def _missing_kernels(node: Node) -> Limits:
    kind, result = node.raw.type, _tensors(node)[-1].type
    if kind == "ADD_N":
        yield LITERT, " on codes"
    if kind == "ZEROS_LIKE" and result not in ("float32", "int32", "int64"):
        yield LITERT, f" on {result}"
    if kind in ("EMBEDDING_LOOKUP", "FILL", "ZEROS_LIKE") and result == "uint8":
        yield from ((runtime, " on uint8") for runtime in (RUNTIMES if kind == "FILL" else [MICRO]))
    if kind == "SELECT_V2" and result not in ("int8", "int16", "float32"):
        yield MICRO, f" on {result}"
    if kind == "FILL" and not _tensors(node)[0].content.size:
        yield MICRO, " with sizes that are computed"
    if kind in _NOT_IN_MICRO:
        yield MICRO, ", having no such kernel"
    elif (kind, result) == ("SHAPE", "int64") or (
        kind in _NOT_ON_SIZES_IN_MICRO and result in ("int32", "int64")
    ):
        yield MICRO, f" with a result of {result}"


def _biases(node: Node) -> Limits:
    kind, inputs = node.raw.type, node.raw.inputs
    if kind not in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
        return
    if node.output.is_float:
        return
    if bias := node.optional_input(2):
        if bias.quantization is None:
            unable = RUNTIMES if kind == "FULLY_CONNECTED" else (LITERT,)
            yield from ((runtime, " with a bias that has no scale") for runtime in unable)
        elif len(bias.shape) != 1 and kind != "FULLY_CONNECTED":
            yield LITERT, " with a bias that is no list"
    elif kind != "FULLY_CONNECTED":
        yield LITERT, " without a bias"
        if kind == "DEPTHWISE_CONV_2D" and len(inputs) > 2:
            yield MICRO, " with -1 in place of a bias"


def _options(node: Node) -> Limits:
    kind, options = node.raw.type, node.raw.options
    if kind == "STRIDED_SLICE" and (options.get("NewAxisMask") or options.get("EllipsisMask")):
        yield MICRO, " with a new axis or an ellipsis"
    if kind == "MIRROR_PAD" and not options:
        yield from ((runtime, " without its options") for runtime in RUNTIMES)
    if kind == "CONCATENATION" and len(node.raw.inputs) > 10:
        yield MICRO, " on more than 10 inputs"
    if kind == "EXPAND_DIMS":
        source, output = node.input(0).quantization, node.output.quantization
        if source and not (output and source.equals(output)):
            yield LITERT, " between two scales or zero points"


def _sparse_weights(node: Node) -> Limits:
    if node.raw.type == "DENSIFY" and node.output.dtype.name not in ("int8", "float32"):
        yield LITERT, f" on {node.output.dtype}"
    dense = [n for n, index in enumerate(node.raw.inputs) if index in node.tensors.densified]
    if dense and (node.raw.type, dense) != ("CONV_2D", [1]):
        yield LITERT, " on the result of a DENSIFY"
    if node.raw.type == "FULLY_CONNECTED" and (sparsity := _tensors(node)[1].sparsity):
        yield MICRO, " with sparse weights"
        weights = node.input(1)
        if not (sparsity.has_rows_of_16 and weights.is_signed) or weights.codes.zero_points.any():
            yield LITERT, " with other sparse weights than symmetric int8 in blocks of 1x16"


def _four_bit_weights(node: Node) -> Limits:
    if node.raw.type == "FULLY_CONNECTED" and (weights := node.input(1)).had_4_bits:
        if weights.codes.axis is not None:
            yield MICRO, " with int4 weights that have a scale for each channel"
        if weights.codes.zero_points.any():
            yield LITERT, " with int4 weights that have a zero point"


def _padding(node: Node) -> Limits:
    """Its kernel pads with a value that nothing sets, so not even 0 is certain."""
    if node.raw.type == "SPACE_TO_BATCH_ND" and any(node.integers(2)):
        yield MICRO, " with padding, which it leaves unset"
