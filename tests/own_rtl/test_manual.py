"""The examples for a user's own RTL run as they are printed."""

import re
import shlex
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
RELU = """
module relu (input clk, rst_n, s_valid, m_ready, input [15:0] s_data,
             output s_ready, m_valid, output [7:0] m_data);
    assign {s_ready, m_valid} = {m_ready, s_valid};
    assign m_data = $signed(s_data[7:0]) < $signed(s_data[15:8]) ? s_data[15:8] : s_data[7:0];
endmodule
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


def test_the_readme_shows_a_layers_four_stages_in_ten_lines(capsys):
    (example,) = blocks("README.md", "python")
    assert len(example.splitlines()) <= 10
    exec(example, {})
    printed = capsys.readouterr().out
    assert re.findall("[a-z]+", printed) == ["acc", "requant", "relu", "pool"]
    # The first sum is -40 + 0 * -8 + 1 * -7 + 3 * -4 + 4 * -3.
    assert printed.split("[[")[1].split()[0] == "-71"


@pytest.mark.parametrize("command", [0, 1, pytest.param(2, marks=pytest.mark.long)])
def test_the_pages_commands_run_on_its_files(cli, command):
    for name, text in zip(
        ("layer.toml", "dut.toml"), blocks("docs/own-rtl.md", "toml"), strict=True
    ):
        Path(name).write_text(text)
    Path("relu.v").write_text(RELU)
    (commands,) = blocks("docs/own-rtl.md", "sh")
    result = cli(*shlex.split(commands.splitlines()[command], comments=True)[1:])
    assert result.status == 0, result.out + result.err
