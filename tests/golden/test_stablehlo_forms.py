"""The spellings whose result StableHLO fixes, and the bounds on those whose result it does not."""

import numpy as np
import pytest

from support.mlir import Coded, plain
from zeropoint import api
from zeropoint.formats.load import parse_model
from zeropoint.golden.network import infer
from zeropoint.model.match import Match

X = np.arange(-128, 128, dtype=np.int8).reshape(1, 256)
SOURCE, REALS = Coded(X.shape, 0.25), plain(X.shape, "f32")


def program_of(body, result, dequantizes=True):
    """`body` makes %r of the codes %x, or of their real values %d."""
    start = f"%d = stablehlo.uniform_dequantize %x : ({SOURCE}) -> {REALS}"
    end = f"%y = stablehlo.uniform_quantize %r : ({plain(result.shape, 'f32')}) -> {result}"
    lines = [start, body, end] if dequantizes else [body.replace("%r", "%y")]
    text = "\n".join(
        [f"func.func @main(%x: {SOURCE}) -> {result} {{", *lines, f"return %y : {result} }}"]
    )
    return api.compile_model(parse_model(text.encode(), "m.mlir"))


def test_an_add_of_codes_is_exact_and_one_of_floats_is_within_its_bound():
    result = Coded(X.shape, 1.0)
    of_codes = f"%r = stablehlo.add %x, %x : ({SOURCE}, {SOURCE}) -> {result}"
    assert not program_of(of_codes, result, dequantizes=False).inexact
    program = program_of(f"%r = stablehlo.add %d, %d : {REALS}", result)
    (ours,) = infer(program.model.graph, [X], Match.STABLEHLO).outputs
    (entry,) = program.inexact
    assert entry.max_codes == np.abs(ours - np.rint(X / 2)).max() == 1


def test_an_add_of_floats_is_exact_if_no_pair_differs():
    assert not program_of(f"%r = stablehlo.add %d, %d : {REALS}", SOURCE).inexact


def test_a_product_of_floats_is_flagged():
    body = (
        "%r = stablehlo.dot_general %d, %d, contracting_dims = [1] x [1] "
        f": ({REALS}, {REALS}) -> {plain((1, 1), 'f32')}"
    )
    (entry,) = program_of(body, Coded((1, 1), 1000.0)).inexact
    assert "sums in float32" in entry.reason
    assert entry.max_codes == 1


@pytest.mark.parametrize(
    ("function", "scale", "is_exact"),
    [("logistic", 1 / 255, False), ("logistic", 1 / 256, True), ("abs", 0.5, True)],
)
def test_only_an_approximated_function_must_avoid_ties(function, scale, is_exact):
    program = program_of(f"%r = stablehlo.{function} %d : {REALS}", Coded(X.shape, scale, -128))
    assert (not program.inexact) == is_exact
