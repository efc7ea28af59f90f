"""Converters for the ONNX operators that compute, in their float (QDQ) form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.on_codes import integer_sums, volumes
from zeropoint.formats.onnx.on_codes.biases import bias_fields
from zeropoint.formats.onnx.values import Coding, Pending, Value, View
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function, curve_term
from zeropoint.model.match import Match
from zeropoint.model.tensor import Shape, Tensor, require
from zeropoint.model.window import Slide, Window

Finish = Callable[[Tensor], View]


def pending(
    node: Node,
    kind: type[ops.Operator],
    source: Tensor,
    shape: Shape,
    finish: Finish,
    **fields: Any,
) -> Pending:
    def build(coding: Coding) -> View:
        ends: dict[str, Any] = {
            "origin": node.origin,
            "input": source,
            "output": coding.tensor(shape),
            "qdq": node.neighbours and node.neighbours.pattern,
        }
        return finish(node.builder.add(kind(**ends | fields, activation=coding.activation)))

    def sums() -> tuple[ops.Weighted, Finish]:
        output, pattern = ops.as_sums(f"{node.outputs[0]} (sums)", shape), node.neighbours
        own: dict[str, Any] = fields | {
            "bias": None,
            "sum_codes": ops.SUMS,
            "qdq": pattern and pattern.pattern,
        }
        layer = kind(origin=node.origin, input=source, output=output, **own)
        assert isinstance(layer, ops.Weighted)
        return layer, finish

    def in_float() -> View:
        return finish(integer_sums.as_floats(node, sums()[0]))

    if kind in (ops.Conv, ops.Dense):
        return Pending(node.origin, build, in_float, sums=sums, is_sum=True)
    return Pending(node.origin, build, is_sum=issubclass(kind, ops.Weighted))


def as_image(node: Node, value: View) -> tuple[Tensor, Finish]:
    """The value as NHWC, a sequence as one row; and the way back for the result."""
    rank = len(value.axes)
    require(rank in (3, 4), f"its input has {rank - 2} spatial axes, where only 1 or 2 run")
    tensor = node.builder.arrange(node.origin, value, (0, *range(2, rank), 1))
    if rank == 4:
        return tensor, lambda result: View(result, (0, 3, 1, 2))

    def finish(result: Tensor) -> View:
        return View(
            node.builder.reshape(node.origin, result, (result.shape[0], *result.shape[2:])),
            (0, 2, 1),
        )

    return node.builder.reshape(
        node.origin, tensor, (tensor.shape[0], 1, *tensor.shape[1:])
    ), finish


def _check_unread_cells(node: Node, count: int, is_conv: bool) -> None:
    """With SAME and a long stride, ONNX Runtime takes the cells left over for negative padding."""
    if count > (2 if is_conv else 0):
        node.flag(
            "with auto_pad SAME and a stride longer than its kernel, ONNX Runtime pads negatively, "
            "so its windows can lie elsewhere",
            Match.ONNXRUNTIME,
        )


def _window(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> Window:
    return Window(*_slides(node, sizes, kernel))


def _slides(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> list[Slide]:
    """At least two."""
    rank = len(sizes)
    strides, dilations = (
        node.integers(name, default=[1] * rank) for name in ("strides", "dilations")
    )
    pads, mode = node.integers("pads", default=[0] * 2 * rank), node.attribute("auto_pad", "NOTSET")
    require(
        len(kernel) == len(strides) == len(dilations) == len(pads) / 2 == rank,
        "its window has the wrong rank",
    )
    require(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "its auto_pad is unknown")
    is_conv, is_average = ("Conv" in node.origin.type), ("Average" in node.origin.type)
    if is_conv and mode != "NOTSET" and "pads" in node.attributes:
        node.flag_not_runnable("it has both auto_pad and pads")
    if mode.startswith("SAME") and set(dilations) != {1}:
        node.flag_not_runnable(f"it has both dilations and auto_pad {mode}")
    slides = [Slide()] * (2 - rank)
    for axis, size in enumerate(sizes):
        steps = (kernel[axis], strides[axis], dilations[axis])
        slide = Slide(*steps, *pads[axis::rank]) if mode == "NOTSET" else Slide(*steps)
        if mode.startswith("SAME"):
            slide = Slide.same(size, *steps)
            _check_unread_cells(node, (size - 1) % slide.stride + 1 - slide.extent, is_conv)
        if mode == "SAME_LOWER":
            slide = replace(slide, before=slide.after, after=slide.before)
        # ceil_mode adds a last, partial window, if that starts inside the input.
        unused = (size + slide.before + slide.after - slide.extent) % slide.stride
        rounds_up = node.attribute("ceil_mode", 0) and unused
        starts_inside = slide.outputs(size) * slide.stride < size + slide.before
        if rounds_up and not starts_inside and (node.opset < 22 or is_average):
            node.flag(
                "with ceil_mode, ONNX Runtime infers one window more than it computes, "
                "and may then refuse the model",
                Match.ONNXRUNTIME,
            )
        if rounds_up and starts_inside:
            require(
                not node.attribute("count_include_pad", 0) or not any(pads),
                "it counts padding and has ceil_mode",
            )
            slide = replace(slide, after=slide.after + slide.stride - unused)
        slides.append(slide)
    return slides


def conv(node: Node) -> Value:
    value, stored = node.real(0), node.real(1)
    require(len(stored.axes) == len(value.axes), "its weights and its input differ in rank")
    kernel, groups = list(stored.shape[2:]), node.attribute("group", 1)
    if node.integers("kernel_shape", default=kernel) != kernel:
        node.flag_not_runnable("its kernel_shape is not that of its weights")
    if len(value.axes) == 5:
        depth, *slides = _slides(node, value.shape[2:], kernel)
        image, weights, finish = volumes.taps_as_channels(node, value, stored, depth, groups)
        window = Window(*slides)
    else:
        (image, finish), (weights, _) = as_image(node, value), as_image(node, stored)
        window = _window(node, value.shape[2:], kernel)
    shape = (image.shape[0], *window.outputs(*image.shape[1:3]), weights.shape[0])
    fields = {"weights": weights, "window": window, **bias_fields(node, image, weights)}
    return pending(node, ops.Conv, image, shape, finish, groups=groups, **fields)


def _dense(node: Node, weights_are_transposed: bool) -> Value:
    value, stored = node.real(0), node.real(1)
    require(stored.tensor.data is not None, "it multiplies two computed tensors; only MatMul can")
    require(len(stored.axes) == 2 and value.axes, "its weights are not a matrix")
    weights = node.builder.arrange(
        node.origin, stored, (0, 1) if weights_are_transposed else (1, 0)
    )
    source = node.builder.arrange(node.origin, value)
    require(source.shape[-1] == weights.shape[1], "its input's last axis does not fit its weights")
    shape = (*source.shape[:-1], weights.shape[0])
    return pending(
        node,
        ops.Dense,
        source,
        shape,
        View.plain,
        weights=weights,
        **bias_fields(node, source, weights),
    )


def gemm(node: Node) -> Value:
    require(
        node.attribute("alpha", 1.0) == node.attribute("beta", 1.0) == 1,
        "its alpha or beta is not 1",
    )
    require(not node.attribute("transA", 0), "it transposes its input")
    if len(node.view(0).axes) != 2:
        node.flag_not_runnable("its input is not a matrix")
    return _dense(node, bool(node.attribute("transB", 0)))


def matmul(node: Node) -> Value:
    return _dense(node, False)


def _pool_kernel(node: Node, value: View) -> Sequence[int]:
    return value.shape[2:] if "Global" in node.origin.type else node.integers("kernel_shape")


def _pool_window(node: Node, value: View) -> Window:
    return _window(node, value.shape[2:], _pool_kernel(node, value))


def max_pool(node: Node) -> Value:
    """Works on the codes, whether the file has dequantized them or not."""
    value = node.view(0)
    require(not any(node.outputs[1:]), "it also gives the indices of the maxima")
    if len(value.axes) == 5:
        slides = _slides(node, value.shape[2:], _pool_kernel(node, value))
        return replace(volumes.max_pool(node, value, slides), dequantized=value.dequantized)
    image, finish = as_image(node, value)
    pooled = node.builder.max_pool(node.origin, image, _pool_window(node, value), node.outputs[0])
    return replace(finish(pooled), dequantized=value.dequantized)


def average_pool(node: Node) -> Value:
    value = node.real(0)
    image, finish = as_image(node, value)
    window = _pool_window(node, value)
    shape = (image.shape[0], *window.outputs(*image.shape[1:3]), image.shape[3])
    padded = any(node.integers("pads", default=[])) or node.attribute("auto_pad", "").startswith(
        "SAME"
    )
    if node.neighbours and "dilations" in node.attributes:
        node.flag_not_runnable("its attribute dilations stays when it is fused")
    counts = bool(node.attribute("count_include_pad", 0))
    overhangs = counts and not padded and bool(window.y.after or window.x.after)

    def build(coding: Coding) -> View:
        # ONNX Runtime's quantized pool counts what ceil_mode adds too, and its float pool does not.
        is_fused = node.neighbours is None or (
            node.neighbours.pattern.is_direct and coding.dtype == image.dtype
        )
        if overhangs and (
            not is_fused or (node.neighbours and node.neighbours.pattern.has_two_fates)
        ):
            reason = "with ceil_mode, its divisor depends on whether ONNX Runtime fuses it"
            node.flag(reason, Match.ONNXRUNTIME)
        fields = {
            "window": window,
            "counts_padding": counts and (padded or (overhangs and is_fused)),
        }
        return pending(node, ops.AveragePool, image, shape, finish, **fields).build(coding)

    return Pending(node.origin, build)


def in_one_order(node: Node, values: list[View]) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """Two operands, stored in the order of the larger computed one, and the result's axes."""
    rank = max(len(value.axes) for value in values)
    for n, value in enumerate(values):
        if extra := rank - len(value.axes):
            tensor = node.builder.reshape(
                node.origin, value.tensor, (1,) * extra + value.tensor.shape
            )
            values[n] = View(tensor, (*range(extra), *(axis + extra for axis in value.axes)))
    leader = max(values, key=lambda value: (value.tensor.data is None, value.tensor.size))
    first, second = (node.builder.arrange(node.origin, value, leader.order) for value in values)
    return first, second, leader.axes


def binary(kind: type[ops.Binary], node: Node, **fields: Any) -> Value:
    first, second, axes = in_one_order(node, [node.real(0), node.real(1)])
    shape = ops.broadcast_shape(first.shape, second.shape)
    return pending(
        node, kind, first, shape, lambda result: View(result, axes), second=second, **fields
    )


def table(curve: Formula, node: Node) -> Value:
    value = node.real(0)
    slope = node.attribute("alpha", float(np.float32(0.01))) if curve == Formula.LEAKY_RELU else 0.0
    source, finish = value.tensor, partial(View, axes=value.axes)
    return pending(node, Function, source, source.shape, finish, term=curve_term(curve, slope))


def softmax_rows(node: Node, value: View) -> tuple[Tensor, Finish]:
    """The rows that it runs along, and the way back. Before opset 13 a row has all later axes."""
    builder, origin = node.builder, node.origin
    rank, is_old = len(value.axes), node.attribute("opset", node.opset) < 13
    axis = node.axis(rank, 1 if is_old and node.origin.type != "QLinearSoftmax" else -1)
    order = list(range(rank)) if is_old else [*(n for n in range(rank) if n != axis), axis]
    arranged = builder.arrange(origin, value, order)
    length = math.prod(value.shape[axis:]) if is_old else value.shape[axis]
    rows = builder.reshape(origin, arranged, (arranged.size // length, length))

    def finish(result: Tensor) -> View:
        return View(
            builder.reshape(origin, result, arranged.shape), tuple(np.argsort(order).tolist())
        )

    return rows, finish


def softmax(node: Node) -> Value:
    value, builder, origin = node.view(0), node.builder, node.origin
    rows, finish = softmax_rows(node, value)

    def in_float() -> View:
        reals = rows if rows.is_float else dequantized(node, rows)
        output = Tensor(node.outputs[0], rows.shape, np.dtype(np.float32))
        return finish(builder.add(ops.Softmax(origin=origin, input=reals, output=output)))

    if not value.dequantized:
        return in_float()
    return replace(pending(node, ops.Softmax, rows, rows.shape, finish), in_float=in_float)


def dequantized(node: Node, codes: Tensor) -> Tensor:
    origin = replace(node.origin, type="DequantizeLinear")
    output = Tensor(f"{codes.name} (dequantized)", codes.shape, np.dtype(np.float32))
    return node.builder.add(ops.Dequantize(origin=origin, input=codes, output=output))
