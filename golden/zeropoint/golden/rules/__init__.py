"""The rule by which each runtime computes an operator, and whether that is exact.

Each runtime has a module here. The functions below ask the one that `match` names.
"""

from typing import NamedTuple

import numpy as np

from zeropoint.golden import rounding
from zeropoint.golden.caching import per_operator
from zeropoint.golden.resampling import Taps
from zeropoint.golden.rounding import Rescale
from zeropoint.golden.rules import exact, litert, onnxruntime, stablehlo, tflite_micro
from zeropoint.golden.rules.runtime import Context, OtherReleases, Rule
from zeropoint.model import operators as ops
from zeropoint.model.code_operators import PairFunction
from zeropoint.model.functions import Function
from zeropoint.model.inexact import Inexact
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.movement import Copy
from zeropoint.model.refusal import Refusal
from zeropoint.model.tensor import Array, Tensor, UnsupportedError, centred_codes

RUNTIMES = {
    Match.TFLITE_MICRO: tflite_micro.RUNTIME,
    Match.LITERT: litert.RUNTIME,
    Match.ONNXRUNTIME: onnxruntime.RUNTIME,
    Match.STABLEHLO: stablehlo.RUNTIME,
    Match.EXACT: exact.RUNTIME,
}


def rule_of(operator: ops.Operator, match: Match) -> Rule:
    return RUNTIMES[match].rule(operator)


def missing_rules(model: Model, match: Match) -> list[Refusal]:
    """The operators for which the runtime has no rule, at all or in their form."""
    context, refusals = Context(model), []
    for operator in model.graph.operators:
        try:
            reasons = [check(operator, context) for check in rule_of(operator, match).requires]
        except UnsupportedError as error:
            reasons = [str(error)]
        refusals += [Refusal(operator.origin, f"--match {match} {why}") for why in reasons if why]
    return refusals


def inexact_reasons(model: Model, match: Match) -> list[Inexact]:
    """Why the runtime's own result can differ from its rules', for a model that misses none."""
    context, graph = Context(model), model.graph
    layers = {operator: n for n, layer in enumerate(graph.layers) for operator in layer.operators}
    of_model = (condition(context) for condition in RUNTIMES[match].exact_if)
    # Of an operator's layers the first, since all that follows depends on it. A copy is a state's.
    ranked = sorted(layers.items(), key=lambda item: (isinstance(item[0], Copy), item[1]))
    origins = {operator.origin: number for operator, number in reversed(ranked)}
    found = [
        Inexact(origins.get(caveat.origin) if caveat.origin else None, str(caveat))
        for caveat in model.caveats
        if caveat.concerns(match)
    ]
    found += [deviation.of("the model", None, match) for deviation in of_model if deviation]
    return found + [
        deviation.of(operator.origin, layers.get(operator), match)
        for operator in graph.operators
        for condition in rule_of(operator, match).exact_if
        if (deviation := condition(operator, context))
    ]


class Scope(NamedTuple):
    """What a verdict on exactness holds for."""

    platform: str | None  # None for every CPU and build
    excluded_inputs: tuple[str, ...]  # those for which the runtime has no result
    other_releases: tuple[OtherReleases, ...]  # which `platform` names too


def scope_of(model: Model, match: Match) -> Scope:
    context = Context(model)
    excluded = (
        f"{operator.origin}: {match} {what}"
        for operator in model.graph.operators
        for describe in rule_of(operator, match).fails_on
        if (what := describe(operator, context))
    )
    platform, others = RUNTIMES[match].platform(context), RUNTIMES[match].other_releases(context)
    releases = tuple(others)
    return Scope(platform and "; ".join((platform, *map(str, releases))), tuple(excluded), releases)


def product_rescale(match: Match, first: float, second: Array, output: float) -> Rescale:
    """The rule for a sum of products: m = first * second / output."""
    return RUNTIMES[match].product_rescale(first, second, output)


@per_operator
def rescale(operator: ops.Operator, match: Match) -> Rescale:
    """The rule from the operator's accumulator to its output."""
    runtime, output, sums = RUNTIMES[match], operator.output, operator.sum_codes
    if operator.rescale:
        return rounding.StatedRescale(operator.rescale)
    if sums and output.is_wide and sums.equals(output.codes):
        return rounding.IDENTITY
    if sums and runtime.sum_rescale:
        return runtime.sum_rescale(sums, output.scale)
    if sums:
        return runtime.product_rescale(1.0, sums.scales, output.scale)
    if isinstance(operator, ops.Mean):
        return average_rescale(operator, match, operator.count)
    return runtime.rule(operator).rescale(operator)


@per_operator
def average_rescale(operator: ops.Operator, match: Match, count: int) -> Rescale:
    """The rule from the sum of `count` values to their average."""
    return rule_of(operator, match).average(operator, count)


def taps(operator: ops.Operator, match: Match) -> tuple[Taps, Taps]:
    """The rows and the columns that a bilinear resize reads, with their weights."""
    along = rule_of(operator, match).taps
    return along(operator, 1), along(operator, 2)


def zero_points(operator: ops.Operator, match: Match) -> tuple[int, int]:
    """What the runtime subtracts from the input, and adds to the output."""
    rule = rule_of(operator, match)
    if rule.on_raw_codes(operator):
        return 0, 0
    return operator.input.zero_point, rule.output_coding(operator).zero_point


@per_operator
def activation_range(operator: ops.Operator, match: Match) -> tuple[int, int]:
    """The codes of the activation's bounds. Real zero is the output's zero point."""
    return RUNTIMES[match].activation_range(operator)


def quantize(reals: Array, coded_as: Tensor, match: Match) -> Array:
    scales, zero_points = coded_as.codes.spread(len(coded_as.shape))
    if coded_as.codes.axis is None:
        scales, zero_points = scales.reshape(()), zero_points.reshape(())
    with np.errstate(all="ignore"):
        steps = np.asarray(RUNTIMES[match].quantize(reals, scales, zero_points))
    codes = np.clip(rounding.to_integers(steps) + zero_points, *coded_as.limits)
    return np.asarray(codes, coded_as.dtype)


@per_operator
def code_table(operator: ops.Operator, match: Match) -> Array:
    """The output for each input code, or each pair of them, in the order of `all_codes`.

    A function has a row for each of its variants.
    """
    if isinstance(operator, Function) and operator.reals is not None:
        return quantize(operator.reals, operator.output, match)[None]
    if isinstance(operator, ops.Requantize):
        centred, zero_point = centred_codes(operator.input), zero_points(operator, match)[1]
        codes: Array = rescale(operator, match)(centred, zero_point)
    else:
        with np.errstate(all="ignore"):
            codes = rule_of(operator, match).table(operator)
    codes = np.atleast_2d(codes) if isinstance(operator, Function) else codes
    return rounding.saturate(codes, operator.output.dtype)


@per_operator
def pair_table(operator: PairFunction, match: Match) -> Array:
    """The output for each pair of codes, within the activation's bounds."""
    with np.errstate(all="ignore"):
        values, output = rule_of(operator, match).table(operator), operator.output
    bounds = (0, 1) if output.is_plain else activation_range(operator, match)
    return np.asarray(np.clip(values, *bounds), output.dtype)
