"""The commands and the examples of docs/soc.md run. A simulated SoC stands in for the board."""

import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from support.socs import serial_port, serving, simulated_soc

pytestmark = pytest.mark.ci
PAGE = (Path(__file__).parents[2] / "docs" / "soc.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


(SIMULATE, ULX3S, ARTY, LOAD, BOOT, BRIDGE, RUN_SERIAL, SERVE, RUN_TCP) = (
    shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()
)
REMOTE, OWN_SOC = blocks("python")


@pytest.fixture
def expected(models):
    shutil.copy("digits.tflite", "model.tflite")
    shutil.copy("digits.npy", "x.npy")
    return models["digits"]


@pytest.fixture
def assert_passes(cli, expected):
    def run(command, port=None):
        words = [port if before == "--port" else word for before, word in pairwise(command)]
        result = cli(*words)
        assert (result.status, result.out.splitlines()[-1][:4]) == (0, "PASS"), result.err
        np.testing.assert_array_equal(np.load("y.npy"), expected)
        Path("y.npy").unlink()

    return run


def test_the_simulation_and_the_run_over_a_serial_port(assert_passes):
    assert_passes(SIMULATE)
    with simulated_soc() as soc, serial_port(soc) as port:
        assert_passes(RUN_SERIAL, port)


def test_the_server_and_its_two_clients(assert_passes, expected):
    assert " ".join(SERVE) == "zeropoint soc --board sim -o soc --serve 1234 &"
    with serving("soc") as (address, _):  # that command, on a port that is free
        assert_passes(RUN_TCP, address)
        exec(REMOTE.replace("tcp://localhost:1234", address), names := {})
    np.testing.assert_array_equal(names["run"].outputs[0], expected)


def test_the_own_soc_gets_the_names_and_the_verilog_that_the_page_gives(cli):
    from litex.soc.integration.builder import Builder

    exec(OWN_SOC, names := {"__name__": "own"})
    Builder(names["soc"], "own", compile_software=False, compile_gateware=False).build()
    headers = "".join(path.read_text() for path in Path("own").rglob("generated/*.h"))
    promised = re.findall(r"`(ZEROPOINT_\w+)`", PAGE)
    assert [f"#define {name} " in headers for name in promised] == [True] * 3
    assert "zeropoint_ev_enable_write" in headers
    assert "read_verilog zeropoint_core.v" in Path("own/gateware/radiona_ulx3s.ys").read_text()
    assert Path("own/gateware/zeropoint_core.v").exists()


@pytest.mark.long
@pytest.mark.parametrize("command", [ULX3S, BRIDGE], ids=["vexriscv", "none"])
def test_the_bitstreams_meet_timing(cli, expected, command):
    report = cli(*command[1:], "--json").json
    assert report["fmax_mhz"] >= report["clock_mhz"] == 60
    assert b"Part: LFE5U-85F" in Path(report["bitstream"]).read_bytes()[:100]
    if command is ULX3S:
        assert report["bitstream"] == LOAD[-1]
        assert BOOT[-1] in report["files"]


@pytest.mark.long
def test_the_vivado_project_is_written(cli, expected):
    assert "arty/zeropoint_soc.tcl" in cli(*ARTY[1:], "--json").json["files"]
