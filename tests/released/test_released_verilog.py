"""What today's compiler writes runs on the Verilog of each release, which is stored here."""

import lzma
from pathlib import Path

import pytest

from zeropoint.isa.config import BASE_X2, BASE_X4, SMALL, TINY
from zeropoint.regress import Suite, run_seed
from zeropoint.sim import builds
from zeropoint.synth.designs import Design

KINDS = "cascade", "network", "options", "boundary", "wide", "resampling", "arithmetic"
RELEASES = {SMALL: "0.2.0", BASE_X2: "0.2.0", TINY: "0.3.0", BASE_X4: "0.3.0"}


@pytest.mark.ci
@pytest.mark.parametrize("config", RELEASES, ids=lambda config: config.name)
def test_new_programs_run_on_a_released_core(config, monkeypatch):
    stored = Path(__file__).parent / RELEASES[config] / f"{config.name}.v.xz"
    monkeypatch.setattr(builds, "_BUILT", {})
    monkeypatch.setattr(Design, "verilog", lambda _: lzma.decompress(stored.read_bytes()).decode())
    bins = set()
    for kind in (*KINDS, *["fusion"] * config.residual_add):
        for seed in range(20 if kind == "cascade" else 5):
            result = run_seed(Suite((config,), kinds=(kind,)), seed)
            assert result.verdict.cause is None, (kind, seed)
            bins |= {name for name, count in result.bins.items() if count}
    assert {"cascades/rows carried over", "tilings/partial sums"} <= bins
