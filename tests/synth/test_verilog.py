"""The emitted Verilog in Verilator's linter, Yosys and nextpnr."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from zeropoint.hw.config import BASE
from zeropoint.synth import ecp5
from zeropoint.synth.designs import BLOCK_NAMES, Design
from zeropoint.toolchain.verilator import require_verilator

DESIGNS = [
    [],
    ["--config", "small"],
    ["--block", "pipeline", "--macs", 4],
    *(["--block", name] for name in BLOCK_NAMES),
]


@pytest.mark.parametrize("flags", DESIGNS, ids=lambda flags: " ".join(map(str, flags)) or "core")
def test_it_passes_verilators_lint(cli, tmp_path, flags):
    top = cli("verilog", "-o", "out", *flags, "--json").json["top"]
    require_verilator(print).run(
        ["--lint-only", "--top-module", top, "-f", "files.f"],
        tmp_path / "out",
        tmp_path / "lint.log",
    )
    assert "%Warning" not in (tmp_path / "lint.log").read_text()
    assert str(Path(__file__).parents[2]) not in Path(f"out/{top}.v").read_text()


def test_another_run_gives_the_same_bytes(cli, tmp_path):
    cli("verilog", "-o", "first", "--block", "pool")
    fresh = os.environ | {"ZEROPOINT_CACHE": str(tmp_path / "cache"), "PYTHONHASHSEED": "7"}
    subprocess.run(
        [sys.executable, "-m", "zeropoint.cli", "verilog", "-o", "second", "--block", "pool"],
        env=fresh,
        check=True,
    )
    assert (
        Path("first/zeropoint_pool.v").read_bytes() == Path("second/zeropoint_pool.v").read_bytes()
    )


@pytest.mark.ci
def test_yosys_maps_the_memories_to_block_ram_and_the_multipliers_to_dsps(tmp_path):
    cells = ecp5.map_to_cells(Design(BASE), tmp_path)
    assert cells["MULT18X18D"] == BASE.macs + 4 * BASE.requant_lanes
    # 2 KiB a block: 64 for activations, 16 for weights, 8 tables, and records, pool and commands.
    assert 100 <= cells["DP16KD"] + cells["PDPW16KD"] <= 112
    assert cells["TRELLIS_FF"] < 25_000


@pytest.mark.ci
def test_a_block_routes_and_its_reports_are_kept(cli):
    report = cli("synth", "--target", "ecp5-25f", "--block", "relu", "-o", "out", "--json").json
    assert (report["target"], report["dsps"], report["brams"]) == ("ecp5-25f", 0, 0)
    assert report["luts"] > 64  # the wrapper has kept its eight 8-bit selectors alive
    assert report["fmax_mhz"] > 100
    assert Path("out/report.json").exists()


@pytest.mark.long
def test_a_design_that_does_not_fit_says_which_resource(cli):
    cli("synth", "--target", "ecp5-25f", "--block", "mac").assert_refused("64 DSPs where it has 28")


@pytest.mark.long
def test_base_routes_at_100_mhz_within_its_area(cli):
    report = cli("synth", "--target", "ecp5-85f", "--json").json
    assert report["fmax_mhz"] >= 100
    assert report["luts"] <= 20_000
    assert report["dsps"] <= 96
