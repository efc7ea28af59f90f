"""A write that fails gives one message that names the file, and leaves no half file."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from zeropoint.errors import InputError, SimulationError
from zeropoint.files.writing import check_room
from zeropoint.isa.commands import Region
from zeropoint.isa.config import BASE
from zeropoint.sim import demo
from zeropoint.sim.device import open_device
from zeropoint.sim.driver import Driver

FULL = Path("/dev/full")


def zeropoint(*arguments, most_bytes=resource.RLIM_INFINITY, stdout=subprocess.PIPE):
    return subprocess.run(
        [sys.executable, "-B", "-m", "zeropoint.cli", *map(str, arguments)],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
    )


def assert_one_message(done, status, *phrases):
    (message,) = [line for line in done.stderr.splitlines() if "rror" in line]
    assert done.returncode == status
    assert all(phrase in message for phrase in phrases), message


@pytest.mark.parametrize(
    "arguments",
    [
        ("sim", "--trace", "out.vcd"),
        pytest.param(("sim", "--trace", "out.fst"), marks=pytest.mark.long),
        pytest.param(("sim", "--harness", "cocotb", "--trace", "out.vcd"), marks=pytest.mark.long),
        ("compile", "-o", "out.zpx"),
        ("verilog", "-o", "out", "--model"),
    ],
    ids=lambda arguments: " ".join(arguments),
)
def test_a_file_that_outgrows_its_limit(cli, arguments):
    assert cli(*arguments, demo.MODEL).status == 0  # so that the cache has the builds
    os.mkdir("empty")
    os.chdir("empty")
    done = zeropoint(*arguments, demo.MODEL, most_bytes=10_000)
    assert_one_message(done, 2, "out", "cannot be written (File too large)")
    assert os.listdir() == []


def test_a_harness_whose_trace_fills_the_disk_stops(tmp_path):
    (trace := tmp_path / "t.vcd").symlink_to(FULL)
    with pytest.raises(SimulationError, match="No space left"):
        with open_device(BASE, trace=trace) as device:
            Driver(device, b"", dict.fromkeys(Region, 0)).run(1000)
    with pytest.raises(InputError, match=r"t.vcd: cannot be written \(No space left"):
        check_room(FULL, Path("t.vcd"))


@pytest.mark.parametrize("arguments", [("check", "--json"), ("check",), ("golden", "--json")])
def test_standard_output_on_a_full_disk(arguments):
    with FULL.open("w") as full:
        done = zeropoint(*arguments, demo.MODEL, stdout=full)
    assert_one_message(done, 3, "standard output", "No space left")


def test_a_reader_that_stops_early_changes_no_status():
    reading, writing = os.pipe()
    os.close(reading)
    done = zeropoint("check", demo.MODEL, stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, "")
