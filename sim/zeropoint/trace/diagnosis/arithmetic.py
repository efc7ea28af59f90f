"""Mistakes in a layer's arithmetic. Each is computed, and counts only if it gives the trace."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from zeropoint import mistakes
from zeropoint.golden import rules, tensors
from zeropoint.golden.operators import Stages
from zeropoint.golden.rounding import (
    to_integers,
    wrap_int32,
)
from zeropoint.mistakes import pools, relus, requantizers
from zeropoint.mistakes.widths import misread
from zeropoint.model import operators as ops
from zeropoint.model.match import Match
from zeropoint.model.movement import Pad
from zeropoint.model.tensor import (
    CODE_TYPES,
    Array,
    Tensor,
    UnsupportedError,
    all_codes,
    centred_codes,
    code_range,
    require,
)
from zeropoint.model.window import Window
from zeropoint.trace.comparator import Difference
from zeropoint.trace.diagnosis.layer_run import LayerRun
from zeropoint.trace.diagnosis.order import GROUPS, channels_first, reversed_groups

Tries = Iterator[tuple[str, Stages]]  # each form of a mistake: its words, and what it gives
Family = Callable[[requantizers.Requantizer], mistakes.Tries]
_SCALES_TRIED = 8
_OWN = "another rounding: {}"  # than the one that a layer states


def _other_sign(values: Array) -> Array:
    require(values.dtype in CODE_TYPES, "they are not 8-bit codes")
    return values.view(np.uint8 if values.dtype == np.int8 else np.int8)


def _misread(values: Array) -> str:
    return misread(code_range(values.dtype))


def _recoded(tensor: Tensor, other_sign: bool = False, centred: bool = True) -> Tensor:
    zero_points = tensor.codes.zero_points.astype(tensor.dtype) * centred
    data = tensor.data
    if other_sign:
        zero_points, data = _other_sign(zero_points), None if data is None else _other_sign(data)
    codes = replace(tensor.codes, zero_points=zero_points.astype(np.int64))
    return replace(tensor, dtype=zero_points.dtype, quantization=codes, data=data)


def _with(run: LayerRun, source: Tensor, weights: Tensor | None, padding: int) -> Stages:
    """The layer, with its input and weights read in another way, and a code for its padding."""
    operator, (codes, *others) = run.operator, run.operands
    changes: dict[str, object] = {}
    if isinstance(operator, ops.Conv):
        down, across = operator.window.y, operator.window.x
        margins = ((0, 0), (down.before, down.after), (across.before, across.after), (0, 0))
        codes = np.pad(codes, margins, constant_values=padding)
        changes["window"] = Window(*(replace(s, before=0, after=0) for s in (down, across)))
    if weights:
        changes["weights"], others = weights, [other.view(weights.dtype) for other in others]
    changes["input"] = replace(source, shape=codes.shape, data=None)
    changed = replace(operator, **changes)  # type: ignore[arg-type]
    return run.run(changed, [codes.view(source.dtype), *others], run.match)


def _weights(run: LayerRun) -> Tensor | None:
    return run.operator.weights if isinstance(run.operator, ops.Weighted) else None


def _zero_point_not_subtracted(run: LayerRun) -> Tries:
    source, weights = run.operator.input, _weights(run)
    raw, zero_point = _recoded(source, centred=False), source.zero_point
    words = f"the input's zero point ({zero_point}) not subtracted"
    for padding in (zero_point, 0):
        yield words, _with(run, raw, weights, padding)
    if weights and weights.codes.zero_points.any():
        raw_weights = _recoded(weights, centred=False)
        yield "the weights' zero point not subtracted", _with(run, source, raw_weights, zero_point)
        for padding in (zero_point, 0):
            words = "the zero point not subtracted, from both the input and the weights"
            yield words, _with(run, raw, raw_weights, padding)


def _in_requantizer(run: LayerRun, family: Family, form: str = "{}") -> Tries:
    for words, codes in family(run.requantizer) if run.requantizer else ():
        yield form.format(words), run.with_requant(codes)


def _in_relu(run: LayerRun, family: Callable[[relus.Clamp], mistakes.Tries]) -> Tries:
    for words, codes in family(run.clamp):
        yield words, run.with_relu(codes.astype(run.golden.relu.dtype))


def _padding_with_zero(run: LayerRun) -> Tries:
    operator, pooling = run.operator, run.layer.pooling
    words = f"padding with 0 in place of the zero point ({operator.input.zero_point})"
    if isinstance(operator, ops.Conv):
        yield words, _with(run, operator.input, None, 0)
    if isinstance(operator, Pad):
        yield words, run.run(replace(operator, value=0), run.operands, run.match)
    words = "padding with 0, which wins the pool where the codes are below it"
    if pooling:
        taps = list(tensors.taps(run.golden.relu, pooling.window, 0))
        yield words, replace(run.golden, pool=np.max(taps, 0))
    elif isinstance(operator, ops.MaxPool):
        codes = np.max(list(tensors.taps(run.operands[0], operator.window, 0)), 0)
        centred = tensors.centre(codes, operator.output.zero_point)
        yield words, replace(run.with_requant(codes), acc=centred)


def _sign_of_operands(run: LayerRun) -> Tries:
    source, weights = run.operator.input, _weights(run)
    other, zero_point = _recoded(source, other_sign=True), source.zero_point
    words = _misread(run.operands[0])
    yield f"{words}, in the input", _with(run, other, weights, zero_point)
    codes, *others = run.operands
    inverted = replace(
        run, operands=[np.asarray(codes.view(np.uint8) ^ 128).view(codes.dtype), *others]
    )
    for padding in (zero_point, zero_point ^ (-128 if codes.dtype == np.int8 else 128)):
        stages = _with(inverted, source, weights, padding)
        yield f"{words}, in the input: its sign bit is inverted", stages
    if weights:
        other_weights = _recoded(weights, other_sign=True)
        in_weights = f"{_misread(np.zeros(0, weights.dtype))}, in the weights"
        yield in_weights, _with(run, source, other_weights, zero_point)
        yield f"{words}, in the input and the weights", _with(run, other, other_weights, zero_point)


def _sign_of_codes_alone(run: LayerRun) -> Tries:
    """The input's codes are misread and its zero point is not, so each is 0 or 256 off."""
    operator, (codes, *others), scaling = run.operator, run.operands, run.scaling
    if not isinstance(operator, ops.Weighted) or not scaling:
        return
    zero_point = operator.input.zero_point
    raw = replace(_recoded(operator.input, centred=False), dtype=np.dtype(np.int8))
    for wraps in (False, True):  # at the 9 bits that hold any right difference
        centred = _other_sign(all_codes(codes.dtype)).astype(np.int64) - zero_point
        centred = (centred + 256) % 512 - 256 if wraps else centred
        steps = ((centred - centred_codes(operator.input)) // 256).astype(np.int8)
        counting = replace(run, operands=[steps[codes.view(np.uint8)], *others])
        for padding in (int(steps[zero_point]), 0):
            misread = np.asarray(_with(counting, raw, None, padding).acc) - operator.biases()
            sums = wrap_int32(scaling.accumulators + 256 * misread)
            stages = run.with_requant(replace(scaling, accumulators=sums).codes())
            yield f"{_misread(codes)}, in the input", replace(stages, acc=sums)


def _sign_of_results(run: LayerRun) -> Tries:
    golden, dtype = run.golden, run.golden.requant.dtype
    require(dtype in CODE_TYPES, "they are not 8-bit codes")
    yield from _in_relu(run, relus.signs)
    if pooling := run.layer.pooling:
        least = 0 if dtype == np.int8 else 128  # as the other sign reads it
        taps = list(tensors.taps(golden.relu, pooling.window, least))
        for words, pooled in pools.signs(np.array(taps), code_range(dtype)):
            yield words, replace(golden, pool=pooled.astype(dtype))
    yield from _in_requantizer(run, requantizers.signs)
    if scaling := run.scaling:
        steps = to_integers(np.rint(scaling.accumulators.astype(np.uint32) * scaling.multipliers))
        codes = np.where(scaling.accumulators < 0, steps + scaling.zero_points, scaling.codes())
        yield "signed read as unsigned, in the accumulator", run.with_requant(codes)


def _input_order(run: LayerRun) -> Tries:
    codes, *others = run.operands
    image = codes.reshape(run.image_shape)
    inputs = {
        f"reversed byte lanes in its input, {size} at a time": reversed_groups(codes, size)
        for size in GROUPS
    }
    if image.ndim > 2:
        inputs["its input in NCHW order in place of NHWC"] = channels_first(image)
        planes = image.reshape(channels_first(image).shape)
        inputs["its NHWC input read as NCHW"] = np.moveaxis(planes, 1, -1)
    for words, other in inputs.items():
        if other is not None:
            yield words, run.run(run.operator, [other.reshape(codes.shape), *others], run.match)


def _other_rounding(run: LayerRun) -> Tries:
    """Runtimes that agree on this layer are named together."""
    results: list[tuple[list[str], Stages]] = []
    for match in Match:
        with suppress(UnsupportedError):
            stages = run.under(match)
            same = [
                names for names, seen in results if np.array_equal(seen.requant, stages.requant)
            ]
            if same:
                same[0].append(match)
            else:
                results.append(([match], stages))
    for names, stages in results:
        rule = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        yield f"another runtime's rounding: that of --match {rule}, not {run.match}", stages
    form = f"another runtime's rounding: {{}}, not as {run.match}"
    yield from _in_requantizer(run, requantizers.other_ties, _OWN if run.operator.rescale else form)


def _truncation(run: LayerRun) -> Tries:
    form = _OWN if run.operator.rescale else "{} in place of rounding"
    return _in_requantizer(run, requantizers.truncations, form)


def _one_scale(run: LayerRun, right_channels: list[int]) -> Tries:
    operator, scaling = run.operator, run.scaling
    if not isinstance(operator, ops.Weighted) or not scaling:
        return
    scales = operator.weights.codes.scales
    channels = np.arange(len(scales))
    likely = [0, channels[-1], scales.argmax(), scales.argmin(), *right_channels][:_SCALES_TRIED]
    tries = {
        f", that of channel {one}": scales[[one]] for one in map(int, likely) if one in channels
    }
    tries[", their mean"] = scales.mean(keepdims=True)
    for size in GROUPS:
        tries[f" of each group of {size}, that of its first"] = scales[channels // size * size]
    for which, used in tries.items() if len(scales) > 1 else ():
        rule = rules.product_rescale(run.match, operator.input.scale, used, operator.output.scale)
        codes = rule(scaling.accumulators, operator.output.zero_point)
        yield f"one scale for all channels{which}", run.with_requant(codes)


def _relu_against_zero(run: LayerRun) -> Tries:
    return _in_relu(run, relus.against_zero)


def arithmetic_mistakes(run: LayerRun, seen: Mapping[str, Difference]) -> list[str]:
    """`seen` ends with the first wrong stage. A mistake must leave those before it as they are."""

    def fits(stages: Stages) -> bool:
        return all(one.fits(getattr(stages, stage)) for stage, one in seen.items())

    wrong = list(seen.values())[-1].wrong
    right_channels = np.flatnonzero(~wrong.reshape(-1, wrong.shape[-1]).any(0)).tolist()
    families: tuple[Callable[[LayerRun], Tries], ...] = (
        _zero_point_not_subtracted,
        _padding_with_zero,
        lambda run: chain(_sign_of_operands(run), _sign_of_codes_alone(run)),
        _input_order,
        _other_rounding,
        _truncation,
        lambda run: _in_requantizer(run, requantizers.wrapping),
        lambda run: _in_requantizer(run, requantizers.lost_zero_points),
        lambda run: _one_scale(run, right_channels),
        _relu_against_zero,
        _sign_of_results,
    )
    found: list[str] = []
    for mistake in families:
        if found and mistake is _sign_of_results:
            break  # it can do what a wrap or a ReLU does, in a longer way
        with suppress(UnsupportedError):  # the operator has no such form
            fitting = (w for w, stages in mistake(run) if fits(stages))
            # Behind a pool, these have forms that differ and that give the same.
            is_ambiguous = mistake in (_relu_against_zero, _sign_of_results)
            if words := "; or with ".join(dict.fromkeys(islice(fitting, 1 + is_ambiguous))):
                joint = "when" if mistake is _padding_with_zero else "with"
                found.append(f"equals golden {joint} {words}")
    return found
