"""Whether ONNX Runtime gives a QDQ operator to an integer kernel, or computes it in float32."""

import numpy as np

from zeropoint.golden import floats
from zeropoint.model import operators as ops
from zeropoint.model.qdq import KEEP_INT8, QdqPattern
from zeropoint.model.tensor import code_range

_WITH_INTEGER_KERNEL = {
    *("Add", "AveragePool", "Conv", "Gemm", "GlobalAveragePool", "LeakyRelu", "MatMul", "Mul"),
    *("Sigmoid", "Softmax"),
}
_MIXED = "it mixes int8 and uint8"
_REMOVED = {"Cast", "Identity"}
_CLAMPS = {"Clip", "Relu"}  # removed if QuantizeLinear's saturation does their work


def bound_code(operator: ops.Operator, bound: float) -> int:
    return int(np.rint(floats.bound_steps(bound, operator.output))) + operator.output.zero_point


def codes_cut_off(operator: ops.Operator) -> tuple[int, int]:
    """How many of the output's codes the activation removes, below and above."""
    (least, most), bounds = code_range(operator.output.dtype), operator.activation
    lower, upper = (bound_code(operator, end) for end in (bounds.lower, bounds.upper))
    return min(max(lower - least, 0), 255), min(max(most - upper, 0), 255)


def has_kernel_types(operator: ops.Operator) -> bool:
    """All of one type, except that uint8 codes may have int8 weights."""
    tensors = [each for each in (*operator.operands, operator.output) if not each.is_wide]
    if isinstance(operator, ops.Weighted) and operator.input.is_signed:
        tensors.append(operator.weights)
    return len({tensor.dtype for tensor in tensors}) == 1


def _certain_obstacle(operator: ops.Operator, pattern: QdqPattern) -> str | None:
    if operator.origin.type not in _WITH_INTEGER_KERNEL:
        return "it has no integer kernel"
    if not has_kernel_types(operator) and not pattern.may_become_uint8:
        return _MIXED
    if isinstance(operator, ops.Weighted) and operator.weights.had_4_bits:
        return "its weights have 4 bits"
    if "BatchNormalization" in pattern.after:
        return "BatchNormalization stands before its QuantizeLinear"
    if pattern.has_rescaled_bias:
        return "its bias has a zero point, or another scale than the input's times the weights'"
    if any(codes_cut_off(operator)) and set(pattern.after) <= _CLAMPS | _REMOVED:
        return "an activation before its QuantizeLinear cuts off codes"
    return None


def _possible_obstacle(operator: ops.Operator, pattern: QdqPattern) -> str | None:
    """The runtime's rewrites clear some of these away, depending on the opset and their order."""
    if between := set(pattern.after) - _CLAMPS - _REMOVED:
        return f"{min(between)} stands before its QuantizeLinear"
    if between := set(pattern.before) - _REMOVED:
        return f"{min(between)} stands after its DequantizeLinear"
    if pattern.is_shared:
        return "its float result has several readers"
    if "Clip" in pattern.after and pattern.lists_output_scale:
        return "a Clip stands before a QuantizeLinear whose scale is no scalar"
    if isinstance(operator, ops.Binary) and (
        pattern.lists_input_scale or pattern.lists_output_scale
    ):
        return "one of its scales is no scalar"
    if operator.origin.type == "Gemm" and pattern.lacks_input_zero_point:
        return "one of its zero points is left out"
    if pattern.has_float_bias and pattern.has_broadcast_bias:
        return "its float bias is broadcast"
    return int8_obstacle(operator) if has_kernel_types(operator) else _MIXED


def int8_obstacle(operator: ops.Operator) -> str | None:
    """The default session fuses a product only on uint8 codes, and the rest only on one type."""
    pattern = operator.qdq
    if pattern is None or pattern.why_int8 is None:
        return None
    if pattern.has_two_fates or operator.origin.type in ("Conv", "MatMul"):
        return (
            f"{pattern.why_int8}, whose int8 codes the default session does not fuse "
            f"({KEEP_INT8} makes it agree)"
        )
    return None


def obstacle(operator: ops.Operator) -> str | None:
    """Why the runtime may compute it in float32. None for a QOperator, or if it is fused to one."""
    if operator.qdq is None:
        return None
    return _certain_obstacle(operator, operator.qdq) or _possible_obstacle(operator, operator.qdq)


def runs_in_float(operator: ops.Operator) -> bool:
    """Whether that is certain."""
    if operator.qdq is None:
        return not has_kernel_types(operator)
    return _certain_obstacle(operator, operator.qdq) is not None


def follows_floats(operator: ops.Operator) -> bool:
    """Whether golden takes the float32 path, where the runtime may take either."""
    return runs_in_float(operator) or not has_kernel_types(operator)
