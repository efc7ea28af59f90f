"""Operations that work element by element."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.formats.stablehlo.builder import ON_FLOATS, has_type_of
from zeropoint.formats.stablehlo.node import Node
from zeropoint.formats.stablehlo.values import (
    Ending,
    Mapped,
    Pending,
    Result,
    within,
)
from zeropoint.model import operators as ops
from zeropoint.model.tensor import Array, Tensor, UnsupportedError, require

_FLOAT32_TOLERANCE = 1e-6
_PLAIN = "it computes on plain integers, which run only from one tosa.rescale to the next"

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "add": np.add,
    "cbrt": np.cbrt,
    "ceil": np.ceil,
    "cosine": np.cos,
    "divide": np.divide,
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "floor": np.floor,
    "log": np.log,
    "log_plus_one": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "maximum": np.maximum,
    "minimum": np.minimum,
    "multiply": np.multiply,
    "negate": np.negative,
    "power": np.power,
    "round_nearest_afz": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "round_nearest_even": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "select": np.where,
    "sign": np.sign,
    "sine": np.sin,
    "sqrt": np.sqrt,
    "subtract": np.subtract,
    "tanh": np.tanh,
}
_APPROXIMATED = {
    *("cbrt", "cosine", "exponential", "exponential_minus_one", "log", "log_plus_one"),
    *("logistic", "power", "rsqrt", "sine", "tanh"),
}
_COMPARISONS = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "GE": np.greater_equal,
    "GT": np.greater,
    "LE": np.less_equal,
    "LT": np.less,
}
_BINARY: dict[str, tuple[type[ops.Binary], dict[str, bool]]] = {
    "add": (ops.Add, {}),
    "subtract": (ops.Add, {"subtracts": True}),
    "multiply": (ops.Multiply, {}),
    "maximum": (ops.Extremum, {}),
    "minimum": (ops.Extremum, {"takes_smaller": True}),
}


def _kind(node: Node) -> str:
    return node.operation.name.removeprefix("stablehlo.")


def _is_codes(result: Result) -> bool:
    return isinstance(result, Tensor) and result.quantization is not None


def _last_value(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """A value that is used twice is computed once, or a chain of such would never end."""
    last: list[Array] = []

    def remembering(reals: Array) -> Array:
        if not last or last[0] is not reals:
            last[:] = reals, function(reals)
        return last[1]

    return remembering


def _mapped(node: Node, function: Callable[..., Any], operands: Sequence[Result]) -> Result:
    """A function of one tensor's codes and of single numbers, or of float constants alone."""

    def rounded(*values: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(function(*(np.asarray(v, np.float64) for v in values)), np.float32)

    require(not any(value.type.is_plain_integer for value in node.operation.operands), _PLAIN)
    builder = node.builder
    known = [reals for each in operands if (reals := builder.known_reals(each)) is not None]
    if len(known) == len(operands) and not any(map(_is_codes, operands)):
        declared = node.type.tensor(node.origin.name)
        return replace(declared, data=rounded(*known).astype(declared.dtype))
    require(not any(isinstance(each, Pending) for each in operands), ON_FLOATS)
    roots = [each.source if isinstance(each, Mapped) else each for each in operands]
    varying = [root for root in roots if builder.number(root) is None]
    source = next(filter(_is_codes, [*varying, *roots]), None)
    require(source is not None and all(map(_is_codes, varying)), ON_FLOATS)
    require(
        all(root is source for root in varying),
        "two tensors are combined only by add, subtract, multiply, maximum, minimum and clamp",
    )
    assert isinstance(source, Tensor)

    def value_of(operand: Result, root: Result, reals: Array) -> Array:
        own = reals if root is source else np.asarray(builder.number(root))
        return operand.function(own) if isinstance(operand, Mapped) else own

    def whole(reals: Array) -> Array:
        return rounded(*(value_of(*pair, reals) for pair in zip(operands, roots, strict=True)))

    is_approximate = _kind(node) in _APPROXIMATED or any(
        isinstance(each, Mapped) and each.is_approximate for each in operands
    )
    return Mapped(node.origin, source, _last_value(whole), is_approximate=is_approximate)


def function(node: Node) -> Result:
    return _mapped(node, FUNCTIONS[_kind(node)], node.operands)


def compare(node: Node) -> Result:
    direction = node.operation.attribute("comparison_direction").rstrip(">")[-2:]
    return _mapped(node, _COMPARISONS[direction], node.operands)


def clamped(node: Node, result: Result, bounds: ops.Bounds) -> Result:
    if bounds == ops.UNBOUNDED:
        return result
    if isinstance(result, Pending):

        def change(ending: Ending) -> Ending:
            require(
                ending.rescale is None or bounds == ops.RELU,
                "a clamp before a tosa.rescale is supported only as a ReLU",
            )
            return replace(ending, activation=within(bounds, ending.activation))

        return result.then(change, takes_bias=False)
    require(not isinstance(result, Tensor) or result.quantization, ON_FLOATS)
    inner = (
        result
        if isinstance(result, Mapped)
        else Mapped(node.origin, result, np.asarray, ops.UNBOUNDED)
    )
    return replace(
        inner,
        function=lambda reals: np.clip(inner.function(reals), bounds.lower, bounds.upper),
        bounds=inner.bounds and within(inner.bounds, bounds),
    )


def _with_bias(node: Node, sums: Result, bias: Result, sign: int) -> Pending | None:
    if not (isinstance(sums, Pending) and isinstance(bias, Tensor)):
        return None
    values = node.builder.known(bias)
    if values is None or sums.steps is None or not sums.takes_bias:
        return None
    scales, zero_points = bias.codes.spread(values.ndim) if bias.quantization else (np.ones(1), 0)
    codes, units = sums.by_channel(np.asarray(values - zero_points)), sums.by_channel(scales)
    if codes is None or units is None or not np.isfinite(codes).all():
        return None
    if (result := node.type.quantization) is not None:
        # Under another scale, StableHLO rounds the sums and the bias apart.
        wanted = sums.by_channel(result.spread(values.ndim)[0])
        if wanted is None or not np.allclose(wanted, sums.steps, _FLOAT32_TOLERANCE, 0):
            return None
    exact = codes * (units / sums.steps)
    if not np.allclose(codes := np.rint(exact), exact, _FLOAT32_TOLERANCE, 0.01):
        message = "its bias is rounded to whole steps of the int32 sums"
        node.builder.warnings.append(f"{node.origin}: {message}")
    require(np.abs(codes).max() <= 2**31, "its bias does not fit the int32 sums")
    added = sign * codes.astype(np.int64)
    return sums.then(lambda e: replace(e, bias=added if e.bias is None else added + e.bias))


def _widening(node: Node, tensor: Tensor) -> ops.Requantize | None:
    """The operator that made these int32 codes from 8-bit ones, if that is all that it did."""
    writer = node.builder.writers.get(tensor)
    if not isinstance(writer, ops.Requantize) or writer.input.is_wide or not tensor.is_wide:
        return None
    return writer if writer.activation == ops.UNBOUNDED and not writer.through_float else None


def _of_plain_integers(node: Node, operands: Sequence[Tensor]) -> Pending:
    kind, flags = _BINARY[_kind(node)]
    first, second = (_widening(node, operand) for operand in operands)
    if not (first and second and first.rescale and second.rescale):
        raise UnsupportedError(_PLAIN)
    require(
        kind is not ops.Multiply or (first.rescale.is_identity and second.rescale.is_identity),
        "it multiplies values that a tosa.rescale has scaled, and the core multiplies 8-bit codes",
    )
    own: dict[str, Any] = {
        "first_rescale": first.rescale,
        "second_rescale": second.rescale,
        **flags,
    }

    def finish(ending: Ending) -> Tensor:
        require(ending.rescale, _PLAIN)
        fields = replace(ending, sum_codes=None).fields(node.origin, node.type.shape)
        return node.builder.add(kind(input=first.input, second=second.input, **own | fields))

    return Pending(node.type.shape, finish, np.ones(1))


def _of_codes(node: Node, first: Tensor, second: Tensor) -> Pending:
    """An add of widened 8-bit codes stays a sum, so that its int32 result need not be stored."""
    kind, flags = _BINARY[_kind(node)]
    result, steps = node.type.tensor(node.origin.name), None

    def before_widening(tensor: Tensor) -> Tensor:
        writer = _widening(node, tensor)
        return (
            writer.input
            if writer and not writer.rescale and has_type_of(tensor, result)
            else tensor
        )

    if _kind(node) == "add" and result.is_wide and result.codes.axis is None:
        narrow = before_widening(first), before_widening(second)
        if not any(tensor.is_wide for tensor in narrow):
            (first, second), steps = narrow, result.codes.scales

    def finish(ending: Ending) -> Tensor:
        fields: dict[str, Any] = ending.fields(node.origin, result.shape) | flags
        fields["through_float"] = result.is_float
        return node.builder.add(kind(input=first, second=second, **fields))

    return Pending(result.shape, finish, steps)


def _extremum(node: Node, first: Result, second: Result, takes_smaller: bool) -> Result:
    for tensor, other in ((first, second), (second, first)):
        bound = node.builder.number(other)
        if (
            bound is not None
            and not math.isnan(bound)
            and (_is_codes(tensor) or not isinstance(tensor, Tensor))
        ):
            ends = (-math.inf, float(bound)) if takes_smaller else (float(bound), math.inf)
            return clamped(node, tensor, ops.Bounds(*ends))

    def finish(ending: Ending) -> Tensor:
        """Rounding is monotone, so an operand that has no codes yet can take the result's."""
        fields = ending.fields(node.origin, node.type.shape)
        a, b = (
            each
            if isinstance(each, Tensor) and each.quantization
            else node.builder.as_type_of(node.origin, each, fields["output"])
            for each in (first, second)
        )
        return node.builder.add(
            ops.Extremum(input=a, second=b, takes_smaller=takes_smaller, **fields)
        )

    if any(_is_codes(each) or not isinstance(each, Tensor) for each in (first, second)):
        return Pending(node.type.shape, finish)
    return _mapped(node, np.minimum if takes_smaller else np.maximum, (first, second))


def clamp(node: Node) -> Result:
    lower, source, upper = node.operands

    def full(bound: Result) -> Result:
        if bound.shape == source.shape or node.builder.number(bound) is not None:
            return bound
        return node.moved(bound, lambda tensor: node.broadcast(tensor, source.shape))

    return _extremum(node, _extremum(node, source, full(lower), False), full(upper), True)


def binary(node: Node) -> Result:
    kind, (first, second) = _kind(node), node.operands
    if kind in ("add", "subtract"):
        orders = ((first, second), (second, first))[: 1 + (kind == "add")]
        for sums, bias in orders:
            if biased := _with_bias(node, sums, bias, 1 if kind == "add" else -1):
                return biased
    is_extremum = kind in ("maximum", "minimum")
    has_bound = is_extremum and any(node.builder.number(each) is not None for each in node.operands)
    if node.type.is_plain_integer and not (
        has_bound or (is_extremum and node.type.dtype != np.int32)
    ):
        return _of_plain_integers(node, [node.codes(0), node.codes(1)])
    if is_extremum:
        return _extremum(node, first, second, kind == "minimum")
    if node.type.is_quantized or all(map(_is_codes, node.operands)):
        return _of_codes(node, node.codes(0), node.codes(1))
    return function(node)
