"""Converters for the TFLite operators that only move values."""

from dataclasses import replace

from zeropoint.formats.tflite.node import RUNTIMES, Node
from zeropoint.model.match import Match
from zeropoint.model.movement import (
    Concatenate,
    Pad,
    Reshape,
    Slice,
    Transpose,
    along_axis,
    resolve_shape,
)
from zeropoint.model.operators import UNBOUNDED, Operator, Requantize, positive_axes
from zeropoint.model.tensor import CODE_TYPES, Tensor, require


def reshape(node: Node) -> list[Operator]:
    """The shape is input 1 if that is a list, and else the option."""
    sizes, option = node.optional_input(1), node.option("NewShape", ())
    if sizes is not None and sizes.data is not None and sizes.data.ndim == 1:
        shape = resolve_shape(node.integers(1), node.input(0).size)
        node.resized_output(shape)
    else:
        shape = resolve_shape(() if option == (0,) else option, node.input(0).size)
    node.expect_shape(shape, "new shape")
    return [Reshape(**node.basics)]


def expand_dims(node: Node) -> list[Operator]:
    shape = node.input(0).shape
    for axis in positive_axes(node.integers(1)[:1], len(shape) + 1):
        node.resized_output(longer := (*shape[:axis], 1, *shape[axis:]))
        node.expect_shape(longer, "axis")
    return [Reshape(**node.basics)]


def squeeze(node: Node) -> list[Operator]:
    """Only a batch that SPACE_TO_BATCH_ND has multiplied can be other than the file says."""
    node.resized_output(resolve_shape((-1, *node.output.shape[1:]), node.input(0).size))
    shape, given = node.input(0).shape, node.option("SqueezeDims", ())
    axes = {axis + len(shape) * (axis < 0) for axis in given}
    ones = {axis for axis, size in enumerate(shape) if size == 1}
    kept = tuple(size for axis, size in enumerate(shape) if axis not in (axes or ones))
    if not axes <= ones or kept != node.output.shape:
        node.flag(f"its SqueezeDims {list(given)} do not give its output's shape", *RUNTIMES)
    return [Reshape(**node.basics)]


def transpose(node: Node) -> list[Operator]:
    return [
        Transpose(**node.basics, axes=positive_axes(node.integers(1), len(node.input(0).shape)))
    ]


def pad(node: Node) -> list[Operator]:
    sizes, given, output = node.integers(1), node.optional_input(2), node.output
    if given is not None:
        require(given.size == 1 and given.dtype == output.dtype, "its value is not one code")
        value = given.constant.item()
        if output.quantization and not (given.quantization and given.is_coded_like(output)):
            node.flag("the runtimes need its value to have its output's quantization", *RUNTIMES)
    else:
        value = 0 if output.quantization is None else output.zero_point
    return [
        Pad(**node.basics, margins=tuple(zip(sizes[::2], sizes[1::2], strict=False)), value=value)
    ]


def concatenation(node: Node) -> list[Operator]:
    require(node.activation == UNBOUNDED, "it has a fused activation")
    (axis,) = positive_axes([node.option("Axis", 0)], len(node.input(0).shape))
    output, parts, operators = node.output, node.inputs, list[Operator]()
    for position, part in enumerate(parts):
        if part.dtype == output.dtype in CODE_TYPES and not part.is_coded_like(output):
            origin = replace(node.origin, name=f"{node.origin.name} input {position}")
            parts[position] = replace(output, name=origin.name, shape=part.shape)
            operators.append(Requantize(origin=origin, input=part, output=parts[position]))
    if operators and output.is_signed:
        node.flag("the runtimes cannot run it on int8 inputs of several scales", *RUNTIMES)
    first, *others = parts
    joined = Concatenate(
        origin=node.origin, input=first, output=output, others=tuple(others), axis=axis
    )
    return [*operators, joined]


def densify(node: Node) -> list[Operator]:
    """A sparse constant is made dense when it is read."""
    source, output = node.input(0), node.output
    require(source.was_sparse and source.shape == output.shape, "its input is no sparse constant")
    if source.quantization and not source.is_coded_like(output):
        node.flag("its input and output differ in scale or zero point", *RUNTIMES)
    node.tensors.densified.update(node.raw.outputs)
    return [Reshape(**node.basics)]


def pack(node: Node) -> list[Operator]:
    """Give each input the new axis, then concatenate."""
    (axis,) = positive_axes([node.option("Axis", 0)], len(node.input(0).shape) + 1)
    node.expect_option("ValuesCount", len(node.inputs))
    operators: list[Operator] = []
    parts = []
    for tensor in node.inputs:
        shape = (*tensor.shape[:axis], 1, *tensor.shape[axis:])
        data = None if tensor.data is None else tensor.data.reshape(shape)
        parts.append(replace(tensor, name=f"{tensor.name} (packed)", shape=shape, data=data))
        if data is None:
            operators.append(Reshape(origin=node.origin, input=tensor, output=parts[-1]))
    return [
        *operators,
        Concatenate(
            origin=node.origin,
            input=parts[0],
            output=node.output,
            others=tuple(parts[1:]),
            axis=axis,
        ),
    ]


def plain_slice(node: Node) -> list[Operator]:
    shape, starts, sizes = node.input(0).shape, node.integers(1), node.integers(2)
    require(len(shape) == len(starts) == len(sizes), "its slice does not name every axis")
    indices = (
        range(start, length if size == -1 else start + size)
        for start, size, length in zip(starts, sizes, shape, strict=True)
    )
    return [Slice(**node.basics, indices=tuple(indices))]


def strided_slice(node: Node) -> list[Operator]:
    shape, starts, stops, steps = node.input(0).shape, *(node.integers(n) for n in (1, 2, 3))
    require(len(starts) == len(stops) == len(steps) and all(steps), "its slice is malformed")
    require(not node.option("Offset", False), "its ends are given as offsets")

    def marked(mask: str, position: int) -> bool:
        return bool(node.option(f"{mask}Mask", 0) >> position & 1)

    cuts: list[slice] = []
    named = sum(not (marked("NewAxis", n) or marked("Ellipsis", n)) for n in range(len(starts)))
    for n, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if marked("Ellipsis", n):
            cuts += [slice(None)] * (len(shape) - named)
        elif not marked("NewAxis", n):
            first = None if marked("Begin", n) else start
            if marked("ShrinkAxis", n):
                cuts.append(slice(first, (first or 0) + 1 or None))
            else:
                cuts.append(slice(first, None if marked("End", n) else stop, step))
    require(len(cuts) <= len(shape), "it slices more axes than there are")
    cuts += [slice(None)] * (len(shape) - len(cuts))
    indices = tuple(range(size)[cut] for size, cut in zip(shape, cuts, strict=True))
    return [Slice(**node.basics, indices=indices)]


def _pieces(node: Node, whole: Tensor, named_axis: list[int]) -> list[Operator]:
    """One slice for each output, whose own shape says how long it is."""
    require(len(named_axis) == 1, "its axis is not one number")
    (axis,) = positive_axes(named_axis, len(whole.shape))
    operators: list[Operator] = []
    start = 0
    for output in node.outputs:
        stop = start + (output.shape[axis] if len(output.shape) == len(whole.shape) else 1)
        indices = along_axis(whole.shape, axis, range(start, stop))
        origin = replace(node.origin, name=output.name or node.origin.name)
        operators.append(Slice(origin=origin, input=whole, output=output, indices=indices))
        start = stop
    require(start == whole.shape[axis], "its outputs do not add up to its input")
    return operators


def _split(
    node: Node, whole: Tensor, named_axis: list[int], sizes: list[int] | None
) -> list[Operator]:
    """Without `sizes` the pieces are equal. A size of -1 stands for the rest."""
    operators = _pieces(node, whole, named_axis)
    node.expect_option("NumSplits", len(operators))
    length, step = whole.shape[named_axis[0]], whole.size // whole.shape[named_axis[0]]
    sizes = sizes or [length // len(operators)] * len(operators)
    wanted = [length - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if wanted != [output.size // step for output in node.outputs]:
        node.flag(f"LiteRT splits it into {wanted}, and not as its outputs say", Match.LITERT)
    return operators


def split(node: Node) -> list[Operator]:
    return _split(node, node.input(1), node.integers(0), None)


def split_v(node: Node) -> list[Operator]:
    if node.input(1).data is None:
        node.refuse("its sizes are computed, where a constant is needed")
        return _pieces(node, node.input(0), node.integers(2))
    return _split(node, node.input(0), node.integers(2), node.integers(1))


def unpack(node: Node) -> list[Operator]:
    node.expect_option("Num", len(node.outputs))
    return _pieces(node, node.input(0), [node.option("Axis", 0)])
