"""Operations that change a value's type."""

import re
from dataclasses import replace

import numpy as np

from zeropoint.formats.stablehlo.builder import has_type_of
from zeropoint.formats.stablehlo.node import Node
from zeropoint.formats.stablehlo.program import SUM_SCALE_TOLERANCE, plain_codes
from zeropoint.formats.stablehlo.values import NOT_BY_CHANNEL, Ending, Pending, Result
from zeropoint.model import operators as ops
from zeropoint.model.fixed_point import FixedPoint
from zeropoint.model.tensor import Array, Tensor, code_range, require, show_shape

_UNSCALED = FixedPoint((1 << 30,), (30,))
_INT32 = np.dtype(np.int32)


def typed(node: Node, result: Result) -> Result:
    """A converter's result, under the type that the program gives it.

    Sums stay pending under an int32 type of their own scale: the core never stores them.
    """
    declared = node.type.tensor(node.origin.name)
    shapes = show_shape(result.shape), show_shape(declared.shape)
    require(
        shapes[0] == shapes[1], "it gives shape {}, but its type is {} (1 for ?)".format(*shapes)
    )
    if declared.quantization is None:
        is_constant = isinstance(result, Tensor) and result.data is not None
        require(
            declared.dtype in (np.float32, np.bool_) or is_constant,
            f"its result is {declared.dtype}, where only float32 stands for codes",
        )
        return result
    if (
        isinstance(result, Pending)
        and result.steps is not None
        and declared.limits == code_range(_INT32)
    ):
        scales, zero_points = map(result.by_channel, declared.codes.spread(len(declared.shape)))
        if (
            scales is not None
            and zero_points is not None
            and np.allclose(scales, result.steps, SUM_SCALE_TOLERANCE, 0)
        ):
            own = result.pull_back(declared.codes)
            return replace(result, steps=np.broadcast_to(scales, result.steps.shape), sum_codes=own)
    require(
        not node.type.is_plain_integer or not isinstance(result, Pending) or result.steps is None,
        "its plain integers are too narrow for its sums, and would wrap",
    )
    return node.builder.as_type_of(node.origin, result, declared)


def constant(node: Node) -> Result:
    values = node.operation.attribute(
        "values" if "values" in node.operation.attributes else "value"
    )
    declared = node.type.tensor(node.origin.name)
    require(
        isinstance(values, np.ndarray) and values.shape == declared.shape,
        "its values are no dense<...> of its own shape",
    )
    return replace(declared, data=values.astype(declared.dtype))


def identity(node: Node) -> Result:
    return node.operands[0]


def quantize(node: Node) -> Result:
    builder, source = node.builder, node.operands[0]
    declared, writer = node.type.tensor(node.origin.name), None
    if not isinstance(source, Tensor):
        return source
    if source.quantization is None:
        require(source.is_float, f"its input is {source.dtype}, where only float32 is quantized")
        writer = builder.writers.get(source)
        before = writer and builder.writers.get(writer.input)
        if isinstance(writer, ops.Softmax) and isinstance(before, ops.Dequantize):
            return builder.add(replace(writer, input=before.input, output=declared))
        return source
    if has_type_of(source, declared) and (builder.folds or source.is_wide):
        return source
    return builder.pending(node.origin, source, not node.declared(0).quantization)


def convert(node: Node) -> Result:
    source, declared = node.operands[0], node.type.tensor(node.origin.name)
    before, values = node.operation.operands[0].type, node.builder.known(source)
    if before.text == node.type.text:
        return source
    if before.is_quantized or node.type.is_quantized:
        require(
            not (before.is_plain_integer or node.type.is_plain_integer),
            "it converts between codes and plain integers, where bitcast_convert is needed",
        )
        return quantize(node) if node.type.is_quantized else source
    widens = before.is_plain_integer and before.dtype != _INT32 and declared.is_wide
    if widens and (values is None or not node.builder.folds):
        fields = Ending(_INT32, declared.codes, rescale=_UNSCALED).fields(
            node.origin, declared.shape
        )
        return node.builder.add(ops.Requantize(input=node.codes(0), **fields))
    require(
        values is not None, "it converts computed values, which only uniform_quantize does here"
    )
    with np.errstate(all="ignore"):
        return replace(declared, data=np.asarray(values).astype(declared.dtype))


def _is_bare_sum(result: Result) -> bool:
    """Whether its int32 codes are its operator's accumulators."""
    sums = result.sum_codes if isinstance(result, Pending) and result.steps is not None else None
    return sums is not None and not sums.zero_points.any()


def bitcast(node: Node) -> Result:
    source, declared = node.operands[0], node.type.tensor(node.origin.name)
    require(
        declared.quantization and node.declared(0).quantization and declared.shape == source.shape,
        "it changes the number of bits, or casts to or from floats",
    )
    if isinstance(source, Pending) and _is_bare_sum(source) and source.takes_bias:
        steps = source.by_channel(declared.codes.spread(len(declared.shape))[0])
        if steps is not None and source.steps is not None and not declared.codes.zero_points.any():
            return replace(source, steps=np.broadcast_to(steps, source.steps.shape))
    return node.builder.recode(node.origin, node.codes(0), declared.codes, declared.dtype)


def _rescale_settings(node: Node) -> list[Array]:
    """Multipliers, shifts and both zero points: operands, or in older files attributes."""
    names = ("multiplier", "shift", "input_zp", "output_zp")
    require(len(node.operands) in (1, 3, 5), f"it has {len(node.operands)} operands, and not 5")
    given = [node.builder.known(operand) for operand in node.operands[1:]]
    given += [np.asarray(node.operation.attribute(name)) for name in names[len(given) :]]
    for name, values in zip(names, given, strict=True):
        require(
            values is not None and values.dtype.kind in "iu" and values.size,
            f"its {name} is no constant of integers",
        )
    return [np.ravel(values).astype(np.int64) for values in given if values is not None]


def _stated(node: Node, multipliers: Array, shifts: Array) -> FixedPoint:
    operation, shape = node.operation, node.type.shape
    older = "DOUBLE_ROUND" if operation.attribute("double_round", False) else "SINGLE_ROUND"
    mode = re.sub(r".*<|>", "", str(operation.attribute("rounding_mode", older)))
    require(
        mode in ("SINGLE_ROUND", "DOUBLE_ROUND"), f"it rounds as {mode}, which has no one answer"
    )
    require(
        operation.attribute("scale32", True) or mode == "SINGLE_ROUND",
        "it rounds twice without scale32",
    )
    count = shape[-1] if operation.attribute("per_channel", False) and shape else 1
    require(
        len(multipliers) == len(shifts) == count,
        f"it has {len(multipliers)} multipliers and {len(shifts)} shifts for {count} channel(s)",
    )
    return FixedPoint(tuple(multipliers.tolist()), tuple(shifts.tolist()), mode == "DOUBLE_ROUND")


def _rescale_side(node: Node, side: str, declared: Tensor, zero_points: Array) -> Ending:
    require(declared.quantization, f"its {side} is {declared.dtype}, not 8-bit or 32-bit integers")
    require(len(zero_points) == 1, f"its {side} has {len(zero_points)} zero points")
    zero_point, dtype = int(zero_points[0]), declared.dtype
    if dtype == _INT32:
        require(zero_point == 0, f"its int32 {side} has the zero point {zero_point}, and not 0")
        require(not node.operation.attribute(f"{side}_unsigned", False), f"its {side} is uint32")
    elif node.operation.attribute(f"{side}_unsigned", dtype.kind == "u") or dtype.kind == "u":
        zero_point, dtype = zero_point + 256 * (zero_point < 0), np.dtype(np.uint8)
    return Ending(dtype, plain_codes(dtype, zero_point))


def rescale(node: Node) -> Result:
    multipliers, shifts, input_zero_point, output_zero_point = _rescale_settings(node)
    builder, source, declared = node.builder, node.operands[0], node.type.tensor(node.origin.name)
    require(source.shape == declared.shape, "its input and output differ in shape")
    stated = _stated(node, multipliers, shifts)
    before = _rescale_side(node, "input", node.declared(0), input_zero_point)
    ending = _rescale_side(node, "output", declared, output_zero_point)
    if isinstance(source, Pending) and _is_bare_sum(source):
        if source.channels is not None or source.is_moved:
            own = source.by_channel(multipliers), source.by_channel(shifts)
            require(own[0] is not None and own[1] is not None, NOT_BY_CHANNEL)
            multipliers, shifts = np.broadcast_arrays(*map(np.asarray, own))
        stated = replace(
            stated, multipliers=tuple(multipliers.tolist()), shifts=tuple(shifts.tolist())
        )
    else:
        codes = builder.recode(node.origin, node.codes(0), before.quantization, before.dtype)
        source = builder.pending(node.origin, codes, through_float=False)
    tensor = builder.settle(node.origin, source, replace(ending, rescale=stated))
    return builder.recode(node.origin, tensor, declared.codes, declared.dtype)


def as_tensor(node: Node, index: int) -> Tensor:
    """An operand as it is seen from outside: codes, or floats that the host makes of them."""
    result, declared = node.operands[index], node.declared(index)
    if isinstance(result, Tensor) and has_type_of(result, declared):
        return result
    require(
        isinstance(result, Tensor)
        or declared.quantization
        or (isinstance(result, Pending) and result.sum_codes),
        f"{declared.label} comes from a float operation that no uniform_quantize follows",
    )
    if declared.quantization:
        return node.codes(index)
    origin = replace(node.operation.operands[index].origin, type="stablehlo.uniform_dequantize")
    return node.builder.add(ops.Dequantize(origin=origin, input=node.codes(index), output=declared))


def softmax(node: Node) -> Result:
    output = node.type.tensor(node.origin.name)
    return node.builder.add(
        ops.Softmax(origin=node.origin, input=as_tensor(node, 0), output=output)
    )
