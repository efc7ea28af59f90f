"""`zeropoint fit`."""

import tomllib
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.files import small_model
from support.graphs import chain, constant, conv, random_codes, tensor
from zeropoint.cli.commands import fit
from zeropoint.fitting import space
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.isa.config import BASE_X4, CONFIGS, TINY
from zeropoint.synth.area import estimate_area
from zeropoint.synth.targets import TARGETS, Resources


@pytest.fixture
def model(cli):
    weights = constant(random_codes((32, 3, 3, 16)).clip(-127), 0.01)
    Path("m.tflite").write_bytes(write_tflite(chain(conv(tensor((1, 16, 16, 16)), weights, 20))))
    return "m.tflite"


def fitted(cli, *flags):
    result = cli("fit", *flags, "--json")
    assert result.status == 0, result.err
    return result.json


def estimated(cli, model, config, *flags):
    return cli("check", model, "--config", config, *flags, "--json").json["estimated_cycles"]


def assert_beats_the_presets(cli, model, target):
    report, fpga = fitted(cli, model, "--target", target, "-o", "best.toml"), TARGETS[target]
    candidates = report["candidates"]
    for faster, slower in pairwise(candidates):
        assert faster["cycles"] < slower["cycles"]
        assert faster["luts"] > slower["luts"]
    for own in candidates:
        assert not fpga.shortages(Resources(*(own[key] for key in Resources._fields)))
    best = candidates[report["chosen"]]
    assert best is candidates[0]
    assert tomllib.loads(Path("best.toml").read_text()) == {"version": 1} | best["config"]
    assert best["cycles"] == [estimated(cli, model, "best.toml")]
    presets = [n for n, c in CONFIGS.items() if not fpga.shortages(estimate_area(c, fpga.family))]
    assert best["cycles"][0] <= min(estimated(cli, model, name) for name in presets)
    return best


def test_the_fastest_config_beats_every_preset_that_fits_and_runs(cli, model):
    best = assert_beats_the_presets(cli, model, "ecp5-25f")
    left_out = [best["config"][key] for key in ("wide_results", "lookup_tables", "counters")]
    assert (best["config"]["roundings"], left_out) == (["double"], [False] * 3)
    run = cli("sim", model, "--config", "best.toml", "--json").json
    assert run["ok"]
    assert run["cycles"] == pytest.approx(best["cycles"], rel=0.05)


@pytest.mark.long
@pytest.mark.parametrize("target", [name for name, own in TARGETS.items() if own.family.rams])
@pytest.mark.parametrize("name", ["kws", "anomaly"])
def test_real_models_on_every_target(cli, corpus, name, target):
    assert_beats_the_presets(cli, corpus / "models" / f"{name}.tflite", target)


def test_a_deadline_gives_the_smallest_that_meets_it_for_each_model(cli, model):
    flags = "--target", "xc7a35t", "--milliseconds", 0.5, "--bandwidth", 2, "-o", "best.toml"
    report = fitted(cli, model, small_model("a$<b>.tflite"), *flags, "--chart", "fit.svg")
    met = [max(own["milliseconds"]) <= 0.5 for own in report["candidates"]]
    assert met == [n <= report["chosen"] for n in range(len(met))]
    assert 0 < report["chosen"] < len(met) - 1
    best = report["candidates"][report["chosen"]]
    assert best["cycles"][0] == estimated(cli, model, "best.toml", "--bandwidth", 2)
    assert best["milliseconds"][0] == best["cycles"][0] / 100_000
    assert "m, a$<b> on the xc7a35t" in ElementTree.parse("fit.svg").getroot().itertext()


def test_with_a_cpu_the_soc_has_room_and_the_hosts_time_counts(cli, model):
    report = fitted(cli, model, "--target", "ecp5-25f", "--with-cpu")
    best = report["candidates"][0]
    assert all(own["dsps"] <= 24 and own["brams"] <= 31 for own in report["candidates"])
    host = cli("check", model, "--json").json["estimated_host_cycles"]
    assert best["milliseconds"] == pytest.approx([(best["cycles"][0] + host) / 60_000])


def test_too_short_a_time_says_by_how_much_and_gives_the_nearest(cli, model):
    result = cli("fit", model, "--target", "ecp5-25f", "--milliseconds", 0.01, "-o", "best.toml")
    result.assert_refused("runs m in 0.01 ms", "ms too long", "rows = ")
    assert "LUTs" in result.out
    assert not Path("best.toml").exists()


def test_where_nothing_fits_it_says_what_is_short(cli, model, monkeypatch):
    small = TARGETS["ecp5-25f"].capacity._replace(brams=2)
    monkeypatch.setitem(fit.TARGETS, "ecp5-25f", replace(TARGETS["ecp5-25f"], capacity=small))
    cli("fit", model, "--target", "ecp5-25f").assert_refused("block RAMs where it has 2", "rows = ")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--target ice40-up5k", "ecp5-25f"),
        ("--target ecp5-25f --milliseconds 0", "above 0"),
        ("--target ecp5-25f --milliseconds nan", "above 0"),
        ("--target ecp5-25f --clock -1", "above 0"),
        ("--target ecp5-25f --bandwidth 0", "bandwidth"),
        ("--target ecp5-25f -o best.txt", ".toml"),
    ],
)
def test_bad_flags_are_refused(cli, model, flags, phrase):
    cli("fit", model, *flags.split()).assert_refused(phrase)


def test_a_step_takes_along_what_it_must():
    wider = space.nearest(space.settings_of(TINY) | {"bus_bits": 128})
    assert (wider.bus_bits, wider.depthwise_lanes, wider.requant_lanes) == (128, 16, 2)
    narrower = space.nearest(space.settings_of(BASE_X4) | {"bus_bits": 32})
    assert (narrower.packed_constants, narrower.residual_add) == (False, False)
