"""The regression passes, and fails usefully when the hardware or the compiler is broken."""

import json
import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from support.faulty_core import faulty_core
from zeropoint.compiler.emit import runs
from zeropoint.isa import registers
from zeropoint.isa.commands import Region
from zeropoint.isa.config import BASE, SMALL
from zeropoint.model.match import Match
from zeropoint.regress import KINDS, Suite, copies, run_seed
from zeropoint.regress.case import Rig
from zeropoint.regress.code_coverage import CodeCoverage
from zeropoint.regress.evidence import investigate, shrink
from zeropoint.regress.plan import features
from zeropoint.regress.results import attempt
from zeropoint.sim import demo
from zeropoint.sim.device import HARNESSES, Timing, open_device
from zeropoint.sim.driver import Driver
from zeropoint.synth.designs import Design

ON_BASE = ("--config", "base")
MIXED_MODELS = (
    *("anomaly.tflite", "kws.tflite", "magic_wand.tflite", "micro_speech.tflite"),
    *("digits_float_io.tflite", "digits_qdq_int8.onnx", "digits_qop_uint8.onnx"),
)
FAULTS = (
    "one_rounding",
    "ties_up",
    "one_float_rounding",
    "padding",
    "relu_against_0",
    "pool_minimum",
)


@pytest.fixture
def padding_is_0(monkeypatch):
    correct = runs.Run
    monkeypatch.setattr(runs, "Run", lambda **fields: correct(**fields | {"fill": 0}))


def test_200_seeds_of_every_kind_pass_with_calibrated_scales_in_every_rule(cli):
    assert {Suite().kind(seed) for seed in range(200)} == set(KINDS)
    report = cli("regress", "--seeds", 200, *ON_BASE, "--json").json
    assert (report["passed"], report["failed"], report["failures"]) == (200, 0, [])
    coverage = report["coverage"]
    assert coverage["mostly_unsaturated"] >= 0.85 * coverage["inferences"]
    for operator in ("conv", "dense", "ReLU", "2x2 max pool"):
        assert all(coverage["operators"][operator][match] for match in Match)
    assert len(coverage["missed"]) < len(coverage["bins"]) / 4
    assert os.listdir() == []


def test_a_bin_is_not_hit_by_what_did_not_happen():
    bins = run_seed(Suite((BASE,), kinds=("registers",)), 0).bins
    assert {name.partition("/")[0] for name in bins} == {"registers"}


def test_the_plan_names_tests_and_kinds_that_exist():
    for feature in features():
        assert set(feature.kinds) <= set(KINDS)
        for test in feature.tests:
            file, name = test.split("::")
            assert f"def {name}" in (Path(__file__).parents[1] / file).read_text(), test


def test_a_failure_is_replayed_shrunk_and_kept_whatever_the_models_name(cli, padding_is_0):
    name = "-my <b>&$(model)'\x1b.tflite"
    shutil.copy(demo.MODEL, name)
    result = cli(
        "regress", "--seeds", 1, "--seed", 7, *ON_BASE, "--junit", "r.xml", "--json", "--", name
    )
    assert (result.status, result.json["passed"]) == (1, 0)
    (failure,) = result.json["failures"]
    assert int(re.match(r"inferences 1, layers 1, output values (\d+),", failure["shrunk"])[1]) <= 4

    folder = Path(failure["folder"])
    assert "probe_acc_data" in (folder / "waveform.vcd").read_text()
    assert failure["replay"] in (folder / "report.txt").read_text()
    assert "<b>&" not in (folder / "report.html").read_text()
    (case,) = ElementTree.parse("r.xml").iter("testcase")
    assert case.get("name") == "seed 7"
    assert "replay: zeropoint regress" in case.find("failure").text

    (folder / "notes.txt").write_text("mine")
    (again,) = cli(*shlex.split(failure["replay"])[1:], "--json").json["failures"]
    assert again["cause"].removeprefix("./") == failure["cause"]
    assert (again["shrunk"], again["folder"]) == (failure["shrunk"], f"{folder}-2")
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_random_network_shrinks_to_one_small_layer(padding_is_0):
    suite = Suite((BASE,), kinds=("network",))
    seed = next(seed for seed in range(20) if run_seed(suite, seed).verdict.cause)
    case = shrink(suite.case(seed), attempt(suite.case(seed), Rig(seed)), seed, print)
    (step,) = case.jobs
    (operator,) = step.program.model.graph.operators
    assert operator.output.size <= 16
    assert (case.timing, case.disturbance) == (Timing(2), None)


def test_a_wrong_copy_shrinks_to_one(monkeypatch):
    correct = copies.Move.command
    monkeypatch.setattr(
        copies.Move, "command", lambda move, *rest: correct(replace(move, planes=1), *rest)
    )
    evidence = investigate(Suite((BASE,), kinds=("copies",)), 0, print)
    assert evidence.shrunk == "copies 1, bytes 2, latency 2, stalls 0"
    assert re.search(rb"the byte at 0x\w+ is wrong", evidence.files["report.txt"])


def test_a_write_outside_the_given_memory_fails_a_case(monkeypatch):
    """The core is told that its output lies elsewhere, so it writes where it should not."""
    correct = Driver.write
    output = registers.REGION_BASE[Region.OUTPUT]

    def moved(driver, register, value):
        return correct(driver, register, value + 64 * (register == output))

    monkeypatch.setattr(Driver, "write", moved)
    cause = run_seed(Suite((BASE,), kinds=("copies",)), 0).verdict.cause
    assert "outside the memory it may use" in cause


def test_a_wrong_beat_of_a_block_is_named():
    case = Suite((BASE,), kinds=("block",)).case(0)
    first = next(exchange for exchange in case.exchanges if exchange.outputs)
    wrong = replace(first, outputs=[[code ^ 1 for code in beat] for beat in first.outputs])
    assert "beat 0 differs" in str(attempt(replace(case, exchanges=(wrong,)), Rig(0)))


def test_a_crash_of_the_compiler_fails_only_its_seed(cli, monkeypatch):
    monkeypatch.setattr(runs, "_operand_types", lambda *_: 1 // 0)
    result = cli("regress", "--seeds", 8, *ON_BASE, "--kind", "layer", "--kind", "copies", "--json")
    assert result.status == 1
    assert result.json["passed"] > 0
    assert "_operand_types" in Path(result.json["failures"][0]["folder"], "report.txt").read_text()


def test_a_model_and_a_program_file_run_together(cli):
    assert cli("compile", demo.MODEL, "-o", "small.zpx", "--config", "small").status == 0
    report = cli("regress", demo.MODEL, "small.zpx", "--seeds", 2, "--inferences", 3, "--json").json
    assert report["passed"] == 2
    assert report["coverage"]["bins"]["config small/tflite-micro"] >= 6


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["missing.tflite"], "no such file"),
        ([demo.MODEL, "--kind", "ties"], "--kind"),
        (["--inferences", 5], "MODEL"),
        (["--jobs", 2, "--scheduler", "tcp://127.0.0.1:1"], "only one"),
        (["--speed"], "--jobs"),
        (["--junit", "nowhere/r.xml"], "does not exist"),
        (["--junit", "same", "--coverage", "same"], "also uses"),
        (["--failures", demo.MODEL], "is a file"),
    ],
)
def test_bad_arguments_are_refused_before_any_seed_runs(cli, arguments, phrase):
    cli("regress", *arguments).assert_refused(phrase)


def test_both_harnesses_see_the_same_transfers_and_write_single_bytes():
    case = Suite((BASE,), kinds=("copies",)).case(1)
    case, seen = replace(case, moves=case.moves[:2]), []
    for harness in HARNESSES:
        with open_device(BASE, harness) as device:
            device.watch_bus()
            driver = Driver(device, case.image, case.sizes)
            driver.run(0x11223344)
            seen.append(device.take_transfers()[["address", "channel", "value"]].tolist())
            device.write_register_byte(registers.CYCLE_LIMIT.offset + 2, 0xAB)
            assert driver.read(registers.CYCLE_LIMIT) == 0x11AB3344
    assert seen[0] == seen[1]
    assert len(np.unique([channel for _, channel, _ in seen[0]])) == 5


def test_a_line_is_hit_only_if_it_went_both_ways_in_some_run(tmp_path):
    design = Design(SMALL)
    lines = [line.strip() for line in design.verilog().splitlines()]
    start, first, second = (
        [number for number, line in enumerate(lines, 1) if line.startswith(word)][index]
        for word, index in (("initial ", 0), ("if (", 0), ("if (", 1))
    )
    points = [("line", start, "block"), ("toggle", 1, "a:0->1"), ("toggle", 1, "a:1->0")]
    points += [("branch", line, way) for line in (first, second) for way in ("if", "else")]

    def run(*counts):
        (tmp_path / "c.dat").write_text(
            "".join(
                f"C '\1f\2design.v\1l\2{line}\1page\2v_{kind}/top\1o\2{name}\1h\2top' {count}\n"
                for (kind, line, name), count in zip(points, counts, strict=True)
            )
        )
        return CodeCoverage.read(tmp_path / "c.dat", "core", lambda _: design.verilog())

    merged = run(1, 0, 0, 10, 0, 5, 0).merged(run(1, 3, 0, 0, 2, 5, 0))
    assert (merged.lines, merged.toggles) == ((1, 2), (1, 2))
    assert [(missed.line, missed.ways) for missed in merged.missed] == [(second, "else")]
    assert list(merged.excluded.values()) == [1]


@pytest.mark.long
def test_10000_seeds_pass_and_hit_every_bin(cli):
    report = cli("regress", "--seeds", 10_000, "--jobs", 2, "--json").json
    assert (report["passed"], report["failures"], report["coverage"]["missed"]) == (10_000, [], [])


@pytest.mark.long
@pytest.mark.parametrize(
    ("design", "cases"), [("core", ["--seeds", 100]), ("pipeline", ["--seeds", 30, "--kind=block"])]
)
def test_98_percent_of_the_lines_are_hit(cli, design, cases):
    report = cli("regress", *cases, *ON_BASE, "--coverage", "c.html", "--json").json
    (lines,) = [code["lines"] for code in report["coverage"]["code"] if design in code["design"]]
    assert lines["hit"] >= 0.98 * lines["total"] > 0
    assert f"lines {lines['hit']:,} of" in Path("c.html").read_text()


@pytest.mark.long
def test_1000_inferences_of_mixed_models_without_a_reset_are_right(cli, corpus):
    models = [corpus / "models" / name for name in MIXED_MODELS]
    report = cli("regress", *models, "--seeds", 1, "--inferences", 1000, *ON_BASE, "--json").json
    bins = report["coverage"]["bins"]
    assert (report["passed"], bins["an inference after/power-on"]) == (1, 1)
    assert (
        bins["an inference after/another model"] + bins["an inference after/the same model"] == 999
    )


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_hardware_fails_the_regression(cli, fault):
    kinds = ("--kind", "layer", "--kind", "ties")
    with faulty_core(fault):
        result = cli("regress", "--seeds", 200, *ON_BASE, *kinds, "--jobs", 1, "--json")
    assert result.status == 1
    assert json.loads(result.out)["failed"] >= 3
    assert len(list(Path().glob("regress-failures/*/waveform.vcd"))) == 3
