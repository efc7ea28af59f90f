"""The examples for a user's own RTL run as they are printed."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from support.own_designs import STYLES, blocks, manual_designs


def test_the_readme_shows_a_layers_four_stages_in_ten_lines(capsys):
    (example,) = blocks("README.md", "python")
    assert len(example.splitlines()) <= 10
    exec(example, {})
    printed = capsys.readouterr().out
    assert re.findall("[a-z]+", printed) == ["acc", "requant", "relu", "pool"]
    # The first sum is -40 + 0 * -8 + 1 * -7 + 3 * -4 + 4 * -3.
    assert printed.split("[[")[1].split()[0] == "-71"


def commands(number):
    lines = blocks("docs/own-rtl.md", "sh")[number].splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines]


def test_the_shortest_path_leads_from_a_source_to_a_verdict(cli):
    shutil.copy(STYLES / "scaler.sv", ".")
    draft, regress = commands(0)
    assert cli(*draft).status == 0
    cli(*regress).assert_refused("dut.toml", 'still has "?" for rounding, latency')
    text = Path("dut.toml").read_text().replace('latency = "?"', "latency = 2")
    Path("dut.toml").write_text(text := text.replace('rounding = "?"', 'rounding = "half-up"'))
    drafted = tomllib.loads(text)
    assert {key: drafted[key] for key in manual_designs()["scaler"]} == manual_designs()["scaler"]
    result = cli(*regress)
    assert (result.status, "3 passed" in result.out) == (0, True), result.out + result.err


@pytest.mark.parametrize("command", commands(1))
def test_the_layer_file_gives_stages_and_vectors(cli, command):
    Path("layer.toml").write_text(blocks("docs/own-rtl.md", "toml")[-1])
    result = cli(*command)
    assert result.status == 0, result.out + result.err
