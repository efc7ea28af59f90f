"""The weights, bias and input that a design really used, solved for from its sums."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from zeropoint.mistakes import Tries
from zeropoint.mistakes.orders import order_of, order_words
from zeropoint.model import operators as ops
from zeropoint.model.tensor import Array
from zeropoint.trace.diagnosis.evidence import LEAST_WRONG, Evidence
from zeropoint.trace.diagnosis.linear import LinearLayer

_SPARE = 4  # equations beyond the unknowns, so that a solution is no accident
_MOST_TERMS = 1200  # for a full solution
_FEW = 3  # weights that are named one by one
_SUSPECTS = 3  # weights of a channel that are tried where only codes are seen
_WEIGHT_REACH = 255


def _weight_codes(evidence: Evidence, centred: Array) -> Array:
    """As the model has them: with their zero point, and without a dense layer's kernel."""
    operator = evidence.run.operator
    assert isinstance(operator, ops.Weighted)
    shape = operator.weights.shape
    return np.asarray(centred.reshape(shape) + operator.weights.codes.spread(len(shape))[1])


def _bias_words(right: Array, used: Array) -> str:
    changed = np.flatnonzero(used != right)
    if (order := order_of(right, used)) is not None:
        return f"another channel's bias: {order_words(order, 'channel')}"
    if len(changed) > 1 and len(changed) == len(right) and not np.ptp(used - right):
        return f"every bias off by {used[0] - right[0]:+}"
    for shift in range(1, 17) if len(changed) > 1 else ():
        for way, shifted in (("left", right << shift), ("right", right >> shift)):
            if np.array_equal(shifted, used):
                return f"the bias shifted {way} by {shift} bit{'s' * (shift > 1)}"
    listed = ", ".join(f"{used[c]} in place of {right[c]} in channel {c}" for c in changed[:_FEW])
    return f"a bias of {listed}" + f", and of {len(changed) - _FEW} more" * (len(changed) > _FEW)


def _reordered_weights(right: Array, used: Array) -> Iterator[str]:
    channels, height, width, depth = right.shape
    taps = [str(place) for place in np.ndindex(height, width)]
    for axis, noun, names in ((0, "filter", None), (1, "tap", taps), (2, "input channel", None)):
        slices = (np.moveaxis(own.reshape(channels, -1, depth), axis, 0) for own in (right, used))
        if (order := order_of(*slices)) is not None:
            yield f"the weights of {order_words(order, noun, names)}"


def _changed_bits(right: Array, used: Array) -> Iterator[str]:
    mask = int(np.bitwise_or.reduce((right ^ used).ravel())) & 0xFF
    if mask and len(levels := np.unique(used & mask)) == 1:
        if mask.bit_count() == 1:
            yield f"bit {mask.bit_length() - 1} of the weights stuck at {int(levels[0] > 0)}"
        elif mask & mask + 1 == 0 and mask < 0xFF and not levels[0]:
            yield f"the lowest {mask.bit_count()} bits of the weights lost"
    factor = round((used * right).sum() / max(1, (right * right).sum()))
    if factor and np.array_equal(used, factor * right):
        yield f"every product times {factor}"


def _weight_words(evidence: Evidence, layer: LinearLayer, centred: Array) -> str:
    right, used = (_weight_codes(evidence, own) for own in (layer.weights, centred))
    places = [tuple(place) for place in np.argwhere(used != right).tolist()]
    listed = ", ".join(
        f"weight {list(place)} being {used[place]} in place of {right[place]}"
        for place in places[:_FEW]
    )
    if not centred.any():
        return "no products at all, so that each sum is its bias"
    if len(places) <= _FEW:
        return listed
    for words in (*_reordered_weights(layer.weights, centred), *_changed_bits(right, used)):
        return words
    channels = sorted({place[0] for place in places})
    where = f" of channel {channels[0]}" * (len(channels) == 1 < len(right))
    if not centred[centred != layer.weights].any():
        return f"{len(places):,} weights{where} left out, the first being {list(places[0])}"
    return f"{len(places):,} other weights{where}: {listed}, ..."


def _sparse(patches: Array, errors: Array) -> Array | None:
    """The few columns that add up to `errors`, taken greedily. The last one stands for the bias."""
    columns = np.c_[patches, np.ones(len(patches))]
    if np.count_nonzero(errors) < LEAST_WRONG:
        return None
    chosen, rest = list[int](), errors
    lengths = np.maximum(np.linalg.norm(columns, axis=0), 1)
    # One column with so many right digits is no accident; more need spare equations.
    for _ in range(max(1, min(2 * _FEW, (len(errors) - _SPARE) // 2))):
        chosen.append(int(np.argmax(np.abs(rest @ columns) / lengths)))
        factors = np.linalg.lstsq(columns[:, chosen], errors)[0]
        rest = errors - columns[:, chosen] @ factors
        if np.array_equal(columns[:, chosen] @ np.rint(factors), errors):
            steps = np.zeros(columns.shape[1])
            np.add.at(steps, chosen, np.rint(factors))
            return steps
    return None


def _least_squares(patches: Array, errors: Array) -> Array | None:
    """[term, channel], with the bias last."""
    rows, terms = patches.shape
    if terms > _MOST_TERMS or rows < terms + 1 + _SPARE:
        return None
    some = np.linspace(0, rows - 1, min(rows, 4 * terms + 64)).astype(int)
    columns = np.c_[patches[some], np.ones(len(some))]
    return np.asarray(np.rint(np.linalg.lstsq(columns, errors[some])[0]))


def _solve(layer: LinearLayer, errors: Array) -> Array | None:
    """[channel, term]: how far each weight is off, and last the bias."""
    steps, full = np.zeros((errors.shape[1], layer.terms + 1)), {}
    each = len(steps) // layer.groups
    for channel in np.flatnonzero(np.nan_to_num(errors).any(0)).tolist():
        known, (group, own) = ~np.isnan(errors[:, channel]), divmod(channel, each)
        found = _sparse(layer.patches[group][known], errors[known, channel])
        if found is None and group not in full:
            part = errors[:, group * each :][:, :each]
            whole = ~np.isnan(part).any(1)
            enough = np.count_nonzero(part[whole]) >= 2 * _SPARE
            full[group] = (
                _least_squares(layer.patches[group][whole], part[whole]) if enough else None
            )
        if found is None and (solution := full[group]) is not None:
            found = solution[:, own]
        if found is None:
            return None
        steps[channel] = found
    return steps.astype(np.int64)


def solved_weights(layer: LinearLayer, evidence: Evidence) -> Tries:
    if "acc" not in evidence.seen:
        yield from _one_weight(layer, evidence)
        return
    errors = evidence.sum_errors
    if len(errors) < LEAST_WRONG:  # too few sums of a channel to tell a bias from noise
        bias = layer.bias + np.nan_to_num(errors[0]).astype(np.int64)
        if order_of(layer.bias, bias) is not None and len(set(bias)) > 1 and bias.all():
            yield _bias_words(layer.bias, bias), layer.products + bias
    elif (steps := _solve(layer, errors)) is not None and steps.any():
        weights = layer.weights + steps[:, :-1].reshape(layer.weights.shape)
        bias = layer.bias + steps[:, -1]
        words = [_weight_words(evidence, layer, weights)] if steps[:, :-1].any() else []
        words += [_bias_words(layer.bias, bias)] if steps[:, -1].any() else []
        yield ", and ".join(words), replace(layer, bias=bias).sums(layer.patches, weights)


def _one_weight(layer: LinearLayer, evidence: Evidence) -> Tries:
    """Codes give the sums only roughly, so each likely weight is tried with each likely value."""
    wrong = evidence.wrong_in_channels()
    if np.count_nonzero(wrong) != 1 or wrong.sum() < _SPARE:
        return
    channel = int(wrong.argmax())
    errors, patches = evidence.sum_errors[:, channel], layer.patches_of(channel)
    known, sums = ~np.isnan(errors), layer.products + layer.bias
    squares = np.maximum((patches[known] ** 2).sum(0), 1)
    estimates = errors[known] @ patches[known] / squares
    for term in np.argsort(-(estimates**2) * squares)[:_SUSPECTS].tolist():
        reach = 4 + int(abs(estimates[term])) // 2
        steps = round(estimates[term]) + np.array(sorted(range(-reach, reach + 1), key=abs))
        for step in steps[(steps != 0) & (np.abs(steps) <= _WEIGHT_REACH)].tolist():
            weights, changed = layer.weights.copy(), sums.copy()
            weights.reshape(len(weights), -1)[channel, term] += step
            changed[:, channel] += step * patches[:, term].astype(np.int64)
            yield _weight_words(evidence, layer, weights), changed


def solved_input(layer: LinearLayer, evidence: Evidence) -> Tries:
    """One value of the input, which must be under the window of the first wrong sum."""
    errors = np.nan_to_num(evidence.sum_errors)
    if "acc" not in evidence.seen or not errors.any():
        return
    row, channel = np.argwhere(errors)[0]
    each, codes = len(layer.weights) // layer.groups, evidence.run.operands[0]
    group = slice(channel // each * each, channel // each * each + each)
    weights = layer.weights.reshape(-1, layer.terms)
    steps = errors[row, channel] // np.where(weights[channel], weights[channel], np.inf)
    fitting = (weights[group] * steps == errors[row, group, None]).all(0)
    numbers = np.arange(1, layer.image.size + 1).reshape(layer.image.shape)
    elements = replace(layer, image=numbers).patches_of(channel)[row].astype(int) - 1
    for term in np.flatnonzero(fitting & (elements >= 0) & (np.abs(steps) < 256))[:16]:
        image, element, step = layer.image.copy(), elements[term], int(steps[term])
        image.ravel()[element] += step
        place, code = np.unravel_index(element, codes.shape), int(codes.ravel()[element])
        words = f"input {list(map(int, place))} being {code + step} in place of {code}"
        yield words, replace(layer, image=image).sums()
