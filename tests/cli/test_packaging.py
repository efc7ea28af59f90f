"""Installed copies work from another folder, on a machine without Verilator."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from support.own_designs import describe
from zeropoint.sim import demo

PROJECT = Path(__file__).parents[2]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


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
def test_an_installed_copy_runs_the_demo_a_soc_and_a_users_design(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("ZEROPOINT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", os.defpath)
    run(sys.executable, "-m", "venv", "venv")
    url = f"git+file://localhost{PROJECT}"  # a requirement's URL needs a host
    if source == "wheel":
        run("venv/bin/pip", "wheel", "--no-deps", PROJECT)
        (url,) = (wheel.as_uri() for wheel in tmp_path.glob("zeropoint-*.whl"))
    run("venv/bin/pip", "install", f"zeropoint[soc] @ {url}")
    for command, verdict in (
        (["demo"], "PASS"),
        (["soc", "--board", "sim", "-o", "soc", "--model", demo.MODEL], "PASS"),
        (["regress", "--dut", describe("relu"), "--seeds", "2"], "2 passed, 0 failed"),
    ):
        assert run("venv/bin/zeropoint", *command).splitlines()[-1].startswith(verdict), command


def test_the_pythons_that_are_allowed_are_those_that_the_set_up_names():
    allowed = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["requires-python"]
    versions = list(SpecifierSet(allowed).filter(f"3.{minor}" for minor in range(30)))
    for name in ("README.md", "Makefile", ".ci/run"):
        assert f"Python {versions[0]} to {versions[-1]}" in (PROJECT / name).read_text(), name
