"""Cores and blocks that leave out roundings, wide results, the look-up or the counters."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support.commands import END, near_ties, requantized
from support.files import small_model
from support.graphs import chain, constant, dense, make, program_of, random_codes, tensor
from support.native_blocks import run_block_natively
from zeropoint import api
from zeropoint.compiler.needs import LeftOutError
from zeropoint.isa.commands import Region, ResultType, Run
from zeropoint.isa.config import BASE, ROUNDINGS, TINY
from zeropoint.isa.encoding import decode_commands, encode_command, encode_header
from zeropoint.isa.modes import MacMode, Rounding
from zeropoint.isa.registers import COUNTERS, ErrorCode
from zeropoint.model import operators as ops
from zeropoint.model.match import Match
from zeropoint.sim.device import open_device
from zeropoint.sim.driver import Driver
from zeropoint.synth.designs import Design

LEAN = replace(TINY, name="lean", roundings=("double",), wide_results=False, lookup_tables=False)
LEAN_FILE = (
    'extends = "tiny"\nroundings = ["double"]\nwide_results = false\nlookup_tables = false\n'
)
SUBSETS = [("double",), ROUNDINGS[:3]]
SUBSETS += [
    pytest.param(own, marks=pytest.mark.long)
    for own in (*((name,) for name in ROUNDINGS if name != "double"), ROUNDINGS[2:4], ROUNDINGS[3:])
]


@pytest.mark.parametrize("roundings", SUBSETS, ids=" ".join)
def test_a_requantizer_with_some_roundings_has_those_and_any_without_a_shift(roundings):
    config, random = replace(TINY, roundings=roundings), np.random.default_rng(1)
    lowest = -128 * random.integers(2, size=(20_000, 1))
    zero_points = lowest + random.integers(256, size=lowest.shape)
    accumulators, scaling = near_ties(random, zero_points)
    is_legal = np.isin(scaling.roundings, [mode.value for mode in config.rounding_modes])
    scaling = replace(scaling, shifts=scaling.shifts * is_legal)
    columns = {"multiplier": scaling.multipliers, "shift": scaling.shifts}
    columns |= {"rounding": scaling.roundings, "zero_point": zero_points}
    fields = {f"scalings[0].{name}": column[:, 0] for name, column in columns.items()}
    fields |= {"accumulators": accumulators, "signed": lowest[:, 0] < 0}
    rows = zip(*(column.tolist() for column in fields.values()), strict=True)
    beats = [dict(zip(fields, row, strict=True)) for row in rows]
    run = run_block_natively(Design(config, "requant"), {"s_axis": beats})
    codes = np.clip(requantized(accumulators, scaling, zero_points), lowest, lowest + 255)
    assert [beat["codes"] for beat in run.outputs] == (codes & 0xFF).tolist()
    has_floats = any(name.startswith("float") for name in roundings)
    assert run.cycles["m_axis"][0] - run.cycles["s_axis"][0] == (15 if has_floats else 10)


def test_one_rounding_makes_the_requantizers_verilog_much_shorter():
    whole, lean = (
        Design(replace(BASE, roundings=own), "requant") for own in (ROUNDINGS, ["double"])
    )
    assert "is_float" in whole.verilog()
    assert "is_float" not in lean.verilog()
    assert len(lean.verilog().splitlines()) < 0.7 * len(whole.verilog().splitlines())


def test_a_lean_core_refuses_the_commands_that_it_lacks():
    runs = [Run(), Run(mode=MacMode.LOOKUP), *(Run(result_type=own) for own in [*ResultType][1:])]
    with open_device(LEAN) as device:
        images = (encode_header(LEAN, 2) + encode_command(run) + END for run in runs)
        ends = [Driver(device, own, {Region.PROGRAM: len(own)}).run(1000) for own in images]
        assert [end.error for end in ends] == [ErrorCode.NONE, *[ErrorCode.BAD_COMMAND] * 3]
        replies = [device.read_register(own.offset) for own in COUNTERS.values()]
        assert {(reply.value, reply.response) for reply in replies} == {(0, 0)}


def test_without_counters_sim_counts_the_same_from_the_probe(cli):
    model = api.load_model(small_model())
    without, counted = (
        api.simulate(api.compile_model(model, config=own))
        for own in (TINY, replace(TINY, counters=True))
    )
    assert without.counts == counted.counts
    assert without.counts["working"] > 0


def test_the_regression_draws_only_what_a_lean_core_can_run(cli):
    Path("lean.toml").write_text(LEAN_FILE)
    flags = "regress", "--config", "lean.toml", "--kind"
    report = cli(*flags, "network", "--kind", "ties", "--seeds", 30, "--json").json
    assert (report["passed"], report["failed"]) == (30, 0)
    cli(*flags, "ties", "--match", "litert").assert_refused("lean leaves out", "float")


def a_sum():
    x = tensor((1, 8), 0.05)
    scores = dense(x, constant(random_codes((8, 8)).clip(-127), 0.002), 0.04, -5)
    return chain(scores, make(ops.Add, scores.output, tensor((1, 8), 0.08, 7), second=x))


@pytest.mark.parametrize(
    ("match", "cause"),
    [
        (Match.TFLITE_MICRO, r"Add.* needs lookup_tables, which the config lean .* = true"),
        (Match.LITERT, r'Dense.* needs the rounding float,.* add "float" to roundings'),
    ],
)
def test_a_program_that_needs_what_is_left_out_is_refused_by_name(match, cause):
    with pytest.raises(LeftOutError, match=cause):
        program_of(a_sum(), match, LEAN)


def test_an_lstm_needs_wide_results(cli):
    Path("narrow.toml").write_text("wide_results = false")
    stored = Path(__file__).parents[1] / "released" / "0.2.0" / "lstm.zpx"
    Path("lstm.tflite").write_bytes(api.load_program(stored).model.source)
    cli("check", "lstm.tflite", "--config", "narrow.toml").assert_refused("needs wide_results")


def test_a_long_sum_does_without_wide_results():
    weights = constant(random_codes((8, 4000)).clip(-127), 0.002)
    graph = chain(dense(tensor((40, 4000), 0.05), weights, 2.0))

    def result_types(config):
        commands = decode_commands(program_of(graph, config=config).image)
        return {own.result_type for own in commands if isinstance(own, Run)}

    assert ResultType.INT32 in result_types(TINY)
    assert result_types(LEAN) == {ResultType.CODES}


def test_the_order_of_roundings_changes_no_fingerprint_and_a_program_file_keeps_them(cli):
    one, other = (replace(TINY, roundings=own) for own in (ROUNDINGS[:3], ROUNDINGS[2::-1]))
    assert one.fingerprint == other.fingerprint != TINY.fingerprint
    api.save_program(api.compile_model(api.load_model(small_model()), config=other), "p.zpx")
    assert api.load_program("p.zpx").config.rounding_modes == {*list(Rounding)[:3]}


@pytest.mark.parametrize("value", ["[]", '["floor"]', '"double"', "[2]"])
def test_bad_roundings_are_refused(cli, value):
    Path("own.toml").write_text(f"roundings = {value}")
    cli("verilog", "-o", "rtl", "--config", "own.toml").assert_refused("own.toml", "roundings")
