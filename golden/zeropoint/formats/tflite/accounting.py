"""The parts of a .tflite file that no converter reads: each is harmless, flagged or refused."""

from collections.abc import Set

from zeropoint.errors import quoted
from zeropoint.formats.notes import WHOLE_FILE, Notes
from zeropoint.formats.tflite.flatbuffer import RawModel, RawTensor
from zeropoint.formats.tflite.node import RUNTIMES, Node
from zeropoint.model.match import Match

_HARMLESS_OPTIONS = {
    "AsymmetricQuantizeInputs",  # only for a float input, which is refused
    "PotScaleInt16",  # only for int16, likewise
    *("InDataType", "OutDataType", "OutType"),  # the runtimes go by the tensors' types
}
_READ_SPARSE = {("DENSIFY", 0), ("FULLY_CONNECTED", 1)}  # by position
_READ_INT4 = {(kind, 1) for kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")}
# An operator's options table bears its name, except for these.
_SHARED_TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), "Pool2D"),
    "L2_NORMALIZATION": "L2Norm",
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), "MaximumMinimum"),
    **dict.fromkeys(("MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"), "Reducer"),
}
# The last version of each operator that both LiteRT 2.3 and 2.4 load, where that is not 1.
_LAST_VERSIONS = {
    name: version
    for version, names in {
        2: "COS DEPTH_TO_SPACE DIV EXP FLOOR_MOD GREATER L2_NORMALIZATION LEAKY_RELU LESS_EQUAL "
        "LOG LOG_SOFTMAX REDUCE_PROD SELECT_V2 SIN SPACE_TO_DEPTH SQRT SQUARED_DIFFERENCE SQUEEZE "
        "SUM",
        3: "ARG_MAX ARG_MIN AVERAGE_POOL_2D FLOOR_DIV GELU GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D "
        "MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN RELU RELU6 RSQRT SPLIT_V TANH TILE TOPK_V2",
        4: "BATCH_MATMUL BATCH_TO_SPACE_ND BROADCAST_TO MAXIMUM MINIMUM NOT_EQUAL RESIZE_BILINEAR "
        "RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT SOFTMAX SPACE_TO_BATCH_ND SVDF "
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        5: "ABS EMBEDDING_LOOKUP EQUAL FILL PACK SPLIT SUB TRANSPOSE_CONV",
        6: "ADD GATHER_ND PAD PADV2 QUANTIZE UNPACK",
        7: "CONCATENATION DEPTHWISE_CONV_2D",
        8: "CONV_2D GATHER MUL SLICE STRIDED_SLICE",
        9: "CAST DEQUANTIZE TRANSPOSE",
        14: "FULLY_CONNECTED",
    }.items()
    for name in names.split()
}
_FIRST_VERSIONS = {"BROADCAST_TO": 2}


def account_for_operator(node: Node) -> None:
    """Called after the converter, which has marked the options and inputs that it read."""
    raw = node.raw
    for field in raw.unknown_fields:
        node.refuse(f"it has {field}, which zeropoint does not know")
    table = _SHARED_TABLES.get(raw.type, raw.type).replace("_", "")
    if raw.given_options and raw.options_table.lower() != f"{table}options".lower():
        node.refuse(f"it has the options of another operator ({raw.options_table})")
    for name in raw.given_options:
        if name not in node.read_options and name not in _HARMLESS_OPTIONS:
            node.refuse(f"its option {name} is {raw.options[name]}, which zeropoint does not apply")
    for position, index in enumerate(raw.inputs):
        if index == -1:
            continue
        tensor, place = node.tensors.raw[index], (raw.type, position)
        if position not in node.read_inputs:
            node.refuse(f"it has an input {position}, which zeropoint does not know")
        elif tensor.sparsity and place not in _READ_SPARSE:
            node.refuse(f"its input {position} is stored sparse, and needs a DENSIFY before it")
        elif tensor.type == "int4" and place not in _READ_INT4:
            node.refuse(f"its input {position} is int4, which only a layer's weights may be")
    if raw.has_custom_options:
        node.flag("it has custom_options, so TFLite Micro cannot run it", Match.TFLITE_MICRO)
    if not _FIRST_VERSIONS.get(raw.type, 1) <= raw.version <= _LAST_VERSIONS.get(raw.type, 1):
        node.flag(f"it has version {raw.version}, which LiteRT is not known to run", Match.LITERT)
    for index in (*raw.inputs, *raw.outputs):
        if index != -1 and index not in node.states:
            _account_for_tensor(node, node.tensors.raw[index])


def _account_for_tensor(node: Node, raw: RawTensor) -> None:
    label = f"tensor {quoted(raw.name)}"
    for field in raw.unknown_fields:
        node.refuse(f"{label} has {field}, which zeropoint does not know")
    if raw.is_variable and raw.content.size:
        node.refuse(f"{label} is marked is_variable, so the runtimes do not use its stored values")
    elif raw.is_variable:
        node.flag(f"{label} is marked is_variable, so a runtime keeps it as state", *RUNTIMES)
    if raw.scales.size and not raw.zero_points.size:
        node.flag(f"{label} has a scale and no zero_point, which the runtimes need", *RUNTIMES)
    if raw.scales.size and raw.shape and not 0 <= raw.axis < len(raw.shape):
        reason = f"{label} has quantized_dimension {raw.axis}, so LiteRT cannot run the model"
        node.flag(reason, Match.LITERT)


def account_for_file(raw: RawModel, notes: Notes, called: Set[int]) -> None:
    """`called` has the numbers of the other subgraphs that subgraph 0 makes use of."""
    for field in raw.unknown_fields:
        notes.refuse(WHOLE_FILE, f"it has {field}, which zeropoint does not know")
    for key, subgraph in raw.signatures:
        if subgraph:
            reason = f"its signature {quoted(key)} is subgraph {subgraph}, and only subgraph 0 runs"
            notes.flag(None, reason)
    if len(raw.other_subgraphs) > len(called) and not any(
        subgraph for _, subgraph in raw.signatures
    ):
        count = 1 + len(raw.other_subgraphs)
        notes.flag(None, f"it has {count} subgraphs, and only subgraph 0 runs")
    if raw.has_buffers_by_offset:
        notes.warnings.append(
            "its buffers lie behind the flatbuffer, where TFLite Micro does not look; "
            "the result is that of the same model with its buffers inside"
        )
