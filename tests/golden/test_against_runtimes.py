"""Golden against TFLite Micro, LiteRT and ONNX Runtime themselves."""

import numpy as np
import pytest

from support.files import FORMS, as_file, runtime_differences, style_for
from support.graphs import chain, make, random_codes, tensor
from zeropoint.golden.network import infer
from zeropoint.golden.rules import rule_of
from zeropoint.golden.rules.runtime import Context
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import CURVES, Function, curve_term
from zeropoint.model.match import Match
from zeropoint.model.tensor import all_codes
from zeropoint.regress.generator import Network, random_network, tie_network
from zeropoint.runtimes.oracles import run_runtime

each_form = pytest.mark.parametrize("form", FORMS)


def assert_equal_to_runtime(network, form, seed):
    model, inputs = as_file(network, form)
    (answer,) = run_runtime(FORMS[form], model.source, [inputs])
    differences = runtime_differences(model, inputs, answer, FORMS[form])
    assert differences
    for operator, difference in differences.items():
        conditions = rule_of(operator, FORMS[form]).exact_if
        is_foretold = any(condition(operator, Context(model)) for condition in conditions)
        assert difference <= is_foretold, f"seed {seed}: {operator.origin}"


def scale(random, least=-7, most=-2):
    return 2 ** random.uniform(least, most)


@each_form
@pytest.mark.parametrize("as_conv", [True, False], ids=["conv", "dense"])
def test_near_ties(form, as_conv):
    for seed in range(40):
        style = style_for(form, seed)
        channels = 1 if seed % 2 or style.dtype == np.uint8 else 96
        assert_equal_to_runtime(tie_network(seed, style, (-23, 0), channels, as_conv), form, seed)


def test_the_near_ties_tell_the_rules_apart():
    networks = [tie_network(seed, style_for("tflite-micro", seed), (-23, 0)) for seed in range(10)]
    rules = (Match.TFLITE_MICRO, Match.LITERT, Match.STABLEHLO, Match.EXACT)
    outputs = {
        b"".join(infer(n.graph, n.inputs, rule).outputs[0].tobytes() for n in networks)
        for rule in rules
    }
    assert len(outputs) == len(rules)


@each_form
@pytest.mark.parametrize("curve", CURVES)
def test_tables_on_all_256_inputs(form, curve):
    fixed = {Formula.LOGISTIC: (1 / 256, -128), Formula.TANH: (1 / 128, 0)}
    for seed in range(40):
        random = np.random.default_rng(seed)
        x = tensor((1, 256), scale(random, -8, 0), random.integers(-128, 128))
        y = tensor(
            x.shape, *fixed.get(curve, (x.scale * scale(random, -2, 1), random.integers(-128, 128)))
        )
        graph = chain(make(Function, x, y, term=curve_term(curve, random.uniform(-0.5, 1.5))))
        assert_equal_to_runtime(Network(graph, [all_codes(x.dtype)[None]]), form, seed)


@each_form
@pytest.mark.parametrize(
    "bounds", [ops.UNBOUNDED, ops.RELU, ops.RELU6], ids=["plain", "relu", "relu6"]
)
def test_changes_of_scale_on_all_256_inputs(form, bounds):
    for seed in range(40):
        random = np.random.default_rng(seed)
        x, y = (
            tensor((1, 256), scale(random, -5, -2), random.integers(-128, 128)) for _ in range(2)
        )
        graph = chain(make(ops.Requantize, x, y, activation=bounds))
        assert_equal_to_runtime(Network(graph, [all_codes(x.dtype)[None]]), form, seed)


@each_form
@pytest.mark.parametrize("kind", ["add", "subtract", "multiply"])
def test_binary_operators_on_all_65536_pairs(form, kind):
    codes = all_codes(np.dtype(np.int8))
    inputs = [np.repeat(codes, 256)[None], np.tile(codes, 256)[None]]
    for seed in range(20):
        random = np.random.default_rng(seed)
        a, b = (tensor((1, 65536), scale(random), random.integers(-128, 128)) for _ in range(2))
        typical = a.scale * b.scale * 64 if kind == "multiply" else a.scale + b.scale
        y = tensor(a.shape, typical * scale(random, -1, 1), random.integers(-128, 128))
        if kind == "multiply":
            operator = make(ops.Multiply, a, y, second=b)
        else:
            operator = make(ops.Add, a, y, second=b, subtracts=kind == "subtract")
        assert_equal_to_runtime(Network(chain(operator), inputs), form, seed)


@each_form
def test_softmax(form):
    for seed, length in enumerate((1, 2, 3, 10, 12, 100, 1000) * 3):
        x = tensor((20_000 // length, length), scale(np.random.default_rng(seed), -7, 0), 3)
        graph = chain(make(ops.Softmax, x, tensor(x.shape, 1 / 256, -128)))
        assert_equal_to_runtime(Network(graph, [random_codes(x.shape, seed=seed)]), form, seed)


@each_form
def test_float_edges_next_to_every_tie(form):
    for seed in range(20):
        random = np.random.default_rng(seed)
        coded = tensor((1, 512 * 5), scale(random) if seed else 0.25, random.integers(-128, 128))
        ties = ((np.arange(-256, 256) + 0.5) * coded.scale).astype(np.float32)
        reals = (ties.view(np.int32)[:, None] + np.arange(-2, 3, dtype=np.int32)).view(np.float32)
        first = make(ops.Quantize, tensor(coded.shape, dtype=np.float32), coded)
        graph = chain(first, make(ops.Dequantize, coded, tensor(coded.shape, dtype=np.float32)))
        assert_equal_to_runtime(Network(graph, [reals.reshape(coded.shape)]), form, seed)


@each_form
def test_random_networks_at_every_layer(form):
    for seed in range(1000, 1060):
        assert_equal_to_runtime(
            random_network(seed, style_for(form, seed), range(3, 9)), form, seed
        )
