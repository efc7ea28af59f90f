"""What a design needs to know of a layer: its arrays, and its sizes and zero points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zeropoint.errors import InputError, quoted
from zeropoint.golden import rules, tensors
from zeropoint.golden.network import Inference, operands_of
from zeropoint.golden.rounding import Rescale, quantize_multiplier
from zeropoint.model import operators as ops
from zeropoint.model.fixed_point import ShiftRounding
from zeropoint.model.layers import STAGES, Layer
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.resampling import TransposedConv
from zeropoint.model.tensor import Array, stack

PARAMETERS = ("weights", "weight_zero_point", "bias", "multiplier", "shift", "right_shift")


@dataclass(frozen=True)
class Vector:
    values: Array
    order: str  # a letter for each axis, the slowest first


@dataclass(frozen=True)
class LayerVectors:
    layer: Layer
    index: int
    match: Match
    vectors: dict[str, Vector]
    constants: dict[str, int]
    warnings: list[str]

    @property
    def rounding(self) -> ShiftRounding | None:
        """That of a layer with arithmetic of its own, in which `match` has no say."""
        stated = self.layer.operator.rescale
        return stated.rounding if stated else None


def choose_layer(model: Model, index: int) -> Layer:
    layers = model.graph.layers
    if not layers:
        raise InputError(f"{model.name}: has no layer that the four stages run; give another model")
    if not 0 <= index < len(layers):
        raise InputError(
            f"{model.name}: has no layer {index}; give one from 0 to {len(layers) - 1}, "
            'as "zeropoint golden" lists them'
        )
    layer = layers[index]
    for tensor in (layer.operator.input, layer.operator.output):
        if tensor.codes.axis is not None:
            raise InputError(
                f"{model.name}: in layer {index} ({quoted(layer.name)}), {tensor.label} has a "
                "scale and a zero point for each channel; give a layer with one of each"
            )
    return layer


def rule_of_constants(match: Match, multipliers: Array, shifts: Array) -> Rescale:
    """The runtime's rounding of `acc * multiplier * 2**(shift - 31)`."""
    return rules.product_rescale(match, 1.0, np.ldexp(multipliers.astype(float), shifts - 31), 1.0)


def relu_bounds(layer: Layer, match: Match) -> tuple[int, int]:
    """Two clamps in a row are one."""
    first = rules.activation_range(layer.operator, match)
    second = rules.activation_range(layer.relu or layer.operator, match)
    lower, upper = np.clip(first, *second).tolist()
    return lower, upper


def layer_vectors(
    model: Model, index: int, match: Match, inferences: Sequence[Inference]
) -> LayerVectors:
    """The activations of several inferences follow each other."""
    layer = choose_layer(model, index)
    operator = layer.operator
    operands = list(zip(*(operands_of(operator, run.values) for run in inferences), strict=True))
    vectors, warnings = {"input": _activations(operands[0])}, []
    if isinstance(operator, ops.Weighted):
        weights = stack(operands[1]) if len(operands) > 1 else operator.weights.constant
        vectors |= _parameters(operator, weights, match)
    else:
        vectors |= {f"input{n}": _activations(each) for n, each in enumerate(operands[1:], 2)}
        warnings.append(
            f"layer {index} is {quoted(operator.origin.type)}, no convolution or dense layer, "
            "so it has no weights, bias, multiplier or shift"
        )
    for stage in STAGES:
        if (values := [getattr(run.layers[index], stage) for run in inferences])[0] is not None:
            vectors[stage] = _activations(values)
    if "shift" in vectors and (missed := _missed(operator, vectors, match)):
        warnings.append(
            f"multiplier and shift, rounded as {match} rounds, miss {missed:,} of the values in "
            "requant, whose rule they cannot express; with --match tflite-micro they are the rule"
        )
    constants = {"FRAMES": len(inferences)} | _constants(layer, match, vectors)
    return LayerVectors(layer, index, match, vectors, constants, warnings)


def _activations(frames: Sequence[Array]) -> Vector:
    values = np.atleast_1d(stack(frames))
    orders = {1: "C", 2: "NC", 3: "NWC", 4: "NHWC"}
    return Vector(values, orders.get(values.ndim, "row-major"))


def _parameters(operator: ops.Weighted, weights: Array, match: Match) -> dict[str, Vector]:
    by_channel: dict[str, Array] = {"bias": operator.biases().astype(np.int32)}
    if (stated := operator.rescale) and stated.rounding:
        by_channel["multiplier"] = np.array(stated.multipliers, np.uint32)
        by_channel["right_shift"] = np.array(stated.shifts, np.uint32)
    else:
        ratios = rules.rescale(operator, match).ratios()
        pairs = np.array([quantize_multiplier(float(ratio)) for ratio in ratios], np.int32)
        by_channel["multiplier"], by_channel["shift"] = pairs.T
    vectors = {"weights": Vector(weights, "OHWI" if weights.ndim == 4 else "OI")}
    if len(set(zero_points := operator.weights.codes.zero_points)) > 1:
        vectors["weight_zero_point"] = Vector(zero_points.astype(weights.dtype), "O")
    for name, values in by_channel.items():
        vectors[name] = Vector(np.broadcast_to(values, operator.channels).copy(), "O")
    return vectors


def _missed(operator: ops.Operator, vectors: dict[str, Vector], match: Match) -> int:
    """How many codes a design would get wrong from the files alone."""
    rule = rule_of_constants(match, vectors["multiplier"].values, vectors["shift"].values)
    output = operator.output
    codes = tensors.requantize(vectors["acc"].values, rule, output.zero_point, output.dtype)
    return int((codes != vectors["requant"].values).sum())


def _cut_off(operator: TransposedConv, axis: int) -> int:
    """The positions behind the output that products land on; negative if its last get none."""
    slide = (operator.window.y, operator.window.x)[axis - 1]
    reached = (operator.input.shape[axis] - 1) * slide.stride + slide.extent
    return reached - slide.before - operator.output.shape[axis]


def _constants(layer: Layer, match: Match, vectors: dict[str, Vector]) -> dict[str, int]:
    operator = layer.operator
    constants: dict[str, int] = {}
    shown = {"INPUT": operator.input, "OUTPUT": operator.output, "POOL": layer.output}
    for name, tensor in shown.items():
        shape = tensor.shape[1:] if len(tensor.shape) == 4 else (1, 1, *tensor.shape)[-3:]
        if isinstance(operator, ops.Dense):
            depth = operator.weights.shape[1] if name == "INPUT" else operator.channels
            shape = 1, tensor.size // depth, depth
        for axis, size in zip(("HEIGHT", "WIDTH", "CHANNELS"), (*shape, 1), strict=False):
            constants[f"{name}_{axis}"] = size
    for name, tensor in (("INPUT", operator.input), ("OUTPUT", operator.output)):
        constants |= {f"{name}_ZERO_POINT": tensor.zero_point, f"{name}_SIGNED": tensor.is_signed}
    if isinstance(operator, ops.Weighted):
        constants["WEIGHT_SIGNED"] = operator.weights.is_signed
        if "weight_zero_point" not in vectors:
            constants["WEIGHT_ZERO_POINT"] = operator.weights.codes.zero_points[0]
    if isinstance(operator, ops.Conv | TransposedConv):
        constants["GROUPS"] = operator.groups
    if isinstance(operator, ops.Conv | ops.Pool | TransposedConv):
        y, x = operator.window.y, operator.window.x
        constants |= {"KERNEL_HEIGHT": y.kernel, "KERNEL_WIDTH": x.kernel}
        constants |= {"STRIDE_Y": y.stride, "STRIDE_X": x.stride}
        constants |= {"DILATION_Y": y.dilation, "DILATION_X": x.dilation}
        constants |= {"PAD_TOP": y.before, "PAD_BOTTOM": y.after}
        constants |= {"PAD_LEFT": x.before, "PAD_RIGHT": x.after}
    if isinstance(operator, TransposedConv):
        constants |= {"TRANSPOSED": 1, "PAD_BOTTOM": _cut_off(operator, 1)}
        constants |= {"PAD_RIGHT": _cut_off(operator, 2)}
    constants["RELU_LOWER"], constants["RELU_UPPER"] = relu_bounds(layer, match)
    constants["POOLED"] = layer.pooling is not None
    constants |= {f"{name.upper()}_COUNT": vector.values.size for name, vector in vectors.items()}
    return {name: int(value) for name, value in constants.items()}
