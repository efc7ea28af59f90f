"""`regress --kind runtime`: its verdicts, and the rules against the real runtimes."""

import shlex
import subprocess
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support.graphs import chain, make, random_codes, tensor
from zeropoint.formats.load import load_model
from zeropoint.formats.onnx import converters as onnx_converters
from zeropoint.formats.tflite import converters as tflite_converters
from zeropoint.formats.tflite import folding as tflite_folding
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.isa.config import BASE
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Inexact
from zeropoint.model.match import Match
from zeropoint.regress.model_files import judging, trials
from zeropoint.regress.model_files.judging import Claim, Fault, judge, runtime_answers
from zeropoint.regress.model_files.plans import FORMATS, Plan, converter_plan
from zeropoint.runtimes.isolated import RuntimeProcess
from zeropoint.runtimes.oracles import ModelRejected, release

MICRO = Match.TFLITE_MICRO


def plan_of(*operators, oddness=0.0, seed=1):
    return Plan(seed, MICRO, operators, oddness, range(len(operators)))


@pytest.fixture
def check_says(monkeypatch):
    """Replaces what the compiler says of each model. An entry is on the model's first conv."""
    correct = judging.compile_model

    def plant(*entries):
        def compile_model(model, *rest):
            kinds = [type(layer.operator) for layer in model.graph.layers]
            layer = kinds.index(ops.Conv) if ops.Conv in kinds else None
            inexact = () if layer is None else tuple(Inexact(layer, *entry) for entry in entries)
            return replace(correct(model, *rest), inexact=inexact)

        monkeypatch.setattr(judging, "compile_model", compile_model)

    return plant


@pytest.fixture
def conv_is_off_by(monkeypatch):
    from zeropoint.golden import network

    correct = network.run_operator

    def plant(codes):
        def run_operator(operator, *rest):
            stages = correct(operator, *rest)
            wrong = np.clip(stages.pool.astype(int) + codes, -128, 127).astype(stages.pool.dtype)
            return replace(stages, pool=wrong) if isinstance(operator, ops.Conv) else stages

        monkeypatch.setattr(network, "run_operator", run_operator)

    return plant


def test_every_operator_that_is_imported_has_a_recipe():
    tflite = {*tflite_converters.CONVERTERS, *tflite_folding.ARITHMETIC}
    for runtime, imported in ((MICRO, tflite), (Match.ONNXRUNTIME, onnx_converters.CONVERTERS)):
        recipes = FORMATS[runtime].operators
        of_several = {"FILL", "SELECT"}.intersection(recipes)
        plans = [Plan(n, runtime, (name,), 0, range(1)) for name in of_several for n in range(200)]
        drawn = {node.operator for plan in plans for node in plan.file.nodes}
        assert set(imported) - drawn - set(recipes) == set()


@pytest.mark.parametrize(
    ("codes", "entries", "fault"),
    [
        (0, [], None),
        (1, [], Fault.DIFFERS),
        (3, [("it wraps", 3)], None),
        (4, [("it wraps", 3)], Fault.BOUND),
        (1, [("it rounds twice", None)], None),
        (9, [("it rounds twice", None)], Fault.ROUNDING),
        (9, [("it ignores the bias", None)], None),
    ],
)
def test_what_check_says_is_held_against_the_runtime(
    check_says, conv_is_off_by, codes, entries, fault
):
    check_says(*entries)
    conv_is_off_by(codes)
    judgement = judge(plan_of("CONV_2D", "TRANSPOSE"), BASE)
    assert (judgement.claim, judgement.fault) == (Claim.INEXACT if entries else Claim.EXACT, fault)


def test_a_broken_bound_is_found_behind_a_later_layer(monkeypatch, check_says, conv_is_off_by):
    check_says(("it wraps", 3))
    conv_is_off_by(9)
    monkeypatch.setattr(trials, "random_plan", lambda *_: plan_of("CONV_2D", "FULLY_CONNECTED"))
    assert trials.run_trial(0, MICRO, BASE).group == f"tflite-micro: CONV_2D: {Fault.BOUND}"


@pytest.mark.parametrize(
    ("entries", "fault"),
    [([], Fault.CANNOT_RUN), ([("a tie", 1)], Fault.CANNOT_RUN), ([("no kernel", None)], None)],
)
def test_a_model_that_the_runtime_cannot_run_gets_no_promise(check_says, entries, fault):
    check_says(*entries)
    judgement = judge(plan_of("CONV_2D", "RELU_N1_TO_1"), BASE)
    assert judgement.fault == fault
    assert "RELU_N1_TO_1" in judgement.detail


def test_a_crash_of_ours_is_a_failure(monkeypatch):
    monkeypatch.setattr(judging, "infer", lambda *_: 1 / 0)
    judgement = judge(plan_of("CONV_2D"), BASE)
    assert judgement.fault == Fault.CRASH
    assert "ZeroDivisionError" in judgement.detail


def test_a_wrong_rule_is_shrunk_grouped_kept_and_replayed(cli, monkeypatch, conv_is_off_by):
    conv_is_off_by(1)
    operators = ("PAD", "CONV_2D", "TRANSPOSE")
    monkeypatch.setattr(
        trials, "random_plan", lambda n, _: plan_of(*operators, oddness=1e-9, seed=n)
    )
    flags = ("regress", "--kind", "runtime", "--match", MICRO, "--seeds", 3)
    result = cli(*flags, "--json")
    assert (result.status, result.json["passed"], result.json["exact"]) == (1, 0, 3)
    first = result.json["failures"][0]
    assert {each["group"] for each in result.json["failures"]} == {
        f"tflite-micro: CONV_2D: {Fault.DIFFERS}"
    }
    folder = Path(first["folder"])
    ours, theirs = np.load(folder / "golden.npy"), np.load(folder / "runtime.npy")
    assert (ours.astype(int) - theirs).max() == 1
    assert np.load(folder / "input.npy").size <= 100
    kept = load_model(folder / "model.tflite").graph.operators
    assert [operator.origin.type for operator in kept] == ["CONV_2D"]
    assert cli(*shlex.split(first["replay"])[1:], "--json").json["failures"] == [first]
    assert f"FAIL 3 seeds: {first['group']}" in cli(*flags).out


def test_a_runtime_that_aborts_runs_the_next_model():
    def add(scale):
        operator = make(ops.Add, tensor((1, 3)), tensor((1, 3), scale), second=tensor((1, 3)))
        return write_tflite(chain(operator))

    codes = random_codes((1, 3)) // 4
    with closing(RuntimeProcess(MICRO)) as process:
        with pytest.raises(ModelRejected, match="crashed"):
            process.run(add(2.0**-22), [[codes, codes]])
        process.renew()
        (answer,) = process.run(add(1.0), [[codes, codes]])
    assert np.array_equal(answer.outputs[0], 2 * codes)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--kind", "layer"], "on its own"),
        (["--match", "exact"], "no runtime"),
        (["--coverage", "page.html"], "--coverage"),
    ],
)
def test_flags_that_need_the_rtl_are_refused(cli, flags, phrase):
    cli("regress", "--kind", "runtime", *flags).assert_refused(phrase)


def test_the_other_kinds_need_no_runtime():
    code = "import sys, zeropoint.cli.commands.regress\n"
    code += "print(*{n.partition('.')[0] for n in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "zeropoint" in loaded
    assert not {"ai_edge_litert", "onnx", "onnxruntime", "tflite_micro"} & set(loaded)


def assert_files_pass(cli, seeds, *flags):
    report = cli("regress", "--kind", "runtime", "--seeds", seeds, *flags, "--json").json
    assert {each["group"]: each["seed"] for each in report["failures"]} == {}
    assert report["passed"] == sum(report[claim] for claim in Claim) == seeds
    assert report["exact"] >= seeds / 2
    assert {name: each["release"] for name, each in report["runtimes"].items()} == {
        runtime: release(runtime) for runtime in FORMATS
    }
    return report


@pytest.mark.ci
def test_600_files_pass(cli):
    assert_files_pass(cli, 600)


@pytest.mark.parametrize(
    ("seed", "runtime", "operators", "oddness"),
    [
        (9290, Match.ONNXRUNTIME, ("ConvTranspose", "Conv", "Mul", "MatMul"), 0.05),
        (11706, Match.TFLITE_MICRO, ("L2_NORMALIZATION", "ADD", "RESIZE_BILINEAR"), 0.12),
        (
            12635,
            Match.ONNXRUNTIME,
            ("QuantizeLinear", "MatMul", "float Gemm", "DequantizeLinear"),
            0.05,
        ),
        (13195, Match.LITERT, ("float ELU", "LOGISTIC", "MAX_POOL_2D", "MEAN"), 0.08),
        (13885, Match.LITERT, ("FULLY_CONNECTED", "MUL"), 0.05),
        (104009, Match.ONNXRUNTIME, ("Where", "Gemm"), 0.12),
        (112433, Match.ONNXRUNTIME, ("QLinearSoftmax",), 0.12),
        (118077, Match.TFLITE_MICRO, ("SELECT",), 0.08),
        (301195, Match.LITERT, ("DENSIFY",), 0.001),
        (309778, Match.LITERT, ("BATCH_MATMUL", "SHAPE"), 0.001),
        (302810, Match.ONNXRUNTIME, ("QuantizeLinear", "Softmax", "DequantizeLinear"), 0.05),
        (311642, Match.ONNXRUNTIME, ("Softmax",), 0.12),
    ],
)
def test_rare_forms_that_the_quick_share_does_not_draw_pass(seed, runtime, operators, oddness):
    plan = Plan(seed, runtime, operators, oddness, range(len(operators)))
    assert trials.try_plan(plan, BASE).cause is None


def test_a_flagged_quantize_is_blamed_where_an_earlier_layer_does_its_work():
    inner = "QLinearConv", "ReduceMean", "Relu", "Resize", "Gemm"
    operators = "QuantizeLinear", *inner, "DequantizeLinear"
    plan = Plan(103631, Match.ONNXRUNTIME, operators, 0.001, range(7), branching=0.4)
    assert trials.try_plan(plan, BASE).cause is None


@pytest.mark.long
def test_20000_files_pass_with_every_operator_in_every_runtime(cli):
    assert assert_files_pass(cli, 20_000, "--jobs", 2)["coverage"]["missed"] == []


@pytest.mark.parametrize("runtime", [MICRO, Match.LITERT])
@pytest.mark.parametrize(
    "count", [pytest.param(200, marks=pytest.mark.ci), pytest.param(2000, marks=pytest.mark.long)]
)
def test_95_percent_of_networks_in_the_converters_forms_are_exact(runtime, count):
    """Of those that the runtime runs: no rule can be exact for the others."""
    claims, wrong = Counter(), {}
    for seed in range(count):
        plan = converter_plan(seed, runtime)
        try:
            runtime_answers(plan)
        except ModelRejected:
            continue
        judgement = judge(plan, BASE)
        if judgement.fault:
            wrong[seed] = f"{' + '.join(plan.operators)}: {judgement.detail}"
        claims["wrong" if judgement.fault else judgement.claim.value] += 1
    print(f"{runtime}: {dict(claims)} of {count}")
    assert wrong == {}
    assert claims.total() >= 0.9 * count
    assert claims["exact"] >= 0.95 * claims.total()


def test_a_wrong_blame_fails_the_seed(monkeypatch, check_says, conv_is_off_by):
    check_says(("it wraps", 3))
    conv_is_off_by(1)
    plan, honest = plan_of("CONV_2D", "FULLY_CONNECTED"), judging.compare_with_runtime
    assert judge(plan, BASE).fault is None
    for name in (None, "a later layer"):
        monkeypatch.setattr(
            judging,
            "compare_with_runtime",
            lambda *a, n=name: replace(honest(*a), first_difference=n),
        )
        assert judge(plan, BASE).fault == Fault.BLAME
