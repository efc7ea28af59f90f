"""Floats, indices and L2 normalization on the host, in files that the tests write."""

from dataclasses import replace

import numpy as np
import pytest

from support.graphs import constant, random_codes, tensor
from zeropoint import api
from zeropoint.compiler.compile import compile_model
from zeropoint.errors import InputError
from zeropoint.formats.load import parse_model
from zeropoint.formats.tflite.file_builder import TfliteFile
from zeropoint.golden.last_bits import float_errors
from zeropoint.golden.network import infer
from zeropoint.isa.config import BASE
from zeropoint.model import formulas
from zeropoint.model.match import Match
from zeropoint.model.tensor import Tensor
from zeropoint.regress.model_files.judging import Claim, judge
from zeropoint.regress.model_files.plans import FORMATS, Plan
from zeropoint.runtimes.oracles import run_runtime


def plain(shape, dtype=np.float32):
    return Tensor(tensor(shape).name, shape, np.dtype(dtype))


def floats(values):
    return constant(values, None, dtype=np.float32)


class Chain:
    """A dense layer that passes its codes on, and then one operator after the other."""

    def __init__(self, depth=4):
        self.file, self.input = TfliteFile(), tensor((1, depth), 0.5)
        self.last = self.input
        self.then("FULLY_CONNECTED", tensor((1, depth), 0.5), constant(np.eye(depth)), None)

    def then(self, operator, output, *others, options=None, **fields):
        self.file.add(operator, [self.last, *others], [output], options, **fields)
        self.last = output
        return self

    def real(self):
        return self.then("DEQUANTIZE", plain(self.last.shape))

    def model(self):
        return parse_model(self.file.finish([self.input], [self.last]), "m.tflite")


def result(model, codes):
    return api.run_golden(model, np.int8([codes])).outputs[0].ravel().tolist()


def test_a_float_function_between_codes_is_a_table_in_the_core():
    chain = Chain().real().then("NEG", plain((1, 4))).then("MUL", plain((1, 4)), floats(3))
    model = chain.then("QUANTIZE", tensor((1, 4), 1.5, 2)).model()
    program = api.compile_model(model)
    assert (model.graph.host_operators, program.inexact) == ([], ())
    run = api.simulate(program, np.int8([[-128, -1, 0, 9]]))
    assert (run.ok, run.outputs[0].tolist()) == (True, [[127, 3, 2, -7]])


def test_a_table_with_inputs_outside_its_function_is_not_exact():
    model = Chain().real().then("LOG", plain((1, 4))).then("QUANTIZE", tensor((1, 4))).model()
    (entry,) = api.compile_model(model).inexact
    assert (entry.max_codes, "at 129 of 256 inputs" in entry.reason) == (None, True)


def test_l2_normalization_gives_128ths():
    model = Chain().then("L2_NORMALIZATION", tensor((1, 4), 1 / 128)).model()
    assert result(model, [30, 0, -40, 0]) == [77, 0, -102, 0]


def test_an_index_out_of_range_is_an_error_that_names_the_operator():
    chain, axis = Chain(), constant(1, None, dtype=np.int32)
    chain.then("ARG_MAX", index := plain((1,), np.int32), axis, options="ArgMaxOptions")
    chain.last = floats([10, 20, 30])
    model = chain.then("GATHER", plain((1,)), index).model()
    assert result(model, [5, 9, 9, 1]) == [20]
    with pytest.raises(InputError, match=r"GATHER.* an index is outside \[3\]"):
        result(model, [5, 9, 9, 10])


def test_an_index_that_only_the_cores_fault_puts_out_of_range_is_a_mismatch():
    def program(weights):
        chain, axis = Chain(), constant(1, None, dtype=np.int32)
        chain.then("FULLY_CONNECTED", tensor((1, 4), 1.0), constant(2 * weights), None)
        chain.then("ARG_MAX", index := plain((1,), np.int32), axis, options="ArgMaxOptions")
        chain.last = floats([10, 20, 30])
        model = chain.then("GATHER", plain((1,)), index).model()
        return compile_model(model, passes=())

    faulty = replace(program(np.eye(4)), image=program(np.eye(4)[::-1]).image)
    mismatch = api.simulate(faulty, np.int8([[9, 1, 2, 3]])).first_mismatch
    assert (mismatch.layer_index, mismatch.expected, mismatch.got) == (1, 18, 6)


def test_a_float_head_counts_its_macs_and_a_heavy_one_is_refused():
    def head(channels):
        weights = floats(np.ones((channels, 64)))
        return Chain(64).real().then("FULLY_CONNECTED", plain((1, channels)), weights, None).model()

    assert [operator.macs for operator in head(3).graph.host_operators] == [0, 192]
    assert result(head(3), [1] * 64) == [32] * 3
    with pytest.raises(InputError, match="4,194,368 MACs here, and the host's limit is 4,194,304"):
        head(2**16 + 1)


def test_a_float_convolution_is_refused():
    chain = Chain().then(
        "RESHAPE", tensor((1, 1, 1, 4), 0.5), constant([1, 1, 1, 4], None, 0, "i4")
    )
    window = {"options": "Conv2DOptions", "StrideH": 1, "StrideW": 1}
    chain.real().then("CONV_2D", plain((1, 1, 1, 1)), floats(np.ones((1, 1, 1, 4))), None, **window)
    with pytest.raises(InputError, match=r"CONV_2D.* float32"):
        chain.model()


@pytest.mark.parametrize(("factor", "cause"), [(1 + 2**-22, "runtime"), (1.001, "golden")])
def test_the_runtime_is_blamed_only_for_the_last_bits(monkeypatch, factor, cause):
    monkeypatch.setitem(formulas.FUNCTIONS, formulas.Formula.EXP, lambda x: np.exp(x) * factor)
    program = api.compile_model(Chain().real().then("EXP", plain((1, 4))).model())
    assert "last bits" in program.inexact[0].reason
    verdict = api.simulate(program, random_codes((1, 4)) // 8, against_runtime=True).runtime
    assert (verdict.cause, verdict.first_mismatch is None) == (cause, cause == "runtime")


@pytest.mark.parametrize("match", ["litert", "tflite-micro"])
@pytest.mark.parametrize("name", ["EXP", "COS", "SIN", "ELU", "TANH", "LOGISTIC", "HARD_SWISH"])
def test_the_last_bits_of_a_function_stay_within_their_bound_for_large_inputs(name, match):
    """LiteRT's exp is off by about 0.4 of its last bit for each unit of its input."""
    chain = Chain(256).real().then("MUL", plain((1, 256)), floats(1.3579))
    model = chain.then(name, plain((1, 256))).model()
    graph, x = model.graph, np.arange(-128, 128, dtype=np.int8)[None]
    run = infer(graph, [x], Match(match))
    (theirs,) = run_runtime(match, model.source, [[x]], shows=False)[0].outputs
    bounds = float_errors(graph.operators, run.values)[graph.outputs[0]]
    assert np.isfinite(bounds).all()
    assert (np.abs(theirs.astype(float) - run.outputs[0]) <= bounds).all()


@pytest.mark.parametrize("runtime", list(FORMATS))
@pytest.mark.parametrize("count", [4, pytest.param(150, marks=pytest.mark.long)])
def test_what_check_says_of_random_host_operators_is_true(runtime, count):
    names = [name for name, recipe in FORMATS[runtime].recipes.items() if recipe.on_host]
    plans = (Plan(seed, runtime, (name,), 0, range(1)) for name in names for seed in range(count))
    found = {(plan.seed, plan.operators): judge(plan, BASE) for plan in plans}
    assert {key: each.detail for key, each in found.items() if each.fault} == {}
    assert {each.claim for each in found.values()} == {Claim.EXACT, Claim.INEXACT}


@pytest.mark.ci
def test_a_real_model_ends_in_a_float_log_softmax(corpus):
    model = api.load_model(corpus / "wanted/lenet_log_softmax.tflite")
    x, y = (np.load(corpus / f"wanted/lenet_log_softmax.{n}.npy") for n in ("input", "expected"))
    run = api.simulate(api.compile_model(model, match=Match.TFLITE_MICRO), x[:2])
    assert (run.ok, run.host_ops) == (True, ["QUANTIZE", "DEQUANTIZE", "LOG_SOFTMAX"])
    np.testing.assert_allclose(run.outputs[0], y[:2], rtol=0, atol=1e-5)


@pytest.mark.long
def test_a_real_decoder_gives_its_runtimes_bits_through_the_c_driver(corpus, firmware):
    program = api.compile_model(api.load_model(corpus / "wanted/movenet.tflite"), match="litert")
    x, y = (np.load(corpus / f"wanted/movenet.{name}.npy") for name in ("input", "expected"))
    assert not program.inexact
    assert firmware([program], ["load 0", "infer"], x[:1]).outputs == y[:1].tobytes()
