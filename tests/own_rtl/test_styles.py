"""Designs that do not look like ours: their verdicts, hints and refusals."""

from pathlib import Path

import numpy as np
import pytest

from support.own_designs import style
from zeropoint.regress.dut.units import UNITS, Unit
from zeropoint.regress.dut.units.unit import CODE_IN

ci = pytest.mark.ci  # these need Icarus or GHDL, or another build
ICARUS = {"simulator": "icarus"}
FIRST = {"input": {"clear": None, "first": "start"}}
IDLE = {"stimulus": {"idle": "zero"}}


def regress(cli, path, *flags, seeds=3):
    result = cli("regress", "--dut", path, "--seeds", seeds, "--json", *flags)
    assert result.status in (0, 1), result.err
    return result.json


def first_failure(cli, path):
    runs = (regress(cli, path, "--seed", seed, seeds=1)["failures"] for seed in range(20))
    return next(filter(None, runs))[0]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("scaler", {}),
        ("clamp", {}),
        pytest.param("relu", {}, marks=ci),
        pytest.param("relu", ICARUS, marks=ci),
        pytest.param("clamp", ICARUS, marks=ci),
        pytest.param("scaler", ICARUS, marks=ci),
        pytest.param("dot", {}, marks=ci),
        pytest.param("dot", FIRST | IDLE, marks=ci),
        pytest.param("largest", {}, marks=ci),
    ],
)
def test_each_style_passes_and_hits_every_bin(cli, name, changes):
    report = regress(cli, style(name, **changes))
    assert (report["passed"], report["coverage"]["missed"]) == (3, []), report["failures"]
    assert report["coverage"]["compared"] >= 180


@pytest.mark.parametrize(
    ("name", "fault", "changes", "hint"),
    [
        ("scaler", 0, {"latency": 1}, "latency = 2"),
        ("scaler", 0, {"rounding": "half-even"}, '(rounding = "half-up")'),
        ("scaler", 0, {"input": {"acc": ["acc[1]", "acc[0]"]}}, "lanes"),
        ("scaler", 0, {"relu": True}, "no ReLU"),
        ("clamp", 0, {"input": {"zero_point": -99}}, "-100"),
        pytest.param("scaler", 1, ICARUS, "multiplier read as signed", marks=ci),
        pytest.param("scaler", 2, ICARUS, "+3", marks=ci),
        pytest.param("scaler", 4, ICARUS, "wrapping", marks=ci),
        pytest.param("scaler", 5, ICARUS, "a ReLU, which relu = true states", marks=ci),
        pytest.param("clamp", 1, ICARUS, "ReLU against 0", marks=ci),
        pytest.param("dot", 1, {}, "wraps at 18 bits", marks=ci),
        pytest.param("largest", 1, {}, "without its lower right pixel", marks=ci),
    ],
)
def test_a_failure_says_what_would_fit(cli, name, fault, changes, hint):
    failure = first_failure(cli, style(name, fault, **changes))
    assert hint in f"{failure['cause']} {failure['hint']}".partition(" fit ")[2]
    assert list(Path(failure["folder"]).glob("waveform.*"))


@ci
def test_a_design_that_needs_a_limit_is_told_which(cli):
    assert 'pass with idle = "zero"' in first_failure(cli, style("dot", **FIRST))["hint"]


@ci
def test_an_x_in_a_result_fails(cli):
    path = style("clamp", 2, stimulus={"code": [-3, 3]}, **ICARUS)
    assert "X" in first_failure(cli, path)["cause"]


@ci
def test_a_limit_keeps_a_design_from_what_it_cannot_take_and_is_reported(cli):
    report = regress(cli, style("dot", 1, stimulus={"sum_beats": [1, 3]}))
    assert (report["passed"], report["stimulus"]) == (3, {"sum_beats": [1, 3]})
    assert "sum_beats = [1, 3]" in report["notes"][0]


def test_two_jobs_give_the_verdicts_of_one(cli):
    path = style("scaler", rounding="floor")
    one, two = (regress(cli, path, "--jobs", jobs, seeds=2)["failures"] for jobs in (1, 2))
    assert len(one) == 2
    assert one == two


@ci
def test_coverage_has_the_designs_own_lines_and_the_stimuluss_bins(cli):
    (code,) = regress(cli, style("scaler"), "--coverage", "c.html")["coverage"]["code"]
    assert code["design"] == "scaler"
    assert ["FAULT == 5" in line["text"] for line in code["missed"]] == [True]
    page = Path("c.html").read_text()
    assert "Timing" in page
    assert "Bursts" not in page


def test_a_new_unit_is_one_small_class(cli, monkeypatch):
    class Absolute(Unit):
        inputs = (CODE_IN,)

        def reference(self, values):
            return np.minimum(np.abs(values["code"]), self.type.limits[1])

    monkeypatch.setitem(UNITS, "relu", Absolute)
    path = style("clamp", input={"zero_point": None}, stimulus={"code": [0, 2047]})
    assert regress(cli, path)["passed"] == 3
    path = style("clamp", input={"zero_point": None}, stimulus={"code": [-5, -5]})
    assert "y is -5, expected 5" in first_failure(cli, path)["cause"]


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        ({"input": {"acc": "sum"}}, ["no port", "clk, acc, scale, shift"]),
        ({"input": {"acc": "acc[2]"}}, ["within [0:1]"]),
        ({"latency": None}, ["output.valid is missing", "latency = N"]),
        ({"clock": None}, ["clock is missing", "clk"]),
        ({"rounding": None}, ["rounding is missing", "half-even"]),
        ({"match": "exact"}, ["rounding and match both"]),
        ({"lanes": 4}, ["input.acc has 2 lanes, and lanes has 4"]),
        ({"type": "int12"}, ["8 bits", "a code needs 12"]),
        ({"type": "int17"}, ["int2 to int16"]),
        ({"input": {"zero_point": 200}}, ["is 200", "-128 to 127"]),
        ({"stimulus": {"right_shift": [0, 40]}}, ["5 bits cannot hold", "0 to 31"]),
        ({"stimulus": {"steady": ["bias"]}}, ['"bias"', "acc, multiplier, right_shift"]),
        ({"simulator": "spice"}, ["icarus", "ghdl"]),
        ({"simulator": "ghdl"}, ["has Verilog, which ghdl does not take"]),
    ],
)
def test_keys_that_do_not_go_together_are_refused(cli, changes, phrases):
    cli("regress", "--dut", style("scaler", **changes)).assert_refused("dut.toml", *phrases)


@pytest.mark.parametrize(("name", "package"), [("dot", "iverilog"), ("largest", "ghdl")])
def test_a_missing_simulator_is_named_with_its_package(cli, monkeypatch, name, package):
    monkeypatch.setenv("PATH", "")
    cli("regress", "--dut", style(name)).assert_refused("install", package, status=3)
