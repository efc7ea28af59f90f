"""The folder that `zeropoint verilog` writes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.tools import documented, passing
from zeropoint.sim import demo
from zeropoint.synth.designs import BLOCK_NAMES
from zeropoint.synth.verilog import WAIVERS

DESIGNS = [
    [],
    ["--config", "small"],
    ["--block", "pipeline", "--macs", 4],
    *(["--block", name] for name in BLOCK_NAMES),
]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("flags", DESIGNS, ids=lambda flags: " ".join(map(str, flags)) or "core")
def test_it_passes_all_of_verilators_lint_as_verilog_2005(cli, flags):
    top = cli("verilog", "-o", "out", *flags, "--json").json["top"]
    lint = documented("out", "--lint-only -Wall")
    assert "%Warning" not in passing(f"{lint} --default-language 1364-2005", "out")

    verilog = Path(f"out/{top}.v").read_text()
    assert re.findall(r"lint_off (\w+)", verilog) == ["DECLFILENAME"]
    assert all(name.startswith(top) for name in re.findall(r"^module (\w+)", verilog, re.M))
    for high_bit in re.findall(r"wire \[(\d+):0\] +\w+_tdata", verilog):
        assert int(high_bit) % 8 == 7


def test_the_manual_names_the_waivers():
    page = (Path(__file__).parents[2] / "docs" / "integration.md").read_text()
    assert re.findall(r"-Wno-(\w+)", page) == list(WAIVERS)


def test_another_run_in_another_place_gives_the_same_bytes(cli, tmp_path):
    Path("own.toml").write_text('extends = "small"\n')
    cli("verilog", "-o", "first", "--config", tmp_path / "own.toml", "--model", demo.MODEL)
    Path("copy.tflite").write_bytes(demo.MODEL.read_bytes())
    fresh = os.environ | {"ZEROPOINT_CACHE": str(tmp_path / "cache"), "PYTHONHASHSEED": "7"}
    command = ["verilog", "-o", "second", "--config", "own.toml", "--model", "copy.tflite"]
    subprocess.run([sys.executable, "-m", "zeropoint.cli", *command], env=fresh, check=True)
    assert contents("first") == contents("second")
    for local in (tmp_path, Path(__file__).parents[2]):
        assert not any(bytes(local) in content for content in contents("first").values())


def test_a_folder_of_ours_is_replaced_whole_and_one_with_other_files_is_kept(cli):
    cli("verilog", "-o", "out", "--block", "relu", "--model", demo.MODEL)
    assert cli("verilog", "-o", "out", "--block", "pool").status == 0
    assert not any("relu" in name or name.endswith(".hex") for name in contents("out"))

    Path("out/top.v").write_text("module mine; endmodule")
    before = contents("out")
    cli("verilog", "-o", "out", "--block", "relu").assert_refused("top.v", "new or empty folder")
    assert contents("out") == before


def test_an_input_without_a_model_is_refused(cli):
    cli("verilog", "-o", "out", "--input", "x.npy").assert_refused("--model")
    assert not Path("out").exists()
