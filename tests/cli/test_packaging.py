"""Installed copies run the demo from another folder, on a machine without Verilator."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(
        command, check=True, capture_output=True, text=True, timeout=900, **options
    ).stdout


@pytest.mark.parametrize(
    ("system", "machine", "left_out"),
    [
        ("linux", "x86_64", set()),
        ("linux", "aarch64", {"tflite-micro"}),
        ("darwin", "arm64", {"tflite-micro"}),
        ("darwin", "x86_64", {"tflite-micro", "ai-edge-litert"}),
    ],
)
def test_no_extra_asks_for_a_runtime_where_it_has_no_build(system, machine, left_out):
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    wanted = map(Requirement, project["optional-dependencies"]["runtimes"])
    place = {"sys_platform": system, "platform_machine": machine}
    assert {r.name for r in wanted if r.marker and not r.marker.evaluate(place)} == left_out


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
