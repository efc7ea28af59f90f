"""Installed copies run the demo from another folder, on a machine without Verilator."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(
        command, check=True, capture_output=True, text=True, timeout=900, **options
    ).stdout


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, package = tmp_path / "venv/bin/pip", f"git+{PROJECT.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, PROJECT)
        (package,) = tmp_path.glob("zeropoint-*.whl")
    run(pip, "install", package)
    environment = os.environ | {"ZEROPOINT_CACHE": str(tmp_path / "cache")}
    output = run(tmp_path / "venv/bin/zeropoint", "demo", cwd=tmp_path, env=environment)
    assert output.splitlines()[-1].startswith("PASS")
