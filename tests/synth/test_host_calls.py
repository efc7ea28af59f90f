"""How host operators become steps: tables, shared places, and a program's own kernels."""

import numpy as np
import pytest

from support.firmware import OK, STRICT
from support.graphs import program_of
from support.host_cases import CASES, Operators, floats
from support.tools import passing
from zeropoint.compiler.host.lowering import lower_host
from zeropoint.model import host_operators as host
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.movement import Reshape
from zeropoint.synth.c_program import program_source


def picking():
    made = Operators()
    values, indices = made.given(np.arange(6, dtype=np.float32)), made.given(np.zeros(3, np.int64))
    made.add(host.IndexedGather, values, (3,), indices=indices, axes=range(1), wraps=True)
    return program_of(made.graph)


def kernels(made):
    return [step.call.kernel for step in lower_host(program_of(made.graph)).steps]


@pytest.mark.ci
def test_a_step_without_a_result_gives_an_error(firmware):
    x = np.arange(6, dtype=np.float32)
    inputs = [x, np.int64([0, 6, 0]), x, np.int64([5, 0, -2])]
    run = firmware([picking()], ["load 0", "infer", "infer"], inputs)
    assert run.statuses == [OK, "a host operator got an index out of range, or divided by 0", OK]
    assert np.frombuffer(run.outputs, np.float32).tolist() == [5, 0, 4]


@pytest.mark.ci
def test_it_compiles_alone_and_only_a_normalization_needs_a_library(tmp_path):
    made = Operators(np.random.default_rng(0))
    for name in ("quantize", "softmax", "softmax of a table", "softmax of floats", "pad", "gather"):
        CASES[name](made, (2, 5))
    (tmp_path / "p.c").write_text(program_source(program_of(made.graph), "p"))
    passing(f"cc {STRICT} -O2 -ffreestanding -fno-stack-protector -c p.c", tmp_path)
    assert passing("nm --undefined-only p.o", tmp_path) == ""
    CASES["normalize"](made, (2, 5))
    (tmp_path / "p.c").write_text(program_source(program_of(made.graph), "p"))
    passing("c++ -Wall -Werror -x c++ -c p.c", tmp_path)


def test_operators_of_one_code_are_one_look_up():
    made = Operators(np.random.default_rng(0))
    x = made.add(ops.Dequantize, made.codes((2, 5)), dtype=np.float32)
    gate = made.add(host.FloatFunction, x, function=Formula.LOGISTIC)
    gated = made.add(host.Arithmetic, x, second=gate, operation=Formula.MULTIPLY)
    made.add(
        Reshape, made.add(host.Arithmetic, gated, second=floats(3), operation=Formula.ADD), (10,)
    )
    assert kernels(made) == ["zp_look_up_words"]


def test_a_reshape_copies_only_the_users_input():
    made = Operators(np.random.default_rng(0))
    made.add(Reshape, made.add(ops.Softmax, made.floats((2, 5))), (10,))
    made.add(Reshape, made.floats((2, 5)), (10,))
    assert sorted(kernels(made)) == ["zp_copy", "zp_softmax_of_floats"]
