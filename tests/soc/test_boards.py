"""The SoCs for boards, and what `zeropoint soc` refuses."""

import importlib.metadata
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.graphs import random_codes
from zeropoint.isa.config import BASE, CONFIGS
from zeropoint.sim import demo
from zeropoint.soc import fit
from zeropoint.soc.bitstream import fastest_clock, synthesize
from zeropoint.soc.boards import BOARDS, choose_system
from zeropoint.soc.generation import generate
from zeropoint.soc.guide import next_steps


@pytest.mark.parametrize(
    ("flags", "phrases"),
    [
        (
            "ulx3s --device 45F",
            ["84 DSPs where it has 72", "--config small fits", "--device 85F has"],
        ),
        ("ulx3s --device 25F --config small", ["block RAMs", "--config tiny fits", "--device 45F"]),
        ("ulx3s --device 12F --config small --cpu none", ["block RAMs", "--device 25F has room"]),
        ("ulx3s --config large --build", ["292 DSPs", "--config base"]),
        ("arty --device a7-35", ["36-kbit block RAMs", "--config small fits", "--device a7-100"]),
        ("ulx3s --device a7-35", ['no device "a7-35"', "85F"]),
        ("sim --device 85F", ["leave --device out"]),
        ("sim --build", ["no bitstream"]),
        ("arty --cpu none --memory dram", ["calibrated by a CPU", "--memory bus"]),
        ("ulx3s --serve 1234", ["--serve is for --board sim"]),
        ("ulx3s --output y.npy", ["--output is for --board sim"]),
        ("sim --output y.npy", ["add --model"]),
        ("sim --input x.npy", ["add --model"]),
        (f"ulx3s --cpu none --model {demo.MODEL} --input x.npy", ["zeropoint run"]),
        ("ulx3s --baud 9600", ["115,200"]),
        ("ulx3s --baud 2500001", ["cannot make 2,500,001", "--baud 3000000"]),
        ("ulx3s --baud 1843200", ["--baud 2000000"]),
        ("ulx3s --baud 1450000", ["--baud 1411765"]),
    ],
)
def test_a_bad_choice_is_refused_before_any_work(cli, flags, phrases):
    result = cli("soc", "-o", "soc", "--board", *flags.split())
    result.assert_refused(*phrases)
    assert (os.listdir(), "kept for later runs" in result.err) == ([], False)


def test_each_remedy_for_a_device_that_is_too_small_fits(cli):
    remedies = 0
    for board in BOARDS.values():
        for device in board.devices:
            for config in CONFIGS.values():
                system = choose_system(board.name, config, device)
                if system.device.shortages(fit.estimate(system)):
                    flags = "--board", board.name, "--device", device, "--config", config.name
                    message = cli("soc", "-o", "soc", *flags).err
                    for name, no_cpu in re.findall(r"--config (\S+)( --cpu none)? fits", message):
                        cpu = "none" if no_cpu else "vexriscv"
                        fit.check_fit(choose_system(board.name, CONFIGS[name], device, cpu))
                        remedies += 1
    assert remedies > 10


@pytest.mark.parametrize(
    ("board", "names", "device"),
    [
        (
            "ulx3s",
            ["45F", "45f", "45", " 45k", "LFE5U-45F", "LFE5U-45F-6BG381C", "ecp5-45f"],
            "45F",
        ),
        (
            "arty",
            ["a7-35", "35T", "A7-35T", "xc7a35t", "xc7a35ticsg324-1L", "arty_a7_35t"],
            "a7-35",
        ),
    ],
)
def test_a_device_is_known_by_its_usual_names(board, names, device):
    assert {choose_system(board, BASE, name).device.name for name in names} == {device}


def large_layer(side):
    np.save("w.npy", random_codes((8, 1, 1, 8)).clip(-127))
    Path("large.toml").write_text(
        f'op = "conv"\n[input]\nshape = [{side}, {side}, 8]\nscale = 0.5\n'
        '[weights]\nvalues = "w.npy"\nscale = 0.01\n[output]\nscale = 4.0\n'
    )
    return "large.toml"


def test_a_model_too_large_for_the_boards_memory_is_refused(cli):
    result = cli(
        "soc", "-o", "soc", "--board", "arty", "--cpu", "none", "--model", large_layer(160)
    )
    result.assert_refused("large.toml: needs", "has 262,144", "the arty with a CPU has room")
    assert not os.path.exists("soc")


@pytest.mark.ci
def test_too_many_inputs_for_the_firmware_are_refused_with_the_count_that_fits(cli):
    np.save("x.npy", np.zeros((45_000, 28, 28, 1), np.int8))
    result = cli("soc", "-o", "soc", "--board", "ulx3s", "--model", demo.MODEL, "--input", "x.npy")
    result.assert_refused("has 33,554,432", "give at most 41,")


@pytest.mark.ci
def test_a_missing_compiler_is_named(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    package = "apt install gcc-riscv64-unknown-elf"
    for board in BOARDS:
        result = cli("soc", "-o", "soc", "--board", board, "--model", demo.MODEL)
        result.assert_refused(package, "--cpu none", status=3)
    tools = {tool["name"]: tool for tool in cli("doctor", "--json").json["tools"]}
    assert (tools["RISC-V compiler"]["found"], tools["RISC-V compiler"]["remedy"]) == (
        None,
        package,
    )
    assert tools["LiteX"]["found"] == "2024.12"


def test_without_litex_the_extra_is_named(cli, monkeypatch):
    version = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: version(name.replace("litex", "absent"))
    )
    cli("soc", "-o", "soc", "--board", "sim").assert_refused("zeropoint[soc]", status=3)
    cli("run", demo.MODEL, "--port", "ttyNothing").assert_refused("zeropoint[soc]", status=3)
    assert "zeropoint[soc]" in cli("doctor").out


@pytest.mark.ci
def test_a_soc_without_a_cpu_needs_no_compiler(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    report = cli(
        "soc", "-o", "soc", "--board", "sim", "--cpu", "none", "--memory", "dram", "--json"
    )
    assert "soc/zeropoint_soc.v" in report.json["files"]
    assert "VexRiscv" not in Path("soc/zeropoint_soc.v").read_text()


def test_a_folder_of_the_users_is_left_alone(cli):
    Path("soc").mkdir()
    Path("soc/main.c").write_text("mine")
    cli("soc", "-o", "soc", "--board", "ulx3s").assert_refused("main.c in it was not written")


@pytest.mark.parametrize(
    ("board", "cpu"),
    [
        pytest.param("arty", "none", marks=pytest.mark.ci),
        pytest.param("arty", "vexriscv", marks=pytest.mark.long),
        pytest.param("ulx3s", "none", marks=pytest.mark.ci),
        pytest.param("ulx3s", "vexriscv", marks=pytest.mark.long),
    ],
)
def test_the_folder_holds_all_that_its_scripts_read_and_says_how_to_load_it(cli, board, cpu):
    result = cli("soc", "-o", "soc", "--board", board, "--cpu", cpu, "--model", demo.MODEL)
    assert "No board has run" in result.out
    assert "openFPGALoader" in result.out
    assert ("zeropoint run" if cpu == "none" else "litex_term") in result.out
    script = "zeropoint_soc.tcl" if board == "arty" else "synthesis.ys"
    text = "".join(Path("soc", name).read_text() for name in (script, "zeropoint_soc.v"))
    read = set(re.findall(r"[\w/.]+\.(?:v|init|xdc)\b", text))
    assert read == {name for name in os.listdir("soc") if name.endswith((".v", ".init", ".xdc"))}


@pytest.mark.long
@pytest.mark.parametrize(
    ("board", "config", "device", "cpu"),
    [
        ("arty", "base", None, "vexriscv"),
        ("ulx3s", "base", None, "vexriscv"),
        ("ulx3s", "small", "25F", "none"),
    ],
)
def test_yosys_maps_the_soc_and_the_estimate_is_near_its_counts(board, config, device, cpu):
    system = choose_system(board, CONFIGS[config], device, cpu)
    used = synthesize(generate(system, print), print).used
    estimate = fit.estimate(system)
    assert system.device.shortages(used) == []
    assert (estimate.dsps, estimate.brams) == pytest.approx((used.dsps, used.brams), rel=0.1)


@pytest.mark.parametrize("baud", [115_200, 921_600, 1_000_000, 1_500_000, 2_000_000, 3_000_000])
@pytest.mark.parametrize("board", ["ulx3s", "arty"])
def test_the_upload_is_safe_from_a_megabaud_up(board, baud):
    *_, (_, (upload,)) = next_steps(choose_system(board, BASE, baud=baud), {"firmware.bin": b""})
    assert (f"--speed {baud} " in upload, "--safe" in upload) == (True, baud >= 1_000_000)


@pytest.mark.ci
@pytest.mark.parametrize(("setup", "hold"), [(0.2, 0.0), (-0.01, 0.1), (1.0, -0.1)])
def test_the_artys_script_writes_a_bitstream_only_if_it_meets_timing(cli, setup, hold):
    """Tcl runs it, with a stand-in for each of Vivado's commands."""
    assert cli("soc", "--board", "arty", "--cpu", "none", "-o", "arty").status == 0
    Path("vivado.tcl").write_text(
        "proc unknown args {}\n"
        f"proc get_timing_paths check {{dict get {{-setup {setup} -hold {hold}}} $check}}\n"
        "proc get_property {name path} {return $path}\n"
        "proc write_bitstream args {puts written}\n"
        "source arty/zeropoint_soc.tcl\n"
    )
    done = subprocess.run(["tclsh", "vivado.tcl"], capture_output=True, text=True)
    meets = min(setup, hold) >= 0
    assert ("written" in done.stdout, "timing is missed" in done.stderr) == (meets, not meets)


@pytest.mark.parametrize(("board", "mhz"), [("ulx3s", 67), ("sim", 0), ("arty", 60)])
def test_a_clock_that_the_dram_cannot_follow_is_refused(cli, board, mhz):
    cli("soc", "-o", "soc", "--board", board, "--clock", mhz).assert_refused(
        f"{mhz} MHz", "--clock"
    )


def test_the_clock_is_held_to_the_sdrams_and_to_the_paths_between_them():
    def fastest(doubled, crossing):
        rates = {"sys": (70, 60), "sys2x": (doubled, 120)}
        paths = [("sys", "sys", 14), ("sys", "sys2x", crossing), ("<async>", "sys", 30)]
        report = {
            "fmax": {n: {"achieved": a, "constraint": c} for n, (a, c) in rates.items()},
            "critical_paths": [{"from": a, "to": b, "path": [{"delay": d}]} for a, b, d in paths],
        }
        return fastest_clock(report, 60)

    assert [fastest(200, 5), fastest(110, 5), fastest(200, 10)] == [70, 55, 50]
