"""The regression passes, and fails when the hardware or the compiler is broken."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zeropoint.hw
from zeropoint.golden.match import Match

FAULTS = {
    "double rounding rounds once": ("hw/blocks/requant.py", "+ s.rounds_twice)", "+ 0)"),
    "ties go up, not to even": ("hw/blocks/requant.py", "s.tie_goes_up | to_even", "1"),
    "float32 rounds once": (
        "hw/blocks/requant.py",
        "window=s.product_step | coarser",
        "window=coarser",
    ),
    "padding is 0": ("hw/core/window_reader.py", "8), run.fill)", "8), 0)"),
    "ReLU compares with 0": ("hw/blocks/relu.py", "< widen(lower, s.signed)", "< 0"),
    "the pool takes the minimum": (
        "hw/blocks/pool.py",
        "(stored, s.signed) > widen",
        "(stored, s.signed) < widen",
    ),
}


def test_200_seeds_pass_with_calibrated_scales_in_every_rule(cli):
    report = cli("regress", "--seeds", 200, "--json").json
    assert (report["passed"], report["failed"], report["failures"]) == (200, 0, [])
    assert report["coverage"]["mostly_unsaturated"] >= 180
    for operator in ("conv", "dense", "ReLU", "2x2 max pool"):
        assert all(report["coverage"]["operators"][operator][match] for match in Match)


def test_a_failure_is_reported_with_the_command_that_replays_it(cli, monkeypatch):
    from zeropoint.compiler import runs

    correct = runs._input_fields
    monkeypatch.setattr(runs, "_input_fields", lambda *arguments: correct(*arguments) | {"fill": 0})
    result = cli("regress", "--seeds", 20, "--json")
    assert result.status == 1
    failure = result.json["failures"][0]
    assert cli(*shlex.split(failure["replay"])[1:], "--json").json["failures"] == [failure]


@pytest.mark.long
@pytest.mark.parametrize("config", ["small", "base", "large"])
def test_1000_more_seeds_pass(cli, config):
    assert (
        cli("regress", "--seeds", 1000, "--seed", 200, "--config", config, "--json").json[
            "failures"
        ]
        == []
    )


@pytest.mark.long
@pytest.mark.parametrize(("file", "right", "wrong"), FAULTS.values(), ids=FAULTS)
def test_a_fault_in_the_hardware_fails_the_regression(tmp_path, file, right, wrong):
    # The copy comes first on the path, so it stands in for this part of the namespace package.
    shutil.copytree(Path(zeropoint.hw.__file__).parent, tmp_path / "zeropoint" / "hw")
    source = tmp_path / "zeropoint" / file
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, wrong))
    command = [sys.executable, "-m", "zeropoint.cli", "regress", "--seeds", "200", "--json"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, timeout=900
    )
    assert done.returncode == 1
    assert json.loads(done.stdout)["failed"] >= 3
