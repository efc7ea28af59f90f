"""The types and ranks at which the runtimes run the operators that go to the host."""

from collections.abc import Iterator

from zeropoint.formats.tflite.node import Node
from zeropoint.model.match import Match

MICRO, LITERT = Match.TFLITE_MICRO, Match.LITERT
_REALS, _INT32, _INT64, _INT8, _UINT8 = "float32", "int32", "int64", "int8", "uint8"
_BOOL = "bool"

# The types of the first input, where they are not just float32.
_TYPES: dict[Match, dict[str, tuple[str, ...]]] = {
    MICRO: {
        **dict.fromkeys(("GELU", "POW", "RELU_N1_TO_1", "TOPK_V2"), ()),
        "EMBEDDING_LOOKUP": (_INT32,),
        **dict.fromkeys(("ADD", "DIV", "MUL"), (_REALS, _INT32)),
        **dict.fromkeys(("MAXIMUM", "MINIMUM"), (_REALS, _INT32, _INT64)),
        **dict.fromkeys(("ARG_MAX", "ARG_MIN", "GATHER", "GATHER_ND"), (_REALS, _INT8)),
        **dict.fromkeys(("L2_NORMALIZATION", "LOG_SOFTMAX"), (_REALS, _INT8)),
        "CAST": (_REALS, _INT8, _INT32, _BOOL),
    },
    LITERT: {
        **dict.fromkeys(("DIV", "FLOOR_DIV"), (_REALS, _INT32)),
        **dict.fromkeys(("ADD", "FLOOR_MOD", "MUL", "SUB"), (_REALS, _INT32, _INT64)),
        **dict.fromkeys(("MAXIMUM", "MINIMUM"), (_REALS, _INT32, _INT64)),
        **dict.fromkeys(("ARG_MAX", "ARG_MIN"), (_REALS, _INT8, _UINT8, _INT32)),
        **dict.fromkeys(("GATHER", "GATHER_ND"), (_REALS, _INT8, _UINT8, _INT32, _INT64)),
        "CAST": (_REALS, _INT8, _UINT8, _INT32, _INT64, _BOOL),
        "EMBEDDING_LOOKUP": (_INT32,),
        "TOPK_V2": (_REALS, _INT8, _UINT8, _INT32),
        **dict.fromkeys(("L2_NORMALIZATION", "LOG_SOFTMAX"), (_REALS, _INT8, _UINT8)),
    },
}
_INT64_IN_MICRO = ("MAXIMUM", "MINIMUM")
_MOST_AXES = 4  # for which every one of these kernels is known to broadcast and to index
_ANY_RANK = ("ARG_MAX", "ARG_MIN", "CAST", "GATHER", "TOPK_V2")


def host_limits(node: Node) -> Iterator[tuple[Match, str]]:
    kind, given, output = node.raw.type, node.input(0), node.outputs[0]
    tensors = [node.tensors.raw[i] for i in (*node.raw.inputs, *node.raw.outputs) if i != -1]
    for runtime, types in _TYPES.items():
        if given.dtype.name not in types.get(kind, (_REALS,)):
            yield runtime, f" on {given.dtype}"
        elif kind not in _ANY_RANK and any(len(tensor.shape) > _MOST_AXES for tensor in tensors):
            yield runtime, f" on more than {_MOST_AXES} axes"
    if kind not in _INT64_IN_MICRO and any(tensor.type == _INT64 for tensor in tensors):
        yield MICRO, " with int64"
    if kind == "CAST" and output.dtype.name == _UINT8:
        yield MICRO, " with a result of uint8"
    is_normalized = kind == "L2_NORMALIZATION" and not output.is_float
    if is_normalized and (output.scale, output.zero_point) != (1 / 128, output.limits[1] - 127):
        yield LITERT, " with another output than a scale of 1/128 around the middle code"
