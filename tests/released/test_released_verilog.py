"""What today's compiler writes runs on the Verilog of release 0.2.0, which is stored here."""

import lzma
from pathlib import Path

import pytest

from zeropoint.isa.config import BASE_X2, SMALL
from zeropoint.regress import Suite, run_seed
from zeropoint.sim import builds
from zeropoint.synth.designs import Design

KINDS = "cascade", "network", "options", "boundary", "wide", "resampling", "arithmetic"


@pytest.mark.ci
@pytest.mark.parametrize("config", [SMALL, BASE_X2], ids=lambda config: config.name)
def test_new_programs_run_on_a_released_core(config, monkeypatch):
    stored = Path(__file__).parent / "0.2.0" / f"{config.name}.v.xz"
    monkeypatch.setattr(builds, "_BUILT", {})
    monkeypatch.setattr(Design, "verilog", lambda _: lzma.decompress(stored.read_bytes()).decode())
    bins = set()
    for kind in KINDS:
        for seed in range(20 if kind == "cascade" else 5):
            result = run_seed(Suite((config,), kinds=(kind,)), seed)
            assert result.verdict.cause is None, (kind, seed)
            bins |= {name for name, count in result.bins.items() if count}
    assert {"cascades/rows carried over", "tilings/partial sums"} <= bins
