"""`regress --dut` passes right designs, and says what is wrong with the others."""

import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.own_designs import LAYER, changed, describe, write_toml
from zeropoint.api.designs import open_design
from zeropoint.regress import run_seed

long = pytest.mark.long


def causes(path, seeds, match=None):
    suite = open_design(path, match)
    return (run_seed(suite, seed).verdict.cause for seed in range(seeds))


def first_failure(path, match=None):
    return next(filter(None, causes(path, 20, match)), "it passed 20 seeds")


FOUR_LANES = {
    "mac": {"lanes": 4, "parameters": {"LANES": 4}},
    "requant": {"lanes": 4, "parameters": {"LANES": 4, "ACC_BITS": 20}},
    "pool": {"lanes": 4, "parameters": {"LANES": 4}, "shape": [5, 3, 6]},
}
# What the cause must say for fault 1, and for fault 2 without ready.
FAULTS = {
    "mac": (r"acc is .* for a sum of \d\d+ beat", "acc is"),
    "requant": ("fit another rounding rule: one rounding with ties upward$", "code is"),
    "relu": ("!code_n is .* for code", "before its input was taken|a beat too many"),
    "pool": (r"out_code is 0, expected -\d+.* of the frame's", "out_|a beat too many"),
    "layer": ("fit rounding at bit 31 and then truncation", "out_code is|before its input"),
}
# Each costs a build, so `make test` has two.
QUICK = [("requant", True, 4), ("layer", False, 1)]
VARIANTS = [
    pytest.param(*variant, marks=() if variant in QUICK else long)
    for variant in [
        *((unit, ready, 1) for unit in FAULTS for ready in (True, False)),
        *((unit, True, 4) for unit in FOUR_LANES),
    ]
]


@pytest.mark.parametrize(("unit", "ready", "lanes"), VARIANTS)
def test_a_right_design_passes_and_each_planted_fault_fails(cli, unit, ready, lanes):
    changes = FOUR_LANES[unit] if lanes == 4 else {}
    result = cli("regress", "--dut", describe(unit, ready, **changes), "--seeds", 3, "--json")
    assert (result.status, result.json["passed"]) == (0, 3), result.out + result.err
    assert result.json["coverage"]["missed"] == []
    assert result.json["coverage"]["compared"] > 100

    values, handshake = (
        FAULTS[unit][0],
        "(changed|dropped) while stalled" if ready else FAULTS[unit][1],
    )
    assert re.search(values, first_failure(describe(unit, ready, 1, **changes)))
    assert re.search(handshake, first_failure(describe(unit, ready, 2, **changes)))


def requantizer(fault=0, **changes):
    return describe("requant", True, fault, **FOUR_LANES["requant"] | changes)


def test_a_failure_is_shrunk_kept_and_replayed(cli):
    result = cli("regress", "--dut", requantizer(1), "--seeds", 1, "--junit", "j.xml", "--json")
    assert result.status == 1
    (failure,) = result.json["failures"]
    assert failure["shrunk"] == "requant, input beats 1, input stalls 0, output stalls 0"
    assert "earlier_zero_point" in Path(failure["folder"], "waveform.vcd").read_text()
    assert shlex.split(failure["replay"])[2:] == [
        *("--dut", "my design/dut.toml", "--seeds", "1", "--seed", "0")
    ]
    assert next(causes(Path("my design/dut.toml"), 1)) == failure["cause"]
    (case,) = ElementTree.parse("j.xml").iter("testcase")
    assert case.get("classname") == "regress.requant.requant"
    assert case.find("failure").get("message") == failure["cause"]


def test_the_same_design_in_another_folder_is_not_built_again(cli):
    paths = requantizer(), requantizer(folder="elsewhere")
    first, second = (open_design(path, None).dut.simulator for path in paths)
    assert first.build == second.build


def test_the_rule_of_another_match_is_named(cli):
    assert 'rule: match = "exact"' in first_failure(requantizer(), "tflite-micro")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (3, r"timed out after 1,000 cycles .* last input beat was at cycle \d+ \(acc .* no output"),
        (4, "out_valid dropped while stalled"),
        (5, "ended the simulation: .*a shift to the right"),
        (6, "before its input was taken"),
    ],
)
def test_a_design_that_breaks_a_rule_is_told_which(cli, fault, cause):
    assert re.search(cause, first_failure(requantizer(fault)))


def test_a_loop_that_never_ends_stops_the_run(cli, monkeypatch):
    monkeypatch.setattr("zeropoint.regress.dut.simulator.HANG_SECONDS", 1)
    cli("regress", "--dut", requantizer(7)).assert_refused("time stands still", status=3)


def test_the_layer_loads_the_users_own_vectors_before_fresh_ones(cli):
    path = describe("layer", ready=False)
    other = write_toml("other.toml", changed(LAYER, bias=[300, 2000]))
    assert cli("vectors", other, "-o", "vectors").status == 0
    Path("vectors/bias.hex").rename("my design/bias.hex")
    assert re.search(r"out_code is .* at \[\d,\d,1\]", first_failure(path))
    open_design(path, say=(notes := []).append)
    assert any('bias.hex is not what "zeropoint vectors" writes' in note for note in notes)

    Path("my design/bias.hex").write_text("1\n2\n3\n")
    cli("regress", "--dut", path).assert_refused("dut.toml", "bias.hex", "cannot load")


@long
def test_an_edit_to_an_included_file_is_not_missed(cli):
    path = describe("relu")
    assert list(causes(path, 1)) == [None]
    included = Path("my design/rtl/output_stage.svh")
    included.write_text(included.read_text().replace("|| fault == 2", "|| fault == 0"))
    assert "while stalled" in first_failure(path)


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        ({"input": {"acc": "sum"}}, ['input.acc is "sum"', "clk, rst", "multiplier"]),
        ({"output": {"code": "acc"}}, ["output.code", "an input", "out_valid"]),
        ({"input": {"shift": None}}, ["input.shift is missing"]),
        ({"input": {"offset": "acc"}}, ['unknown key "input.offset"']),
        ({"output": {"top": "x"}}, ["above the first"]),
        ({"input": {"valid": "fault"}}, ["input.valid", "3 bits"]),
        ({"input": {"shift": "acc[5:0]"}}, ["input.shift and input.acc both drive acc"]),
        ({"input": {"acc": "acc[99:0]"}}, ["within [79:0]"]),
        ({"input": {"multiplier": "multiplier[15:0]"}}, ["16 bits", "needs 31"]),
        ({"lanes": 3}, ["80 bits are not 3 lanes"]),
        ({"reset": None}, ["reset is missing", "rst"]),
        ({"unit": "softmax"}, ["layer, mac, max, pool, relu, requant"]),
        ({"match": "caffe"}, ["tflite-micro"]),
        ({"version": 2}, ["version 2"]),
        ({"sources": ["gone.v"]}, ["gone.v", "no such file"]),
        ({"sources": ["unit.cpp"]}, ["no Verilog, SystemVerilog or VHDL"]),
        ({"top": "other"}, ["%Error", "other"]),
        ({"parameters": {"DEPTH": 1}}, ["%Error", "DEPTH"]),
    ],
)
def test_a_mistake_in_the_file_is_named(cli, changes, phrases):
    cli("regress", "--dut", requantizer(**changes)).assert_refused("dut.toml", *phrases)


def test_verilog_that_does_not_compile_shows_the_first_error(cli):
    path = requantizer()
    Path("my design/rtl/requant.sv").write_text("module requant;\nwire = 1;\nreg = 2;\nendmodule\n")
    cli("regress", "--dut", path).assert_refused("rtl/requant.sv:2", "syntax error")


def test_other_bad_requests_are_refused(cli):
    cli("regress", "--dut", describe("pool", shape=[4, 4])).assert_refused("shape is [4, 4]")
    cli("regress", "--dut", describe("pool", shape=[9999] * 3)).assert_refused("the limit")
    cli("regress", "--dut", describe("layer", layer=1)).assert_refused("no layer 1")
    cli("regress", "--dut", "my design/layer.toml").assert_refused("describes a layer")
    cli("regress", "--dut", (path := describe("relu")), "--config", "base").assert_refused(
        "--config"
    )
    source = "my design/rtl/relu.sv"
    cli("regress", "--dut", path, "--junit", source).assert_refused("also uses that file")
