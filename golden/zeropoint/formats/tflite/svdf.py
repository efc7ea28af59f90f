"""SVDF: the core's products of the input, and the host's filter over their history."""

from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.formats.tflite.node import RUNTIMES, Node
from zeropoint.model.code_operators import RowProducts
from zeropoint.model.match import Match
from zeropoint.model.movement import Concatenate, Slice, along_axis
from zeropoint.model.operators import RELU, SUMS, Dense, Operator, as_sums
from zeropoint.model.state import Variable
from zeropoint.model.tensor import Tensor, code_range, require

SVDF = "SVDF"
_BIAS_SLACK = 1e-5


def _as_codes(tensor: Tensor) -> Tensor:
    coding = tensor.quantization
    require(
        coding and tensor.dtype in (np.int8, np.int16), f"{tensor.label} is no int8 or int16 codes"
    )
    assert coding is not None
    limits = None if tensor.dtype == np.int8 else code_range(tensor.dtype)
    return replace(tensor, quantization=replace(coding, limits=limits))


def _ratio(node: Node, first: Tensor, second: Tensor, output: Tensor, terms: int) -> float:
    """The kernels shift a sum of that many terms to the left within 32 bits."""
    ratio = first.scale * second.scale / output.scale
    largest = terms * 2.0 ** (8 * (first.dtype.itemsize + second.dtype.itemsize))
    if ratio >= 1 and largest * ratio >= 2**31:
        node.flag("the runtimes' fixed point can overflow at its scales", *RUNTIMES)
    return ratio


def convert_svdf(node: Node) -> tuple[list[Operator], list[Variable]]:
    source, features, bias = node.input(0), node.input(1), node.optional_input(3)
    times, state, rank = _as_codes(node.input(2)), _as_codes(node.state(4)), node.option("Rank")
    require(
        source.dtype == features.dtype == node.output.dtype == np.int8, "it is not on int8 codes"
    )
    require(times.dtype == state.dtype, "its time weights and its state differ in type")
    require(len(source.shape) == len(features.shape) == len(times.shape) == 2, "it needs matrices")
    require(not (features.zero_point or times.zero_point), "its weights have a zero point")
    batch, (filters, memory) = source.shape[0], times.shape
    require(
        rank > 0 and filters % rank == 0, f"its rank of {rank} does not divide {filters} filters"
    )
    require(state.size == batch * filters * memory, "its state does not fit its weights")
    units, name = filters // rank, node.origin.name
    biases = bias.constant.ravel() if bias else np.zeros(units, np.int32)
    require((biases.dtype, biases.size) == (np.int32, units), f"its bias is not {units} of int32")
    # The integer kernels apply no activation, and LiteRT's insists on ReLU.
    if node.activation != RELU or state.dtype != np.int16 or state.zero_point:
        node.flag(
            "LiteRT runs it only with a ReLU and an int16 state with zero point 0", Match.LITERT
        )
    if bias is None:
        node.flag("TFLite Micro crashes without its bias", Match.TFLITE_MICRO)
    elif abs((bias.quantization or SUMS).scales[0] - state.scale * times.scale) >= _BIAS_SLACK:
        reason = "TFLite Micro needs its bias to have the state's scale times the time weights'"
        node.flag(reason, Match.TFLITE_MICRO)
    if state.zero_point:
        reason = "its state has a zero point, with which some releases of TFLite Micro wrap it"
        node.flag(reason, Match.TFLITE_MICRO)
    operators: list[Operator] = []

    def add(kind: type[Operator], given: Tensor, result: Tensor, **fields: Any) -> Tensor:
        operators.append(kind(origin=node.origin, input=given, output=result, **fields))
        return result

    def history(role: str, length: int) -> Tensor:
        return replace(state, name=f"{name} ({role})", shape=(batch, filters, length))

    start = state.zero_point if state.dtype == np.int8 else 0
    kept = Variable.first_read(
        node.origin, history("state", memory), np.full((batch, filters, memory), start, state.dtype)
    )
    operators.append(kept.read)
    sums = add(
        Dense, source, as_sums(f"{name} (sums)", (batch, filters)), weights=features, sum_codes=SUMS
    )
    ones, ratio = (
        np.ones((filters, 1), np.int32),
        _ratio(node, source, features, state, source.shape[1]),
    )
    latest = add(
        RowProducts, sums, history("latest", 1), weights=ones, biases=0 * ones[:, 0], ratio=ratio
    )
    if memory > 1:
        later = along_axis(kept.value.shape, 2, range(1, memory))
        earlier = add(Slice, kept.value, history("earlier", memory - 1), indices=later)
        latest = add(Concatenate, earlier, history("history", memory), others=(latest,), axis=2)
    kept.value, output = latest, node.resized_output((batch, units))
    weights = times.constant.reshape(units, -1).astype(np.int32)
    add(
        RowProducts,
        latest,
        output,
        weights=weights,
        biases=biases,
        ratio=_ratio(node, state, times, output, rank * memory),
    )
    return operators, [kept]
