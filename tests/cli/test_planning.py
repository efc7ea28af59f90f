"""The flags and reports by which users plan for their memory, and see the plan."""

from pathlib import Path

import pytest

from support.plans import two_blocks
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.sim import demo

SMALL = "--config", "small"


@pytest.fixture
def model(cli):
    Path("m.tflite").write_bytes(write_tflite(two_blocks(33, 16)))
    return "m.tflite"


@pytest.mark.parametrize("flags", [(), ("--bandwidth", 2), ("--bandwidth", 0.25)], ids=str)
def test_check_estimates_what_bench_counts(cli, model, flags):
    checked = cli("check", model, *SMALL, *flags, "--json").json
    (counted,) = cli("bench", model, *SMALL, *flags, "--json").json["models"]
    moved = counted["bytes_read"] + counted["bytes_written"]
    assert checked["estimated_cycles"] == pytest.approx(counted["cycles"], rel=0.05)
    assert checked["estimated_bus_bytes"] == pytest.approx(moved, rel=0.02)
    layers = checked["layers"]
    assert [(own["name"], own["macs"]) for own in layers] == [
        (own["name"], own["macs"]) for own in counted["layers"]
    ]
    total = sum(own["estimated_cycles"] for own in layers)
    assert total == pytest.approx(checked["estimated_cycles"], abs=len(layers))


def test_a_slow_memory_takes_its_time_in_both_harnesses(cli):
    runs = [
        cli("sim", demo.MODEL, "--bandwidth", 0.75, "--harness", harness, "--json").json["cycles"]
        for harness in ("native", "cocotb")
    ]
    moved = cli("check", demo.MODEL, "--bandwidth", 0.75, "--json").json["estimated_bus_bytes"]
    assert runs[0] == runs[1]
    assert runs[0][0] >= 0.95 * moved / 0.75


def test_a_memory_as_fast_as_the_bus_is_the_default(cli):
    for name, flags in {"a": (), "b": ("--bandwidth", 8), "c": ("--bandwidth", 100)}.items():
        cli("compile", demo.MODEL, "-o", f"{name}.zpx", *flags)
    assert len({path.read_bytes() for path in Path().glob("*.zpx")}) == 1


def test_a_program_keeps_its_bandwidth_and_sim_can_try_another(cli):
    cli("compile", demo.MODEL, "-o", "p.zpx", "--bandwidth", 1)
    direct, own, fast = (
        cli("sim", *words, "--json").json["cycles"][0]
        for words in ((demo.MODEL, "--bandwidth", 1), ("p.zpx",), ("p.zpx", "--bandwidth", 8))
    )
    assert direct == own > 1.5 * fast
    refused = cli("verilog", "-o", "rtl", "--model", "p.zpx", "--bandwidth", 2)
    refused.assert_refused("p.zpx", "compiled for bandwidth 1, not for this 2")


@pytest.mark.parametrize("value", ["0", "-2", "nan", "inf", "0.001", "fast"])
def test_a_bandwidth_that_no_memory_has_is_refused(cli, value):
    cli("check", demo.MODEL, "--bandwidth", value).assert_refused("bandwidth")


def test_explain_gives_each_part_with_its_cycles_and_bytes(cli, model):
    text = cli("compile", model, *SMALL, "-o", "p.zpx", "--explain").out
    assert " bands: " in text
    assert "rolls through" in text
    parts = cli("compile", model, *SMALL, "-o", "p.zpx", "--explain", "--json").json["plan"]
    checked = cli("check", model, *SMALL, "--json").json
    assert [layer for part in parts for layer in part["layers"]] == list(range(7))
    for key in ("estimated_cycles", "estimated_bus_bytes"):
        assert sum(part[key] for part in parts) == pytest.approx(checked[key], rel=0.15)


def test_a_sweep_lists_the_worst_first_and_repeats_from_its_seed(cli):
    first, again = (cli("bench", "--sweep", n, "--seed", 5, "--json").json for n in (4, 2))
    cases = first["sweep"]["cases"]
    ratios = [case["cycles"] / case["limit_cycles"] for case in cases]
    assert (first["ok"], len(cases), ratios) == (True, 4, sorted(ratios, reverse=True))
    assert all(case in cases for case in again["sweep"]["cases"])


@pytest.mark.parametrize(
    ("words", "phrase"), [((), "give a model"), ((demo.MODEL, "--sweep", 2), "its own layers")]
)
def test_bench_takes_models_or_a_sweep(cli, words, phrase):
    cli("bench", *words).assert_refused(phrase)


@pytest.mark.long
@pytest.mark.parametrize("config", ["base", "base-x2"])
def test_swept_layers_stay_near_their_limits(cli, config):
    report = cli("bench", "--sweep", 200, "--seed", 11, "--config", config, "--json").json
    ordinary = report["sweep"]["groups"][0]
    assert (report["ok"], ordinary["name"]) == (True, "ordinary")
    assert ordinary["worst"] <= 3
    assert ordinary["geometric_mean"] <= 1.35
    assert ordinary["estimate_error"] <= 0.1
